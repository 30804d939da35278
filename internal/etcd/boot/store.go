package boot

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
)

const revisionSize = 17

var firstRevision = []byte{7: 1, 8: '_', revisionSize - 1: 0}

// Restore is the store's restore: it decodes every record, and builds the index of keys from them.
func (db *DB) Restore(ctx context.Context, v release.Version) Result {
	root, ok := db.bucket(db.current, "key")
	if root == nil {
		// etcd makes an empty bucket, and what the log then does to it is not modelled.
		return unsure
	}
	r := &restore{ctx: ctx, version: v, newest: map[uint64]revision{}, pagesLeft: db.size/db.pageSize + 1}
	if !ok || !r.tree(root, 0) && r.decoding.Fate == Passes && r.indexing.Fate == Passes {
		return r.stray
	}
	switch {
	case r.decoding.Fate == Dies && r.indexing.Fate == Dies:
		// Two goroutines race to die.
		return dies("").on(r.decoding.Page)
	case r.decoding.Fate == Dies:
		return r.decoding
	case r.indexing.Fate == Dies:
		return r.indexing
	case r.isDisordered:
		// The store goes on from its last record, so the first writes may give out revisions again.
		return unsure
	}
	return Result{}
}

type revision struct{ main, sub int64 }

func (r revision) isAfter(other revision) bool {
	return r.main > other.main || r.main == other.main && r.sub > other.sub
}

type restore struct {
	ctx       context.Context
	version   release.Version
	pagesLeft int64
	// newest holds, by the hash of each key, its newest revision.
	newest       map[uint64]revision
	last         revision
	isDisordered bool
	// The first failure of each of etcd's two goroutines, and what ended the walk early.
	decoding, indexing, stray Result
}

// tree visits the records under a page, and reports whether to go on.
func (r *restore) tree(n *node, depth int) bool {
	if r.pagesLeft--; n.isBeyondTheFile {
		r.stray = dies(faultWords).on(n.id)
		return false
	}
	if r.pagesLeft < 0 || depth > deepestTree || n.flags != leafFlag && n.flags != branchFlag || r.ctx.Err() != nil {
		r.stray = unsure.on(n.id)
		return false
	}
	// The search for the range's start may pass by a key that lies before it, and so by those to its left.
	for i := 0; i < n.count && n.flags == leafFlag && r.last.main == 0; i++ {
		if e := n.element(i); !e.faults && bytes.Compare(e.key, firstRevision) < 0 {
			r.stray = unsure.on(n.id)
			return false
		}
	}
	for i := range n.count {
		if e := n.element(i); n.flags == branchFlag && !r.tree(n.db.page(e.child), depth+1) {
			return false
		} else if n.flags == leafFlag && !r.record(n, e) {
			return false
		}
	}
	return true
}

func (r *restore) record(leaf *node, e element) bool {
	switch {
	case e.faults:
		r.stray = dies("").on(leaf.id)
		return false
	case len(e.key) > 0 && e.key[0] >= 0x80 || e.isBucket:
		// The range ends here.
		r.stray = unsure.on(leaf.id)
		return false
	}
	value := leaf.bytes(e.valueAt, e.valueSize)
	stored, problem := keyValueSchema.decode(value, r.version.Has(release.GogoProtobuf))
	if int64(len(value)) < e.valueSize || problem != "" {
		if r.decoding.Fate == Passes {
			r.decoding = r.undecodable(e, value, problem).on(leaf.id)
		}
		return false
	}
	if r.indexing.Fate == Passes {
		r.indexing = r.index(e, stored.texts[1]).on(leaf.id)
	}
	return true
}

func (r *restore) undecodable(e element, value []byte, problem string) Result {
	switch {
	case int64(len(value)) == e.valueSize:
		words := Worded(r.version, "cannot unmarshal event: ", "failed to unmarshal mvccpb.KeyValue ... ")
		return Result{Fate: Dies, Says: words + problem}
	case len(value) == longestRead && (problem == "" || problem == unexpectedEOF):
		r.stray = unsure
		return Result{}
	}
	return dies("")
}

func (r *restore) index(e element, key []byte) Result {
	isStrict := !r.version.Has(release.LaxRevisionKeys)
	switch {
	case isStrict && e.keySize != revisionSize && e.keySize != revisionSize+1:
		return dies("invalid revision length: %d", uint64(e.keySize))
	case len(e.key) < revisionSize:
		return dies("")
	case isStrict && e.key[8] != '_':
		return dies("invalid separator in bucket key: ...")
	}
	at := revision{int64(binary.BigEndian.Uint64(e.key)), int64(binary.BigEndian.Uint64(e.key[9:]))}
	if isStrict && at.sub < 0 {
		return dies("negative revision: ...")
	}
	hash := xxh3.Hash(key)
	before, isKnown := r.newest[hash]
	if isKnown && !at.isAfter(before) {
		return dies(Worded(r.version,
			"store.keyindex: put with unexpected smaller revision", "'put' with an unexpected smaller revision"))
	}
	// Most releases forget a deletion that is a key's first record.
	if isTombstone := e.keySize == revisionSize+1 && e.key[revisionSize] == 't'; isKnown || !isTombstone {
		r.newest[hash] = at
	}
	r.isDisordered, r.last = r.isDisordered || !at.isAfter(r.last), at
	return Result{}
}
