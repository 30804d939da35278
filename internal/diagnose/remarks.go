package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// remarks notes what is normal but could be mistaken for a fault, and what limits the answer.
func (d *diagnosis) remarks() {
	for _, m := range d.Members {
		if m.Log != nil {
			d.logRemarks(m)
		}
		if m.HasHead() && !d.IsWrong(m) && !d.has(DBBehindSnapshot, m) {
			d.lag(m)
		}
	}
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

func (d *diagnosis) lag(m *incident.Member) {
	head, ahead, level := m.DB.History.Head, m, false
	for peer, pair := range d.PairsOf(m) {
		if pair.Disagrees() || !peer.HasHead() || d.IsWrong(peer) {
			continue
		}
		mayBeForked := pair.Removal != nil && pair.Link != crosscheck.ByComparison
		if pair.Link >= crosscheck.ByPast && !mayBeForked && peer.DB.History.Head > ahead.DB.History.Head {
			ahead = peer
		}
		level = level || m.Log != nil && peer.Applied() >= m.Log.CommittedTo
	}
	var parts []string
	if m.DB.Received {
		parts = append(parts, fmt.Sprintf(
			"%s had received a db from the leader (%s), which etcd swaps in at start. That file was examined.",
			m.Name, d.policy.File(m.DB.File)))
	}
	pending := m.OwnLog() != nil && mayWriteBy(m, m.Log.CommittedTo)
	if ahead != m {
		behind := fmt.Sprintf("%s is %s behind %s",
			m.Name, prose.Count(ahead.DB.History.Head-head, "revision"), ahead.Name)
		if slices.Contains(d.LinkedTo(m), ahead) {
			behind += ", on the same history"
		}
		parts = append(parts, behind+".")
	}
	// Up to 3.4, entries that wrote nothing do not move the applied index.
	trailsItsLog := !level && !m.Release().MayHave(release.IndexTrailsBuckets)
	if pending && (ahead != m || trailsItsLog) {
		parts = append(parts, fmt.Sprintf(
			"The db of %s has applied entries up to %d; its log holds committed ones up to %d.",
			m.Name, m.Applied(), m.Log.CommittedTo))
	}
	if len(parts) > 0 {
		d.add(Finding{
			Code: MemberLagging, Message: prose.Sentences(parts...), Witnesses: []Witness{d.recordWitness(m, head)},
		}, m)
	}
}
