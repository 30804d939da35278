package recovery

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// bumpMargin covers what members served after they were copied, and members that were not given. It is
// etcd's own advice for Kubernetes: a week of 1,500 writes a second.
const bumpMargin = 1_000_000_000

// blindBumpMargin also covers a thousand earlier bumps.
const blindBumpMargin = 1000 * bumpMargin

func (c *Course) noteServed(revision int64) {
	c.Served = max(c.Served, revision)
	if c.BumpTo = c.Served + bumpMargin; c.IsServedUnknown {
		c.BumpTo = c.Served + blindBumpMargin
	}
}

// hidesItsRevision reports whether a cluster may have been restored, perhaps with a bump, and none of its dbs shows
// a revision. A purged log no longer says how it began.
func hidesItsRevision(in *incident.Incident) bool {
	mayBeRestored := func(m *incident.Member) bool { return m.Log != nil && (m.RestoredAt() != 0 || m.Log.First() > 1) }
	showsRevision := func(m *incident.Member) bool {
		isTied := isServer(m) || len(m.Peers) > 0
		return isTied && m.DB != nil && (m.DB.History.Len()+m.DB.SalvagedCount > 0 || m.HasHead())
	}
	return slices.ContainsFunc(in.Members, mayBeRestored) && !slices.ContainsFunc(in.Members, showsRevision)
}

// highestServed bounds the revisions of all members, wrong ones too: clients saw those as well.
func highestServed(in *incident.Incident) int64 {
	var stored, pending int64
	for _, m := range in.Members {
		stored = max(stored, newestShown(m))
		if m.Log != nil && m.Log.Last() > m.Applied() {
			// Each entry makes one revision at most. Those not known to be committed may have been.
			pending = max(pending, int64(min(m.Log.Last()-m.Applied(), maxCredible)))
		}
	}
	return stored + pending
}

// maxCredible keeps a damaged number, or a compaction that etcd refused, from using up the revisions.
const maxCredible = 1 << 50

// newestShown is the highest revision that a member's files name.
func newestShown(m *incident.Member) int64 {
	newest := int64(1)
	if m.DB != nil {
		// An earlier bump leaves only a compaction point, until the next write.
		newest = max(newest, m.DB.History.Head, m.DB.State.ScheduledCompaction, m.DB.State.FinishedCompaction)
		if m.DB.Salvaged != nil && m.DB.Salvaged.Head < maxCredible {
			newest = max(newest, m.DB.Salvaged.Head)
		}
	}
	for _, event := range m.Events {
		if event.Kind == member.Compacted && event.Revision < maxCredible && !m.HasHead() {
			newest = max(newest, event.Revision)
		}
	}
	return newest
}
