package request

import "github.com/etcd-forensics/etcd-forensics/internal/base/wire"

// DeepestTxn is the most levels of transactions that are decoded, the outermost included. It bounds
// the recursion of everything that visits an Op.
//
// Each level uses up one of etcd's --max-txn-ops, so the default admits 128 levels with a write at
// the bottom. An operator who raises that flag can commit more than DeepestTxn.
const DeepestTxn = 1000

// The decode methods return false for a message that is malformed or has a field they do not know.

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

// decodeTxn reads a transaction that has depth others around it.
func (op *Op) decodeTxn(body []byte, depth int) bool {
	op.Type = Txn
	if depth >= DeepestTxn {
		return false
	}
	s := wire.Scan(body)
	for s.Next() {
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
	return s.OK()
}

// decodeNested reads a RequestOp. Of a range it keeps only what can make the transaction fail.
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
	const firstOperand = 4 // the operands are fields 4 to 8, in the order of the targets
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
	c.HasOperand = operand == firstOperand+int(c.Target)
	if !c.HasOperand {
		c.Number, c.Value = 0, nil
	}
	return s.OK()
}

// whyUndecoded tells from the part that a failed decode has left in op why it failed.
func (op *Op) whyUndecoded() Unchecked {
	reason := UnknownField
	op.Each(func(nested *Op, depth int) {
		if nested.Type == Txn && depth >= DeepestTxn {
			reason = NestedTooDeep
		}
	})
	return reason
}
