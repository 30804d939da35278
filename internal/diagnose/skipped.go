package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func (d *diagnosis) skipped(f *Finding, m *incident.Member, who string) {
	blame, index := m.Blame, m.Blame.Entry.Index
	verb, inRun := "skipped", "it skipped in a row"
	if missedPrecondition(m) != "" {
		verb, inRun = "did not apply", "it lacks in a row"
	}
	f.Code, f.Headline = EntrySkipped, who+" "+verb+" a committed write"
	f.Message = fmt.Sprintf("%s %s %s, %s.", who, verb, d.entry(m), Place(blame.At))
	if blame.At.Index != 0 {
		f.Message = fmt.Sprintf("%s %s %s, which should have made revision %d.",
			who, verb, d.entry(m), blame.At.Revision)
	}
	if blame.Count > 1 {
		f.Headline = who + " " + verb + " committed writes"
		f.Message += fmt.Sprintf(" It is one of %d writes that %s.", blame.Count, inRun)
	}
	f.Message = prose.Sentences(f.Message, ambiguity(blame))
	holders := d.Where(func(other *incident.Member) bool {
		isOnLog := other == m || !d.isAlone() && d.Pair(m, other).Relation == crosscheck.SameLog
		return isOnLog && other.OwnLog() != nil && other.Log.Find(index) != nil
	})
	switch {
	case index > m.Applied():
		f.Proof = fmt.Sprintf(
			"It is committed and absent from the db of %s, whose stored alarms or auth refuse it at every replay.",
			m.Name)
	case len(holders) > 0:
		f.Proof = fmt.Sprintf(
			"It is committed in the %s of %s. The db of %s has applied entries up to %d and lacks this write.",
			prose.Pick(len(holders), "log", "logs"), names(holders), m.Name, m.Applied())
	case !blame.Reproduced:
		f.Proof = fmt.Sprintf("The db of %s has applied entries up to %d, and has fewer revisions than they make.",
			m.Name, m.Applied())
	}
	if blame.Reproduced && index != 0 {
		f.Proof = prose.Sentences(f.Proof, "Replaying the log with this fault gives exactly its compacted keys.")
	} else if blame.Reproduced {
		f.Proof = "A replay of the log does not arrive at its compacted keys, and one with a skipped write does."
	}
	d.inferCauseOfSkip(f, m, who)
}

func (d *diagnosis) inferCauseOfSkip(f *Finding, m *incident.Member, who string) {
	blame, entry, auth := m.Blame, m.Blame.Entry, m.DB.State.Auth
	skipsMany := m.Best().FaultCount > 2 || blame.Count > 2
	switch restart := d.restartAfter(m, entry.Index); {
	case d.hasDriftedAuth(m) && entry.AuthRevision != 0 && entry.AuthRevision < auth.Revision:
		f.Headline, f.KnownBug = who+" silently refused committed writes", cite(release.AuthReplayed, m, entry.Index)
		f.Inferred = fmt.Sprintf("Its auth revision ran ahead to %d, so it denied requests that carry %d as too old.",
			auth.Revision, entry.AuthRevision)
	case entry.Request == wal.LeaseRevoke && entry.Anonymous && auth.Enabled:
		if f.KnownBug = cite(release.ExpiryRefused, m, entry.Index); f.KnownBug != nil {
			f.Headline = who + " refused to expire a lease"
			f.Inferred = "The revoke names no user and auth was on, which a member already upgraded to 3.3 refuses."
		}
	case blame.Kind == logcheck.Absent:
		f.Proof = prose.Sentences(f.Proof, "The revision is a hole: later ones kept their numbers.")
		if f.Inferred = "The record was removed from the db after it was written."; entry.IsDelete {
			f.Inferred = "The key came back after it was deleted."
		}
	case missedPrecondition(m) != "":
		f.Inferred = missedPrecondition(m)
	case auth.Enabled && skipsMany && receivedSnapshotBefore(m, entry.Index):
		f.Headline = who + " silently refused committed writes"
		f.KnownBug = cite(release.PermissionsForgotten, m, entry.Index)
		f.Inferred = "It had received a snapshot with auth on, and goes on to lack further writes."
	case restart != nil && blame.Count == 1:
		f.Inferred = fmt.Sprintf("%s stopped before the write reached its db: entry %d is %s starting again.",
			m.Name, restart.Index, m.Name)
		f.KnownBug = cite(release.IndexSavedFirst, m, entry.Index)
	}
}

// missedPrecondition words an earlier entry that the absent write depends on, and whose effect nothing
// else in the db shows; or returns "". A member that missed that entry would refuse the write.
func missedPrecondition(m *incident.Member) string {
	const either = "It skipped that entry, or refused it because it had missed "
	entry, before := m.Blame.Entry, m.Blame.At.Revision-1
	if entry.Index == 0 {
		return ""
	}
	for _, event := range slices.Backward(m.Events) {
		if event.Index < entry.Index && event.Kind == member.AlarmCleared && m.RevisionAt(event.Index) == before {
			return either + fmt.Sprintf("entry %d, which cleared an alarm.", event.Index)
		}
	}
	for _, event := range slices.Backward(m.LeaseEvents) {
		if event.Index < entry.Index && event.Lease == entry.Lease && !hasUsedLease(m, entry.Lease) {
			return either + fmt.Sprintf("entry %d, which granted lease %s.", event.Index, prose.ID(entry.Lease))
		}
	}
	if m.Best().AuthDiffers && m.DB.State.Auth.Enabled {
		return either + "a change of permissions: its own are not what the log dictates."
	}
	return ""
}

func hasUsedLease(m *incident.Member, lease int64) bool {
	for record := range m.DB.History.Between(1, m.DB.History.Head) {
		if record.Lease == lease {
			return true
		}
	}
	return false
}

func receivedSnapshotBefore(m *incident.Member, index uint64) bool {
	return m.Log != nil && slices.ContainsFunc(m.Log.Snapshots, func(s wal.Snapshot) bool {
		return s.Received && s.Index < index
	})
}
