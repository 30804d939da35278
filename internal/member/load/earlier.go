package load

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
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
	tail := keyspace.Range{First: revision, Last: bolt.Unbounded}
	if last := len(history.Lost) - 1; last >= 0 && history.Lost[last].Last >= revision-1 {
		tail.First = min(revision, history.Lost[last].First)
	}
	history.Lost, cut.History = append(keyspace.Without(history.Lost, []keyspace.Range{tail}), tail), &history
	return &cut, (&loader{table: history.Table}).salvage(ctx, &cut)
}

// HasAllLeaves reports whether a db that shows no record has lost only pages above its leaves: they are
// blank, and no other is. commit is another commit of that db.
func HasAllLeaves(ctx context.Context, m *member.Member, commit *member.Backend) (bool, error) {
	db := m.DB
	// bbolt splits a leaf that has more than four records and outgrows a page.
	hasBranch := commit.History.Len() > 4 && commit.InUse-commit.State.Bytes > db.PageSize
	damaged := map[int64]bool{}
	for _, damage := range db.Damage {
		switch {
		case damage.Kind == bolt.NoMeta:
			damaged[0], damaged[1] = true, true
		case damage.Kind != bolt.BadPage || damage.Bucket == "key" && !hasBranch:
			return false, nil
		case damage.Page != 0:
			damaged[int64(damage.Page)] = true
		}
	}
	if db.Received || len(damaged) == 0 {
		return false, nil
	}
	file := bufio.NewReaderSize(io.NewSectionReader(m.Files.DB, 0, db.Size), 1<<20)
	page, blank, isPastEnd := make([]byte, db.PageSize), make([]byte, db.PageSize), false
	for id := range db.Size / db.PageSize {
		if _, err := io.ReadFull(file, page); cmp.Or(err, ctx.Err()) != nil {
			return false, cmp.Or(err, ctx.Err())
		}
		// The file is longer than the pages that were ever used.
		isBlank := bytes.Equal(page, blank)
		if !isBlank && (damaged[id] || isPastEnd) {
			return false, nil
		}
		isPastEnd = isPastEnd || isBlank && !damaged[id]
	}
	return true, nil
}
