package history

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/etcd-forensics/etcd-forensics/internal/request"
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
	if l.prefix = bytes.Clone(prefix); l.rebuilds == 0 {
		l.common = l.prefix
	}
	l.tree, l.common = nil, commonPrefix(l.common, prefix)
	if l.rebuilds++; l.rebuilds > mostRebuilds {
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
	h, keys := v.history, v.history.Catalog.snapshot()
	for ; l.end < v.end; l.end++ {
		l.replace(&keys, h.before(l.end), h.At(l.end))
	}
	for ; l.end > v.end; l.end-- {
		l.replace(&keys, h.At(l.end-1), h.before(l.end-1))
	}
	return l.tree
}

func (l *liveKeys) replace(keys *keyTable, old, now *Record) {
	gone, wasHeld := l.item(keys, old)
	added, isHeld := l.item(keys, now)
	if wasHeld && isHeld && gone.lease == added.lease {
		return
	}
	if wasHeld {
		l.tree.Delete(gone)
	}
	if isHeld {
		l.tree.Set(added)
	}
}

func (l *liveKeys) item(keys *keyTable, record *Record) (item liveKey, held bool) {
	if !isPut(record) || l.onlyLeased && record.Lease == 0 {
		return liveKey{}, false
	}
	if item = (liveKey{key: keys.key(record.Key), id: record.Key}); l.onlyLeased {
		item.lease = record.Lease
	}
	return item, bytes.HasPrefix(item.key, l.prefix)
}
