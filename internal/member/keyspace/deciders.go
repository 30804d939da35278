package keyspace

import (
	"bytes"
	"cmp"

	"github.com/tidwall/btree"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// fewKeys is how many keys are quicker to test than to index.
const fewKeys = 16

// Deciders appends to keys some of those in the span of c, so that all keys there pass c if these do. It appends
// none only if the span has none. A log that compares a large range in every entry is quadratic without this.
func (v *View) Deciders(keys []KeyID, c *request.Compare) []KeyID {
	given := len(keys)
	if keys = v.firstInSpan(keys, c.Span, given+fewKeys+1); len(keys) <= given+fewKeys {
		return keys
	}
	r := v.rankingFor(c)
	if c.Relation != request.Equal && !isOrdering(c) {
		return r.appendEqual(keys[:given+1], v, c)
	}
	found := r.extremesIn(v, c.Span)
	if r.hasUnreadable {
		return v.InSpan(keys[:given], c.Span)
	}
	return append(keys[:given], found.lowest.Key, found.highest.Key)
}

// Oldest returns the first of the values in span with the lowest create revision, or nil.
func (v *View) Oldest(span request.Span) (oldest *Record) {
	for _, key := range v.Deciders(nil, &request.Compare{Span: span, Target: request.Create, Relation: request.Greater}) {
		if record := v.Get(key); oldest == nil || record.Create < oldest.Create {
			oldest = record
		}
	}
	return oldest
}

func isOrdering(c *request.Compare) bool {
	return c.Relation == request.Greater || c.Relation == request.Less
}

// ranking indexes the keys of View.byKey by what some compares look at. Each tree is nil until it is needed.
type ranking struct {
	rankedBy
	compare recordOrder
	// hasUnreadable is set once a value could not be read, so that compare is not to be trusted.
	hasUnreadable bool
	extremes      *extremesTree
	sorted        *btree.BTreeG[keyedRecord] // by compare, and then by key
}

type rankedBy struct {
	target request.Target
	// readsValues is set if their fingerprints will not do.
	readsValues bool
}

func (v *View) rankingFor(c *request.Compare) *ranking {
	by := rankedBy{c.Target, c.Target == request.Value && isOrdering(c)}
	for _, r := range v.byKey.rankings {
		if r.rankedBy == by {
			return r
		}
	}
	r := &ranking{rankedBy: by, compare: orderBy(c.Target)}
	if by.readsValues {
		r.compare = func(a, b *Record) int { return bytes.Compare(r.valueOf(v, a), r.valueOf(v, b)) }
	}
	v.byKey.rankings = append(v.byKey.rankings, r)
	return r
}

func orderBy(target request.Target) recordOrder {
	switch target {
	case request.Version:
		return func(a, b *Record) int { return cmp.Compare(a.Version, b.Version) }
	case request.Create:
		return func(a, b *Record) int { return cmp.Compare(a.Create, b.Create) }
	case request.Mod:
		return func(a, b *Record) int { return cmp.Compare(a.Revision, b.Revision) }
	case request.Lease:
		return func(a, b *Record) int { return cmp.Compare(a.Lease, b.Lease) }
	default:
		return func(a, b *Record) int {
			return cmp.Or(cmp.Compare(a.Value.Hi, b.Value.Hi), cmp.Compare(a.Value.Lo, b.Value.Lo))
		}
	}
}

func (r *ranking) valueOf(v *View, record *Record) []byte {
	value, err := v.history.Table.Value(record)
	r.hasUnreadable = r.hasUnreadable || err != nil
	return value
}

func (r *ranking) extremesIn(v *View, span request.Span) extremes {
	if r.extremes == nil {
		for item := range v.byKey.tree.Scan {
			r.extremes = r.extremes.with(keyedRecord{item.key, v.Get(item.id)})
		}
	}
	return r.extremes.in(span, r.compare)
}

// appendEqual appends a key in the span of c that equals its operand, if there is one.
func (r *ranking) appendEqual(keys []KeyID, v *View, c *request.Compare) []KeyID {
	if r.sorted == nil {
		r.sorted = btree.NewBTreeGOptions(r.less, btree.Options{NoLocks: true})
		for item := range v.byKey.tree.Scan {
			r.sorted.Set(keyedRecord{item.key, v.Get(item.id)})
		}
	}
	operand := &Record{Version: c.Number, Create: c.Number, Revision: c.Number, Lease: c.Number, Value: FingerprintOf(c.Value)}
	r.sorted.Ascend(keyedRecord{c.Key, operand}, func(next keyedRecord) bool {
		if r.compare(next.record, operand) == 0 && c.Contains(next.key) {
			keys = append(keys, next.record.Key)
		}
		return false
	})
	return keys
}

func (r *ranking) less(a, b keyedRecord) bool {
	return cmp.Or(r.compare(a.record, b.record), bytes.Compare(a.key, b.key)) < 0
}

// replace takes a key's records before and after a change. Either may be nil or a deletion.
func (r *ranking) replace(key []byte, old, now *Record) {
	if r.sorted != nil && isPut(old) {
		r.sorted.Delete(keyedRecord{key, old})
	}
	if r.sorted != nil && isPut(now) {
		r.sorted.Set(keyedRecord{key, now})
	}
	if r.extremes != nil && isPut(now) {
		r.extremes = r.extremes.with(keyedRecord{key, now})
	} else {
		r.extremes = r.extremes.without(key)
	}
}
