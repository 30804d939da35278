package query

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// WithGuarded adds the revisions that a purged log's first entries may have made. Which entry made each is not
// proved, and so nor is its value. But a later write that required the revision of its key shows that key.
func (h *History) WithGuarded(ctx context.Context, from int64) (*History, error) {
	a, log := h.Alignment(), h.OwnLog()
	if h.past == nil || from > h.ReplayedFrom || log == nil || !h.HasPayloads() || a.Start() < log.First() {
		return h, nil
	}
	open := int64(a.Start() + 1 - log.First())
	keys, table := map[int64]keyspace.KeyID{}, h.DB.History.Table
	var cursor raftlog.Cursor
	for entry := range log.Between(a.Start()+1, a.End(), wal.Txn) {
		if ctx.Err() != nil || int64(len(keys)) == open {
			break
		}
		key, revision := cursor.Step(&entry, log).Op.Guard()
		isOpen := revision > max(h.ReplayedFrom-open, 1) && revision <= h.ReplayedFrom
		if isOpen && a.Outcome(entry.Index) == model.Wrote && len(h.DB.History.Revision(revision)) == 0 {
			keys[revision] = table.Intern(key)
		}
	}
	builder, with := keyspace.NewBuilder(table), *h
	for _, revision := range slices.Sorted(maps.Keys(keys)) {
		builder.AddInterned(&keyspace.Record{Key: keys[revision], Revision: revision})
	}
	with.guarded = builder.Finish(keyspace.Bounds{})
	return &with, cmp.Or(ctx.Err(), cursor.Err)
}

// IsGuarded reports whether all that is known of a revision is a key that it put.
func (h *History) IsGuarded(revision int64) bool {
	return h.guarded != nil && len(h.guarded.Revision(revision)) > 0
}
