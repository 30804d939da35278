package logcheck

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// checkAcrossForcedCut allows for etcd-io/etcd#20339: --force-new-cluster cuts the log at the saved
// commit index, although the db may have applied later entries. They are still in the file.
func checkAcrossForcedCut(ctx context.Context, m *member.Member, options Options, limits *limits) (*Result, error) {
	c := newChecker(ctx, m.DB, m.ID(), options, limits)
	result := c.check()
	if result.FaultCount == 0 && result.Pairing == member.Paired || c.err() != nil {
		return result, c.err()
	}
	cut := cutByForce(m)
	for count := 1; count <= min(len(cut), limits.forcedCut) && cut[count-1].Index <= options.Log.Last; count++ {
		restored := Options{Log: options.Log.With(m.Log, cut[:count]), Start: options.Start}
		c := newChecker(ctx, m.DB, m.ID(), restored, limits)
		if other := c.check(); other.IsClean() || c.err() != nil {
			other.AfterForcedCluster = true
			return other, c.err()
		}
	}
	return result, nil
}

// cutByForce returns the entries that the first forced removal of a member overwrote.
func cutByForce(m *member.Member) []wal.Entry {
	forced := m.FirstEvent(0, func(e *member.Event) bool { return e.Kind == member.ForcedRemoval })
	if forced == nil || m.Log == nil {
		return nil
	}
	from := slices.IndexFunc(m.Log.Overwritten, func(e wal.Entry) bool { return e.Index == forced.Index })
	if from < 0 {
		return nil
	}
	cut := m.Log.Overwritten[from:]
	for i := range cut {
		if cut[i].Index != forced.Index+uint64(i) {
			return cut[:i]
		}
	}
	return cut
}
