package keyspace

import (
	"bytes"
	"math"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// AtRevision is a History at one of its retained revisions.
type AtRevision struct {
	History  *History
	Revision int64
}

// View is the key space at one revision. It is quickest when it moves in small steps, and is not
// safe for concurrent use.
type View struct {
	history  *History
	revision int64
	end      int // the position of the first later record

	byKey, byLease liveKeys
}

// NewView returns a View of the keys at a revision.
func NewView(m AtRevision) *View {
	return &View{
		history: m.History, revision: m.Revision,
		end: m.History.Search(m.Revision + 1), byLease: liveKeys{onlyLeased: true},
	}
}

// Revision is the revision that the view shows.
func (v *View) Revision() int64 { return v.revision }

// MoveTo makes the view show another revision, and returns it.
func (v *View) MoveTo(revision int64) *View {
	h := v.history
	switch revision {
	case v.revision:
	case v.revision + 1:
		for v.end < h.Len() && h.At(v.end).Revision <= revision {
			v.end++
		}
	case v.revision - 1:
		for v.end > 0 && h.At(v.end-1).Revision > revision {
			v.end--
		}
	default:
		v.end = h.Search(revision + 1)
	}
	v.revision = revision
	return v
}

// Get returns the key's value, or nil if it has none.
func (v *View) Get(key KeyID) *Record {
	if h := v.history; v.end < h.Len() && h.At(v.end).Key == key {
		if record := h.before(v.end); isPut(record) {
			return record
		}
		return nil
	}
	return v.history.Get(key, v.revision)
}

// Last returns the key's newest record, a deletion included, or nil.
func (v *View) Last(key KeyID) *Record { return v.history.Last(key, v.revision) }

// nextKey reports whether key is that of the next record, which the next entry of a log nearly
// always names. That spares a lookup in the KeyTable.
func (v *View) nextKey(key []byte) (KeyID, bool) {
	if h := v.history; v.end < h.Len() && bytes.Equal(h.keys.key(h.At(v.end).Key), key) {
		return h.At(v.end).Key, true
	}
	return 0, false
}

func (v *View) find(key []byte) (KeyID, bool) {
	if id, isNext := v.nextKey(key); isNext {
		return id, true
	}
	return v.history.Table.Find(key)
}

// Intern is a quicker KeyTable.Intern.
func (v *View) Intern(key []byte) KeyID {
	if id, isNext := v.nextKey(key); isNext {
		return id
	}
	return v.history.Table.Intern(key)
}

// IsFollowedBy reports whether writes are exactly the records of the next revision.
func (v *View) IsFollowedBy(writes []Record) bool {
	h, after := v.history, v.end+len(writes)
	hasMore := after < h.Len() && h.At(after).Revision == v.revision+1
	if len(writes) == 0 || after > h.Len() || hasMore {
		return false
	}
	for i := range writes {
		if !writes[i].Same(h.At(v.end + i)) {
			return false
		}
	}
	return true
}

// NextHas reports whether matches holds for any record of the next revision.
func (v *View) NextHas(matches func(*Record) bool) bool {
	for i := v.end; i < v.history.Len() && v.history.At(i).Revision == v.revision+1; i++ {
		if matches(v.history.At(i)) {
			return true
		}
	}
	return false
}

// InSpan appends to keys those in span that have a value, in byte order.
func (v *View) InSpan(keys []KeyID, span request.Span) []KeyID {
	return v.firstInSpan(keys, span, math.MaxInt)
}

// firstInSpan is InSpan, until there are most keys in all.
func (v *View) firstInSpan(keys []KeyID, span request.Span, most int) []KeyID {
	if len(span.End) == 0 {
		if key, known := v.find(span.Key); known && v.Get(key) != nil {
			keys = append(keys, key)
		}
		return keys
	}
	v.byKey.cover(span)
	v.byKey.at(v).Ascend(liveKey{key: span.Key}, func(item liveKey) bool {
		if !span.Contains(item.key) {
			return false
		}
		keys = append(keys, item.id)
		return len(keys) < most
	})
	return keys
}

// Leased appends to keys those attached to a lease, in byte order, until there are most in all.
func (v *View) Leased(keys []KeyID, lease int64, most int) []KeyID {
	v.byLease.at(v).Ascend(liveKey{lease: lease}, func(item liveKey) bool {
		if item.lease == lease {
			keys = append(keys, item.id)
		}
		return item.lease == lease && len(keys) < most
	})
	return keys
}
