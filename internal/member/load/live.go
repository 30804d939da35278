package load

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/boot"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// hasLaterCommit reports whether a damaged tree lies among the pages of a commit that is newer than both
// meta pages. A copy reads the meta pages first, so that is how a db looks if etcd wrote to it meanwhile.
// A crash can leave such a commit too, but no damage beside it.
func hasLaterCommit(ctx context.Context, m *member.Member) (bool, error) {
	isReuse := func(d bolt.Damage) bool { return d.Kind == bolt.BadPage || d.Kind == bolt.BadRecord }
	isOther := func(d bolt.Damage) bool { return !isReuse(d) }
	if m.DB == nil || m.DB.Received || !m.WasOpen() ||
		len(m.DB.Damage) == 0 && m.DB.Break == 0 || slices.ContainsFunc(m.DB.Damage, isOther) {
		return false, nil
	}
	db := boot.OpenDB(m.Files.DB, m.DB.Size, m.DB.PageSize)
	current, _ := db.Index()
	previous, _ := db.PreviousIndex()
	commits, err := m.DB.Store.OtherCommits(ctx)
	if err != nil {
		return false, err
	}
	// If neither meta page leads to an index, any old commit would pass for a later one.
	named := max(current, previous)
	if named == 0 && m.Log != nil {
		named = m.ResumeIndex()
	}
	for _, commit := range commits {
		state, err := commit.State(ctx)
		if err != nil || state.ConsistentIndex > named {
			return err == nil, err
		}
	}
	return false, nil
}
