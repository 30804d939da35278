package diagnose

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// remarks notes what is normal but could be mistaken for a fault, and what limits the answer.
func (d *diagnosis) remarks() {
	for _, m := range d.Members {
		if m.Log != nil {
			d.logRemarks(m)
		}
	}
	d.lags()
	d.oncePerMessage(func(m *incident.Member) []Finding {
		var found []Finding
		if state := m.DB.State; state.ScheduledCompaction > state.FinishedCompaction && m.Blame == nil {
			found = append(found, Finding{
				Code: CompactionUnfinished,
				Message: fmt.Sprintf("The compaction at revision %d had not finished; etcd resumes it at start.",
					state.ScheduledCompaction),
			})
		}
		return found
	})
	if users := d.Where(func(m *incident.Member) bool { return v2Keys(m) > 0 }); len(users) > 0 {
		d.add(Finding{
			Code: V2Data, Message: "The v2 API was written to. Its keys are not compared.", Consequences: v2Warning(users[0]),
			Next: "etcd 3.6 refuses to start on v2 data. Before an upgrade, run verify --release 3.6.",
		}, users...)
	}
}

func (d *diagnosis) logRemarks(m *incident.Member) {
	for _, damage := range m.Log.Damage {
		if damage.Kind == wal.TornTail {
			d.add(Finding{
				Code: WALTornTail, Witnesses: []Witness{d.damageWitness(m, damage)},
				Message: fmt.Sprintf(
					"The last write to the WAL of %s, after entry %d, never finished; etcd cuts it off at start.",
					m.Name, damage.After),
			}, m)
		}
	}
	if unknown := m.Log.FirstOf(0, m.Log.CommittedTo, wal.Unknown); unknown != 0 {
		f := Finding{
			Code: RequestUnknown, Witnesses: d.entryWitness(m, unknown), Next: "Try a newer release of etcd-forensics.",
		}
		f.Message = fmt.Sprintf(
			"Entry %d of %s is a request that this release does not know, so the log cannot vouch for what follows.",
			unknown, m.Name)
		d.add(f, m)
	}
	for _, gap := range m.Best().Gaps {
		if gap.Kind == logcheck.TooDeep {
			message := fmt.Sprintf("On %s, %s, so the log cannot vouch for what follows.", m.Name, GapText(gap))
			d.add(Finding{Code: RequestUnknown, Witnesses: d.entryWitness(m, gap.Index), Message: message}, m)
		}
	}
	if m.Best().AfterForcedCluster {
		d.add(Finding{
			Code: ForcedCluster, KnownBug: cite(release.ForcedClusterCutsLog, m, 0),
			Message: "The db of " + m.Name + " holds writes that --force-new-cluster cut from its log.",
		}, m)
	}
}
