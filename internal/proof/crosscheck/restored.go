package crosscheck

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// MayBeRestored reports whether a restore under the old IDs explains a backup as well as a fault does. Its cluster
// counts entries from 1 again, so it follows the old log up to the restored revision and has revisions to spare.
func (c *Comparison) MayBeRestored(m *Member) bool {
	check := m.Best()
	first := check.First()
	lenders := c.Where(func(peer *Member) bool { return slices.Contains(m.Peers, peer.Name) })
	if first == nil || len(lenders) == 0 {
		return false
	}
	head, logged := m.DB.History.Head, lenders[0].RevisionAt(m.Applied())
	if head == logged {
		return false
	}
	hasSurplus := head > cmp.Or(logged, int64(m.Applied()))
	hasStopped := slices.ContainsFunc(check.Gaps, func(g logcheck.Gap) bool { return g.Kind == logcheck.StoppedFollowing })
	return first.Kind == logcheck.AheadOfIndex || hasStopped || hasSurplus && (check.FaultCount > 1 || first.Kind == logcheck.Unexplained)
}

// spareRestored takes back the checks that hold a saved snapshot against a log which may not be its cluster's.
func (c *Comparison) spareRestored() {
	for _, m := range c.Members {
		if m.IsBackup() && m.HasHead() && m.DB.Saved && c.MayBeRestored(m) {
			m.Misfits, m.WithPeers, m.Peers = m.Peers, nil, nil
		}
	}
}
