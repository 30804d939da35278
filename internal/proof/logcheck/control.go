package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// checkControl compares the leases and auth that the log dictates at the end with the db's. Up to 3.4
// those buckets can be ahead of the applied index, so whatever later entries touch is left out.
func (c *checker) checkControl(result *Result, dictated *model.ControlState) {
	if c.end != c.state.ConsistentIndex {
		return
	}
	db := member.Backend{State: c.state}
	if result.HasKnownStart() && dictated.Auth != nil && db.CanReadAuth() {
		c.checkAuth(result, dictated)
	}
	if c.headIsAnchor && result.FaultCount == 0 {
		c.findRefusedWrite(result, dictated.Clone())
	}
	// An old db's buckets may even show an entry that the log does not know to be committed.
	uncommitted := c.countAfter(c.log.Last, wal.LeaseGrant) + c.countAfter(c.log.Last, wal.LeaseRevoke)
	isInSight := uncommitted == 0 || !dictated.Version.MayHave(release.IndexTrailsBuckets)
	if result.FaultCount == 0 && db.CanRead("lease") && isInSight {
		result.LostLeases, result.ExtraLeases = c.compareLeases(dictated.Clone())
	}
}

func (c *checker) compareLeases(dictated *model.ControlState) (lost, extra []int64) {
	for index := c.end + 1; index <= c.log.Last; index++ {
		if kind := c.log.Kind(index); kind == wal.LeaseGrant || kind == wal.LeaseRevoke {
			dictated.Leases[c.step(index).Lease] = model.Maybe
		}
	}
	for _, lease := range c.state.Leases {
		if dictated.Lease(lease.ID) == model.No {
			extra = append(extra, lease.ID)
		}
		delete(dictated.Leases, lease.ID)
	}
	for id, exists := range dictated.Leases {
		if exists == model.Yes {
			lost = append(lost, id)
		}
	}
	slices.Sort(lost)
	return lost, extra
}

// countAfter counts the entries of a kind after an index, those not known to be committed included.
func (c *checker) countAfter(index uint64, kind wal.Kind) uint64 {
	if _, log := c.log.Entry(c.log.Last); log != nil {
		return log.CountOf(kind, index+1, log.Last())
	}
	return 0
}

func (c *checker) checkAuth(result *Result, dictated *model.ControlState) {
	pending := c.countAfter(c.end, wal.AuthChange)
	result.AuthRevision = dictated.Auth.Revision + pending
	result.AuthDiffers = pending == 0 && !dictated.Auth.SameRules(model.NewAuth(c.state.Auth))
}

// findRefusedWrite looks past the applied index of a db whose alarms or auth are not what the log
// dictates. A refusal need not move the stored index, so a member that refuses every write would pass
// for lagging.
func (c *checker) findRefusedWrite(result *Result, dictated *model.ControlState) {
	stored := model.ControlStateOf(c.state)
	for index := c.end + 1; index <= c.log.Last && !c.interrupted(index); index++ {
		step := c.step(index)
		effect := c.model.Predict(step, c.at(c.db.Head), dictated)
		if len(effect.Writes) == 0 || effect.RefusedWith(0) {
			dictated.Apply(step, model.Refusal(step, effect))
			if step.Kind == wal.Alarm {
				stored.Apply(step, model.No)
			}
			continue
		}
		write := effect.Writes[0]
		if effect.MustWrite() && step.Kind != wal.LeaseRevoke && c.refusesForItsState(result, step, stored) {
			fault := Fault{Kind: Skipped, At: proof.At(c.db.Head+1, index), Entry: c.describe(index, &write), Count: 1}
			result.Faults, result.FaultCount = []Fault{fault}, 1
		}
		return
	}
}

// refusesForItsState reports whether the db's own alarms or auth refuse a write that the log's allow.
func (c *checker) refusesForItsState(result *Result, step *raftlog.Step, stored *model.ControlState) bool {
	auth := c.state.Auth
	hasDrifted := auth.Enabled && result.AuthRevision != 0 && auth.Revision > result.AuthRevision
	if hasDrifted && step.AuthRevision < auth.Revision {
		return true
	}
	effect := c.model.Predict(step, c.at(c.db.Head), stored)
	switch effect.Outcome(effect.RefusedWith(0)) {
	case model.NoSpace, model.CorruptAlarm:
		return true
	case model.Denied:
		return result.AuthDiffers
	default:
		return false
	}
}
