package request

import (
	"bytes"
)

// OpType is the type of a key operation.
type OpType uint8

// The operations, numbered as the fields of etcd's RequestOp.
const (
	Range OpType = iota + 1
	Put
	Delete
	Txn
)

// Op is a key operation, alone or inside a transaction. Type says which fields are set. It is 0 for
// an empty operation in a transaction, which etcd accepts and ignores.
type Op struct {
	Span
	Type                             OpType
	PrevKV, IgnoreValue, IgnoreLease bool
	Value                            []byte
	Lease                            int64
	Revision                         int64 // at which a range reads; 0 for the current one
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

// Guard returns the key and the mod revision on which a transaction makes its only write depend, as those of
// Kubernetes do. The revision is 0 for a creation, and for any other operation.
func (op *Op) Guard() (key []byte, revision int64) {
	if len(op.Compares) != 1 || len(op.Success) != 1 || len(op.Writes()) != 1 {
		return nil, 0
	}
	c, write := &op.Compares[0], &op.Success[0]
	isOnKey := bytes.Equal(c.Key, write.Key) && len(c.End)+len(write.End) == 0 && (write.Type == Put || write.Type == Delete)
	if !isOnKey || c.Target != Mod || c.Relation != Equal {
		return nil, 0
	}
	return c.Key, c.Number
}
