package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// checkSide compares the leases and auth that the log dictates at the end with the db's. Up to 3.4
// those buckets can be ahead of the consistent index, so whatever later entries touch is left out.
func (c *checker) checkSide(result *Result, dictated *model.ControlState) {
	if c.end != c.State.ConsistentIndex {
		return
	}
	side := dictated.Clone()
	for index := c.end + 1; index <= c.Log.Last; index++ {
		if kind := c.kind(index); kind == wal.LeaseGrant || kind == wal.LeaseRevoke {
			side.Leases[c.step(index).Lease] = model.Maybe
		}
	}
	readable := func(buckets ...string) bool {
		return !slices.ContainsFunc(buckets, func(bucket string) bool { return slices.Contains(c.State.Unreadable, bucket) })
	}
	if result.Seeded && side.Auth != nil && readable("auth", "authUsers", "authRoles") {
		c.checkAuth(result, dictated)
	}
	if result.FaultCount > 0 || !readable("lease") {
		return
	}
	for _, lease := range c.State.Leases {
		if side.Lease(lease.ID) == model.No {
			result.ExtraLeases = append(result.ExtraLeases, lease.ID)
		}
		delete(side.Leases, lease.ID)
	}
	for id, exists := range side.Leases {
		if exists == model.Yes {
			result.LostLeases = append(result.LostLeases, id)
		}
	}
	slices.Sort(result.LostLeases)
	// Without the uncommitted tail, an old db's buckets may show one entry more than the chain.
	if side.Version.MayHave(release.IndexTrailsBuckets) && c.countAfter(c.Log.Last, wal.LeaseGrant)+c.countAfter(c.Log.Last, wal.LeaseRevoke) > 0 {
		result.LostLeases, result.ExtraLeases = nil, nil
	}
}

// countAfter counts the entries of a kind after an index, those not known to be committed included.
func (c *checker) countAfter(index uint64, kind wal.Kind) uint64 {
	if _, log := c.Log.Entry(c.Log.Last); log != nil {
		return log.CountOf(kind, index+1, log.Last())
	}
	return 0
}

func (c *checker) checkAuth(result *Result, dictated *model.ControlState) {
	pending := c.countAfter(c.end, wal.AuthChange)
	result.AuthRevision = dictated.Auth.Revision + pending
	result.AuthDiffers = pending == 0 && !dictated.Auth.SameRules(model.NewAuth(c.State.Auth))
	if c.anchored && result.FaultCount == 0 && c.State.Auth.Enabled && c.State.Auth.Revision > result.AuthRevision {
		c.findRefusedWrite(result, dictated.Clone())
	}
}

// findRefusedWrite looks past the consistent index of a db whose auth revision has drifted. Up to
// 3.4 refusals do not move that index, so a member that denies every write would pass for lagging.
func (c *checker) findRefusedWrite(result *Result, side *model.ControlState) {
	for index := c.end + 1; index <= c.Log.Last; index++ {
		step := c.step(index)
		effect := c.model.Predict(step, c.at(c.DB.Head), side)
		if len(effect.Writes) == 0 || effect.RefusedWith(0) {
			side.Apply(step, model.Refusal(step, effect))
			continue
		}
		if effect.MustWrite() && step.Kind != wal.LeaseRevoke && step.AuthRevision < c.State.Auth.Revision {
			result.addFault(c.describe(Fault{Kind: Skipped, Index: index, Revision: c.DB.Head + 1, Exact: true}, &effect.Writes[0]))
		}
		return
	}
}
