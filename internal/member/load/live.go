package load

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/boot"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// Mixed returns the member as it is once its db is seen to lie among commits that are newer than both meta
// pages, or else m. A copy reads the meta pages first, so that is how a db looks if etcd wrote to it meanwhile.
// It reads the whole db, so ask only about one that is broken or, with isContradicted, at odds with its index.
func Mixed(ctx context.Context, m *member.Member, isContradicted bool) (*member.Member, error) {
	isOther := func(d bolt.Damage) bool { return d.Kind != bolt.BadPage && d.Kind != bolt.BadRecord }
	if !m.HasValues() || m.DB.Received || !m.WasOpen() || slices.ContainsFunc(m.DB.Damage, isOther) {
		return m, nil
	}
	later, isOvertaken, err := laterCommits(ctx, m)
	// A crash can leave one such commit, but no bad page beside it.
	isMixed := later > 1 || later == 1 && len(m.DB.Damage) > 0
	// Whole records that run ahead of their index came from a later commit, if the previous root did too.
	isAhead := isContradicted && m.DB.Break == 0 && isOvertaken
	if err != nil || !isMixed && !isAhead {
		return m, err
	}
	mixed, db, state := *m, *m.DB, *m.DB.State
	mixed.DB, db.State, db.HasLaterCommit = &db, &state, true
	if len(db.Damage) == 0 {
		db.Damage = []bolt.Damage{{Kind: bolt.BadPage, Reason: "the pages come from several commits"}}
	}
	// Records of several commits are the state at no index, so they must convict nobody.
	if isContradicted {
		state.Unreadable = append(slices.Clone(state.Unreadable), "meta")
	}
	return &mixed, nil
}

// laterCommits counts those that no meta page names, and says whether the previous root is ahead of the current.
func laterCommits(ctx context.Context, m *member.Member) (count int, isOvertaken bool, err error) {
	db := boot.OpenDB(m.Files.DB, m.DB.Size, m.DB.PageSize)
	current, _ := db.Index()
	previous, _ := db.PreviousIndex()
	// The root of either may be overwritten by a later one. If neither is left, the snapshot is a bound.
	named := max(current, previous)
	if named == 0 {
		named = m.ResumeIndex()
	}
	commits, err := m.DB.Store.OtherCommits(ctx)
	later := map[uint64]bool{}
	for _, commit := range commits {
		state, err := commit.State(ctx)
		if err != nil {
			return 0, false, err
		}
		if state.ConsistentIndex > named {
			later[state.ConsistentIndex] = true
		}
	}
	return len(later), previous > current, err
}
