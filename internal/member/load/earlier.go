package load

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// OtherCommits returns a db as of the other commits that its file still shows, the furthest first. They
// have no History until ReadHistory is called. Those from before the last compaction are left out, because
// their compacted pages have been freed.
func OtherCommits(ctx context.Context, db *member.Backend) ([]*member.Backend, error) {
	stores, err := db.Store.OtherCommits(ctx)
	if err != nil {
		return nil, err
	}
	var commits []*member.Backend
	compacted := db.State.FinishedCompaction
	for _, store := range stores {
		b := &member.Backend{File: db.File, Size: db.Size, PageSize: db.PageSize, Source: db.Source, Store: store}
		if b.State, err = store.State(ctx); err != nil {
			return nil, err
		}
		if compacted = max(compacted, b.State.FinishedCompaction); len(b.State.Unreadable) == 0 {
			commits = append(commits, b)
		}
	}
	slices.SortStableFunc(commits, func(a, b *member.Backend) int {
		return cmp.Compare(b.State.ConsistentIndex, a.State.ConsistentIndex)
	})
	return slices.DeleteFunc(commits, func(b *member.Backend) bool { return b.State.FinishedCompaction < compacted }), nil
}

// ReadHistory completes one of OtherCommits.
func ReadHistory(ctx context.Context, commit *member.Backend, table *keyspace.KeyTable) error {
	return (&loader{table: table}).readHistory(ctx, commit, alone())
}

// WithLostFrom returns a db whose history is taken to be unreadable from a revision on, and salvages that.
// It must hold no record of those revisions.
func WithLostFrom(ctx context.Context, db *member.Backend, revision int64) (*member.Backend, error) {
	cut, history := *db, *db.History
	history.Lost = slices.DeleteFunc(slices.Clone(history.Lost), func(r keyspace.Range) bool { return r.First >= revision })
	history.Lost, cut.History = append(history.Lost, keyspace.Range{First: revision, Last: bolt.Unbounded}), &history
	return &cut, (&loader{table: history.Table}).salvage(ctx, &cut)
}
