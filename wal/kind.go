package wal

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// Kind is what an entry asks for. Later releases may add kinds; the numbers never change.
type Kind uint8

// The kinds of entry.
const (
	Unknown Kind = iota // a request of a newer etcd, or bytes that are no request
	Empty               // a new leader's first entry
	V2                  // a v2 request; up to 3.5 these also announce starts and versions
	ConfChange
	Put
	Delete
	Txn
	Compaction
	LeaseGrant
	LeaseRevoke
	LeaseCheckpoint
	Alarm
	AuthChange
	Read    // a range, a login or an auth listing
	Cluster // the cluster version, a member's attributes or a downgrade
)

var kindNames = [...]string{
	"unknown", "empty", "v2", "conf-change", "put", "delete", "txn", "compaction",
	"lease-grant", "lease-revoke", "lease-checkpoint", "alarm", "auth", "read", "cluster",
}

func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		k = Unknown
	}
	return kindNames[k]
}

func describe(entry *rawEntry) (Kind, xxh3.Uint128) {
	switch {
	case entry.kind == uint64(raftpb.EntryConfChange):
		// Each founding member encodes the first conf changes itself, so only their meaning is shared.
		var meaning []byte
		for field := 1; field <= 3; field++ {
			meaning = binary.BigEndian.AppendUint64(meaning, wire.FindInt(entry.payload, field))
		}
		return ConfChange, xxh3.Hash128(meaning)
	case entry.kind != uint64(raftpb.EntryNormal):
		return Unknown, xxh3.Hash128(entry.payload)
	}
	return kindOfRequest(entry.payload), xxh3.Hash128(entry.payload)
}

// kindOfRequest classifies on the wire, because etcd 3.7's types reject some v2 requests and
// misread others as an empty put.
func kindOfRequest(payload []byte) Kind {
	if len(payload) == 0 {
		return Empty
	}
	kind, operations := Unknown, 0
	s := wire.Scan(payload)
	for s.Next() {
		if s.Field == 2 {
			return V2 // the method of a bare v2 request, or a wrapped one
		}
		if s.Field != 1 && s.Field != 100 {
			kind, operations = kindOfField(s.Field), operations+1
		}
	}
	if !s.OK() || operations != 1 {
		return Unknown
	}
	return kind
}

// kindOfField maps the fields of etcd's InternalRaftRequest.
func kindOfField(field int) Kind {
	switch field {
	case 4, 5, 6, 7, 8, 9:
		return Put + Kind(field-4)
	case 10:
		return Alarm
	case 11:
		return LeaseCheckpoint
	case 1000, 1011, 1100, 1101, 1103, 1104, 1105, 1200, 1201, 1203, 1204:
		return AuthChange
	case 3, 1012, 1013, 1102, 1106, 1107, 1202:
		return Read
	case 1300, 1301, 1302, 9900:
		return Cluster
	}
	return Unknown
}
