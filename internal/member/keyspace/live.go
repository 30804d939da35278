package keyspace

import (
	"bytes"
	"cmp"

	"github.com/tidwall/btree"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

type liveKey struct {
	lease int64 // 0 throughout in an index by key
	key   []byte
	id    KeyID
}

func (a liveKey) less(b liveKey) bool {
	return a.lease < b.lease || a.lease == b.lease && bytes.Compare(a.key, b.key) < 0
}

// liveKeys orders the keys that have a value in a View. It catches up with the view only when it
// is asked, so a log without range deletes and revokes pays nothing. An index of all keys ever
// written would not do: a queue deletes the same range again and again.
type liveKeys struct {
	onlyLeased bool
	tree       *btree.BTreeG[liveKey] // nil until it is needed
	end        int                    // it reflects the records before this position
	// Only keys with prefix are held. common is a prefix of every span that was asked for.
	prefix, common []byte
	rebuilds       int
	rankings       []*ranking // of the keys in tree
}

// cover makes sure that the keys of a span are held. The first few spans get an index each, which
// is far smaller than one that serves them all.
func (l *liveKeys) cover(span request.Span) {
	const mostRebuilds = 16
	prefix := commonPrefix(span.Key, span.End)
	if span.IsOpen() {
		prefix = nil
	}
	if l.tree != nil && bytes.HasPrefix(prefix, l.prefix) {
		return
	}
	l.prefix = bytes.Clone(prefix)
	if l.rebuilds == 0 {
		l.common = l.prefix
	}
	l.tree, l.rankings, l.common = nil, nil, commonPrefix(l.common, prefix)
	l.rebuilds++
	if l.rebuilds > mostRebuilds {
		l.prefix = l.common
	}
}

func commonPrefix(a, b []byte) []byte {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// at returns the index as of the view's revision.
func (l *liveKeys) at(v *View) *btree.BTreeG[liveKey] {
	if l.tree == nil {
		l.tree, l.end = btree.NewBTreeGOptions(liveKey.less, btree.Options{NoLocks: true}), 0
	}
	h, from, to := v.history, min(l.end, v.end), max(l.end, v.end)
	keys, forwards := h.Table.snapshot(), l.end < v.end
	// A key with several records in between is updated once, straight to its final state.
	for i := from; i < to; i++ {
		if int(*h.previous.at(i)) > from {
			continue
		}
		earlier, later := h.before(i), h.Last(h.At(i).Key, h.At(to-1).Revision)
		if !forwards {
			earlier, later = later, earlier
		}
		l.replace(&keys, earlier, later)
	}
	l.end = v.end
	return l.tree
}

func (l *liveKeys) holds(keys *keyBytes, record *Record) bool {
	isWanted := isPut(record) && (record.Lease != 0 || !l.onlyLeased)
	return isWanted && (len(l.prefix) == 0 || bytes.HasPrefix(keys.key(record.Key), l.prefix))
}

func (l *liveKeys) replace(keys *keyBytes, old, now *Record) {
	wasHeld, isHeld := l.holds(keys, old), l.holds(keys, now)
	if wasHeld || isHeld {
		for _, r := range l.rankings {
			r.replace(keys.key(cmp.Or(old, now).Key), old, now)
		}
	}
	staysHeld := wasHeld && isHeld
	if staysHeld && (old.Lease == now.Lease || !l.onlyLeased) {
		return
	}
	if wasHeld {
		l.tree.Delete(l.item(keys, old))
	}
	if isHeld {
		l.tree.Set(l.item(keys, now))
	}
}

func (l *liveKeys) item(keys *keyBytes, record *Record) liveKey {
	if l.onlyLeased {
		return liveKey{record.Lease, keys.key(record.Key), record.Key}
	}
	return liveKey{0, keys.key(record.Key), record.Key}
}
