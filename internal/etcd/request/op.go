package request

import (
	"bytes"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Bounds the recursion that damaged bytes can cause; etcd's default allows 128 levels.
const deepestTxn = 1000

// OpType is the type of a key operation.
type OpType uint8

// The operations, numbered as the fields of etcd's RequestOp.
const (
	Range OpType = iota + 1
	Put
	Delete
	Txn
)

// Span is a key, or the keys [Key, End). An End of "\x00" means every key from Key on.
type Span struct{ Key, End []byte }

// IsOpen reports whether the span has no upper end.
func (s Span) IsOpen() bool { return len(s.End) == 1 && s.End[0] == 0 }

// Contains reports whether key lies in the span.
func (s Span) Contains(key []byte) bool {
	if len(s.End) == 0 {
		return bytes.Equal(key, s.Key)
	}
	return bytes.Compare(key, s.Key) >= 0 && (s.IsOpen() || bytes.Compare(key, s.End) < 0)
}

// Overlaps reports whether some key lies in both spans.
func (s Span) Overlaps(other Span) bool { return s.Contains(other.Key) || other.Contains(s.Key) }

// Prefix returns the span of all keys that start with prefix.
func Prefix(prefix []byte) Span {
	end := bytes.Clone(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) == 0 {
		return Span{Key: prefix, End: []byte{0}}
	}
	end[len(end)-1]++
	return Span{Key: prefix, End: end}
}

// Op is a key operation, alone or inside a transaction.
type Op struct {
	Span
	Type                             OpType
	PrevKV, IgnoreValue, IgnoreLease bool
	Value                            []byte
	Lease                            int64
	Revision                         int64 // of a range
	Compares                         []Compare
	Success, Failure                 []Op
}

// Target is what a Compare looks at.
type Target uint8

// The targets, numbered as in etcd.
const (
	Version Target = iota
	Create
	Mod
	Value
	Lease
)

// Relation is how a Compare tests its target.
type Relation uint8

// The relations, numbered as in etcd.
const (
	Equal Relation = iota
	Greater
	Less
	NotEqual
)

// Compare is one condition of a transaction.
type Compare struct {
	Span
	Target     Target
	Relation   Relation
	HasOperand bool // false if it is absent or meant for another target
	Number     int64
	Value      []byte
}

// Each visits the operation and everything nested in either branch. depth is 0 for op itself.
func (op *Op) Each(visit func(op *Op, depth int)) { op.each(visit, 0) }

func (op *Op) each(visit func(*Op, int), depth int) {
	visit(op, depth)
	for i := range op.Success {
		op.Success[i].each(visit, depth+1)
	}
	for i := range op.Failure {
		op.Failure[i].each(visit, depth+1)
	}
}

// Writes returns the puts and deletes of all branches.
func (op *Op) Writes() []*Op {
	var writes []*Op
	op.Each(func(op *Op, _ int) {
		if op.Type == Put || op.Type == Delete {
			writes = append(writes, op)
		}
	})
	return writes
}

func (op *Op) decodePut(body []byte) bool {
	op.Type = Put
	s := wire.Scan(body)
	for s.Next() {
		switch s.Field {
		case 1:
			op.Key = s.Data()
		case 2:
			op.Value = s.Data()
		case 3:
			op.Lease = s.Signed()
		case 4:
			op.PrevKV = s.Number() != 0
		case 5:
			op.IgnoreValue = s.Number() != 0
		case 6:
			op.IgnoreLease = s.Number() != 0
		default:
			s.Reject()
		}
	}
	return s.OK()
}

func (op *Op) decodeDelete(body []byte) bool {
	op.Type = Delete
	s := wire.Scan(body)
	for s.Next() {
		switch s.Field {
		case 1:
			op.Key = s.Data()
		case 2:
			op.End = s.Data()
		case 3:
			op.PrevKV = s.Number() != 0
		default:
			s.Reject()
		}
	}
	return s.OK()
}

func (op *Op) decodeTxn(body []byte, depth int) bool {
	op.Type = Txn
	s := wire.Scan(body)
	for depth < deepestTxn && s.Next() {
		switch s.Field {
		case 1:
			op.Compares = append(op.Compares, Compare{})
			s.Require(op.Compares[len(op.Compares)-1].decode(s.Data()))
		case 2:
			op.Success = append(op.Success, Op{})
			s.Require(op.Success[len(op.Success)-1].decodeNested(s.Data(), depth))
		case 3:
			op.Failure = append(op.Failure, Op{})
			s.Require(op.Failure[len(op.Failure)-1].decodeNested(s.Data(), depth))
		default:
			s.Reject()
		}
	}
	return depth < deepestTxn && s.OK()
}

func (op *Op) decodeNested(body []byte, depth int) bool {
	s := wire.Scan(body)
	for s.Next() {
		switch s.Field {
		case int(Range):
			op.Type, op.Key, op.End = Range, wire.Find(s.Data(), 1), wire.Find(s.Bytes, 2)
			op.Revision = int64(wire.FindInt(s.Bytes, 4))
		case int(Put):
			s.Require(op.decodePut(s.Data()))
		case int(Delete):
			s.Require(op.decodeDelete(s.Data()))
		case int(Txn):
			s.Require(op.decodeTxn(s.Data(), depth+1))
		default:
			s.Reject()
		}
	}
	return s.OK()
}

func (c *Compare) decode(body []byte) bool {
	const firstOperand = 4
	operand := 0
	s := wire.Scan(body)
	for s.Next() {
		switch s.Field {
		case 1:
			s.Require(s.Number() <= uint64(NotEqual))
			c.Relation = Relation(s.Int)
		case 2:
			s.Require(s.Number() <= uint64(Lease))
			c.Target = Target(s.Int)
		case 3:
			c.Key = s.Data()
		case 4, 5, 6, 7, 8:
			operand, c.Number, c.Value = s.Field, int64(s.Int), s.Bytes
		case 64:
			c.End = s.Data()
		default:
			s.Reject()
		}
	}
	if c.HasOperand = operand == firstOperand+int(c.Target); !c.HasOperand {
		c.Number, c.Value = 0, nil
	}
	return s.OK()
}

// Writers are the kinds of entry that can make a revision.
var Writers = []wal.Kind{wal.Put, wal.Txn, wal.Delete, wal.LeaseRevoke}

// CanWrite reports whether kind is one of the Writers.
func CanWrite(kind wal.Kind) bool { return slices.Contains(Writers, kind) }
