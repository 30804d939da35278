package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// positions checks that the db, the snapshot and the log line up.
func (d *diagnosis) positions(m *incident.Member) {
	if m.Pairing != member.Paired {
		proof := "The db contradicts the log, and nothing that it holds ties it to that log."
		switch m.Pairing {
		case member.NoCommonMember:
			proof = fmt.Sprintf("The log is that of member %s, and the db knows none of that cluster's members.",
				prose.ID(m.Log.MemberID))
		case member.OtherTerm:
			proof = fmt.Sprintf(
				"The db contradicts the log, and says that entry %d was of term %d, which it is not in this log.",
				m.Applied(), m.DB.State.Term)
		default:
		}
		d.add(Finding{
			Code: WALDBUnrelated, Headline: "the WAL and the db of " + m.Name + " do not belong together", Proof: proof,
			Message:   "The WAL and the db of " + m.Name + " come from different histories.",
			Witnesses: []Witness{d.recordWitness(m, 0)},
			Next:      "Check which volumes were paired. Do not start etcd on these files.",
		}, m)
		return
	}
	hasIndex := m.Applied() > 0 || !m.Release().MayHave(release.IndexMayBeAbsent)
	if resume := m.ResumeIndex(); m.HasState() && m.Applied() < resume && hasIndex {
		f := Finding{
			Code: DBBehindSnapshot, KnownBug: idleGapBug(m, resume),
			Headline: "the db of " + m.Name + " is older than its raft snapshot", Next: d.nextStep(m),
			Message: fmt.Sprintf(
				"The db of %s has applied entries up to %d, but etcd would resume from the snapshot at %d.",
				m.Name, m.Applied(), resume),
			Inferred:     "An old db was put back, or the db was copied well before the other files.",
			Consequences: d.gapToSnapshot(m, resume),
			Witnesses:    []Witness{d.recordWitness(m, 0)},
		}
		if f.KnownBug != nil {
			f.Inferred = "The cluster was idle but for health checks, and then the member stopped without warning."
		} else if d.Starts[m].Worst().Kind == startup.StaleRoot {
			f.Inferred = "The previous meta page leads to a newer db, so the last commit reached the disk only in part."
		}
		d.add(f, m)
	}
	if m.Log == nil {
		return
	}
	endsBadly := slices.ContainsFunc(m.Log.Damage, func(damage wal.Damage) bool {
		return damage.Kind != wal.TornTail && damage.Before == 0
	})
	isAhead := m.HasState() && m.Applied() > m.Log.Last()
	if isAhead && !endsBadly && !m.DB.Received {
		f := Finding{
			Code: DBAheadOfWAL, Headline: "the db of " + m.Name + " is ahead of its WAL",
			Witnesses: []Witness{d.recordWitness(m, 0)},
			Message: fmt.Sprintf("The db of %s has applied entries up to %d, but its log ends at %d.",
				m.Name, m.Applied(), m.Log.Last()),
			Inferred: "The end of its log is lost, in the original or in this copy.",
			Next:     "Copy it again while it is stopped. If that copy is the same, run recover for a plan.",
		}
		if m.LooksLive() {
			f.Inferred = "The member was running, and its WAL was copied before its db. " +
				"A disk that loses the end of the log leaves the same files."
			f.Next = liveStep
		}
		d.add(f, m)
	}
	d.logStart(m)
}

func (d *diagnosis) gapToSnapshot(m *incident.Member, resume uint64) string {
	if m.Log == nil {
		return ""
	}
	switch {
	case !m.Log.Covers(m.Applied(), resume):
		return "Its log no longer holds all the entries in between."
	case mayWriteBy(m, resume):
		return "Its log holds the entries in between, so recover can roll it forward."
	}
	return "No entry in between writes a key, so nothing is lost."
}

// mayWriteBy reports whether an entry that the db has not applied, up to last, can make a revision.
func mayWriteBy(m *incident.Member, last uint64) bool {
	return m.Log.FirstOf(m.Applied()+1, last, request.Writers...) != 0
}

// logStart checks that the log reaches back to a snapshot that etcd can resume from.
func (d *diagnosis) logStart(m *incident.Member) {
	if m.HasLogDamage() || m.Log.First() == 0 {
		return
	}
	needed, recorded := m.FirstNeeded(), uint64(0)
	for _, record := range m.Log.Snapshots {
		recorded = max(recorded, record.Index)
	}
	switch {
	case recorded+1 < needed:
		d.add(Finding{
			Code: WALGap, Headline: "the start of the WAL of " + m.Name + " is missing",
			Next: rebuildStep, Witnesses: d.entryWitness(m, needed),
			Message: fmt.Sprintf(
				"The log of %s starts at entry %d, and records no snapshot that covers the entries before it.",
				m.Name, needed),
			Inferred: "Segments were deleted by hand, or left out of the copy.",
		}, m)
	case m.IsDataDir && m.ResumeIndex()+1 < needed && !d.has(SnapCorrupt, m):
		d.add(Finding{
			Code: SnapMissing, Headline: m.Name + " lacks the snap file that it resumes from", Next: rebuildStep,
			Message: fmt.Sprintf(
				"The log of %s starts at entry %d and records a snapshot at %d, but that .snap file is absent.",
				m.Name, needed, recorded),
		}, m)
	}
}
