package keyspace

import (
	"bytes"
	"math/rand/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// recordOrder ranks records by one of their fields.
type recordOrder func(a, b *Record) int

// keyedRecord is a record with the bytes of its key.
type keyedRecord struct {
	key    []byte
	record *Record
}

// extremes are the lowest and the highest of some records, or nil. Of equals, that with the first key counts.
type extremes struct{ lowest, highest *Record }

// join returns the extremes of both. later must be of later keys.
func (e extremes) join(later extremes, compare recordOrder) extremes {
	switch {
	case e.lowest == nil:
		return later
	case later.lowest == nil:
		return e
	}
	if compare(later.lowest, e.lowest) < 0 {
		e.lowest = later.lowest
	}
	if compare(later.highest, e.highest) > 0 {
		e.highest = later.highest
	}
	return e
}

// extremesTree finds the extremes of any span in logarithmic time. It is a treap: a search tree by key, which
// stays shallow because it is also a heap by random priority. nil is the empty tree.
type extremesTree struct {
	keyedRecord
	priority    uint32
	left, right *extremesTree
	// whole holds the extremes of this tree, from when they are asked for until it changes.
	whole extremes
}

// with returns the tree in which a key has another record.
func (t *extremesTree) with(item keyedRecord) *extremesTree {
	if t == nil {
		return &extremesTree{keyedRecord: item, priority: rand.Uint32()}
	}
	t.whole = extremes{}
	switch bytes.Compare(item.key, t.key) {
	case -1:
		t.left = t.left.with(item)
		if top := t.left; top.priority > t.priority {
			t.left, top.right = top.right, t
			return top
		}
	case 1:
		t.right = t.right.with(item)
		if top := t.right; top.priority > t.priority {
			t.right, top.left = top.left, t
			return top
		}
	default:
		t.record = item.record
	}
	return t
}

// without returns the tree that lacks a key.
func (t *extremesTree) without(key []byte) *extremesTree {
	if t == nil {
		return nil
	}
	t.whole = extremes{}
	switch bytes.Compare(key, t.key) {
	case -1:
		t.left = t.left.without(key)
	case 1:
		t.right = t.right.without(key)
	default:
		return t.left.followedBy(t.right)
	}
	return t
}

// followedBy returns one tree of both. later must hold only later keys.
func (t *extremesTree) followedBy(later *extremesTree) *extremesTree {
	switch {
	case t == nil:
		return later
	case later == nil:
		return t
	case t.priority > later.priority:
		t.right, t.whole = t.right.followedBy(later), extremes{}
		return t
	}
	later.left, later.whole = t.followedBy(later.left), extremes{}
	return later
}

// in returns the extremes of a range. A tree must always be asked with the same order.
func (t *extremesTree) in(span request.Span, compare recordOrder) extremes {
	if span.IsOpen() {
		return t.between(span.Key, nil, compare)
	}
	return t.between(span.Key, span.End, compare)
}

// between takes nil for a side on which the whole tree lies within the range.
func (t *extremesTree) between(from, end []byte, compare recordOrder) extremes {
	isWhole := from == nil && end == nil
	switch {
	case t == nil:
		return extremes{}
	case isWhole && t.whole.lowest != nil:
		return t.whole
	case bytes.Compare(t.key, from) < 0:
		return t.right.between(from, end, compare)
	case end != nil && bytes.Compare(t.key, end) >= 0:
		return t.left.between(from, end, compare)
	}
	found := t.left.between(from, nil, compare).join(extremes{t.record, t.record}, compare)
	found = found.join(t.right.between(nil, end, compare), compare)
	if isWhole {
		t.whole = found
	}
	return found
}
