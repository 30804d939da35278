package wal

import (
	"bytes"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// Request is the keys and the lease that an entry names. It never holds a value, a password, a
// token or any part of an auth request. It says what was asked for, not whether etcd did it.
type Request struct {
	// Kind is the entry's, or Unknown if the request is malformed. Inside a Txn it is Put, Delete,
	// Txn, or Read for a range and for a comparison.
	Kind Kind
	// Key and RangeEnd are as in etcd's API: one key if RangeEnd is empty, every key from Key on if
	// it is "\x00", and otherwise [Key, RangeEnd).
	Key, RangeEnd []byte
	// Lease is the one that a Put attaches, a LeaseGrant creates or a LeaseRevoke ends; 0 for none.
	Lease int64
	// Compares, Success and Failure are the parts of a Txn.
	Compares, Success, Failure []Request
}

// Request decodes an entry. The result shares no memory with the Reader. Its errors are those of
// [Reader.Payload].
func (r *Reader) Request(entry *Entry) (Request, error) {
	payload, err := r.Payload(entry)
	if err != nil {
		return Request{}, err
	}
	field, ok := operationFields[entry.Kind]
	body := wire.Find(payload, field)
	if !ok || body == nil {
		return Request{Kind: entry.Kind}, nil
	}
	request, ok := decodeOperation(entry.Kind, body, 0)
	if !ok {
		return Request{Kind: Unknown}, nil
	}
	return request, nil
}

// The messages of etcd's API, as far as they are read here:
//
//	range, delete  {1 key, 2 range_end}
//	put            {1 key, 3 lease}
//	txn            {1 compare…, 2 success op…, 3 failure op…}
//	compare        {3 key, 64 range_end}
//	op             one of {1 range, 2 put, 3 delete, 4 txn}
//	lease grant    {2 ID}
//	lease revoke   {1 ID}
var (
	// operationFields are the only fields of InternalRaftRequest that are decoded. Of the requests
	// of kind Read that is the range, and never the login.
	operationFields = map[Kind]int{Read: 3, Put: 4, Delete: 5, Txn: 6, LeaseGrant: 8, LeaseRevoke: 9}
	kindsInTxn      = map[int]Kind{1: Read, 2: Put, 3: Delete, 4: Txn}

	layouts = map[Kind]layout{
		Read: {key: 1, rangeEnd: 2}, Delete: {key: 1, rangeEnd: 2}, Put: {key: 1, lease: 3},
		LeaseGrant: {lease: 2}, LeaseRevoke: {lease: 1},
	}
	compareLayout = layout{key: 3, rangeEnd: 64}
)

// deepestTxn bounds the recursion that a malformed request can cause.
const deepestTxn = 1000

// layout holds the field numbers of a message, and 0 for what it lacks.
type layout struct{ key, rangeEnd, lease int }

func (l layout) decode(kind Kind, message []byte) (Request, bool) {
	request, s := Request{Kind: kind}, wire.Scan(message)
	for s.Next() {
		switch s.Field {
		case l.key:
			request.Key = bytes.Clone(s.Data())
		case l.rangeEnd:
			request.RangeEnd = bytes.Clone(s.Data())
		case l.lease:
			request.Lease = s.Signed()
		}
	}
	return request, s.OK()
}

func decodeOperation(kind Kind, message []byte, depth int) (Request, bool) {
	if kind != Txn {
		return layouts[kind].decode(kind, message)
	}
	txn, s := Request{Kind: Txn}, wire.Scan(message)
	s.Require(depth < deepestTxn)
	for s.Next() {
		var part Request
		ok := true
		switch s.Field {
		case 1:
			part, ok = compareLayout.decode(Read, s.Data())
			txn.Compares = append(txn.Compares, part)
		case 2:
			part, ok = decodeTxnOp(s.Data(), depth)
			txn.Success = append(txn.Success, part)
		case 3:
			part, ok = decodeTxnOp(s.Data(), depth)
			txn.Failure = append(txn.Failure, part)
		}
		s.Require(ok)
	}
	return txn, s.OK()
}

// decodeTxnOp gives an operation that it does not know, or an empty one, the kind Unknown.
func decodeTxnOp(message []byte, depth int) (op Request, ok bool) {
	s := wire.Scan(message)
	for s.Next() {
		if kind, known := kindsInTxn[s.Field]; known {
			op, ok = decodeOperation(kind, s.Data(), depth+1)
			s.Require(ok)
		}
	}
	return op, s.OK()
}
