package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const recoverStep = "Stop the wrong members, then run recover for a plan."

// provedFaults reports what the logs prove, once for all members that share a fault.
func (d *diagnosis) provedFaults() {
	done := map[*member.Member]bool{}
	for _, m := range d.Members {
		blame := d.Blame[m]
		if blame == nil || done[m] {
			continue
		}
		sharing := d.Where(func(other *member.Member) bool {
			b := d.Blame[other]
			return b != nil && b.Kind == blame.Kind && b.Index == blame.Index && b.Revision == blame.Revision
		})
		for _, other := range sharing {
			done[other] = true
		}
		d.fault(sharing)
	}
}

func (d *diagnosis) fault(sharing []*member.Member) {
	makers := slices.DeleteFunc(slices.Clone(sharing), func(m *member.Member) bool { return d.Blame[m].CopiedAt != 0 })
	if len(makers) == 0 {
		makers = sharing
	}
	m, who := makers[0], names(makers)
	blame := d.Blame[m]
	f := Finding{Next: recoverStep, Witnesses: d.entryWitness(m, blame.Index)}
	switch blame.Kind {
	case logcheck.Skipped, logcheck.Absent:
		d.skipped(&f, m, who)
	case logcheck.Repeated, logcheck.AheadOfIndex:
		d.repeated(&f, m, who)
	case logcheck.Altered:
		f.Code, f.Headline = RecordAltered, "a stored record on "+who+" was altered"
		f.Message = fmt.Sprintf("Revision %d on %s has other content than %s wrote.", blame.Revision, who, d.entry(blame))
		f.Proof = "The log's entry passes its checksum, and the records around it are as the log dictates."
		f.Inferred = "Bytes changed on disk or in memory. A db has no checksum over its records, so etcd serves them."
	case logcheck.Regressed:
		f.Code, f.Headline, f.KnownBug = RevisionRegressed, who+" reused revision numbers", regressionBug
		f.Message = fmt.Sprintf("%s went back to revision %d and gave %d a second time, to %s.", who, blame.Revision-1, blame.Revision, d.entry(blame))
		f.Proof = "Replaying the log with that step back, after a compaction at a delete, gives exactly this db."
		f.Inferred = "It was killed during that compaction, after the last revisions had been erased."
	case logcheck.OtherBase:
		f.Code, f.Headline = BaseMismatch, who+" did not start empty"
		f.Message = fmt.Sprintf("The db of %s held %s before the first entry of its log, which starts a new cluster.", who, prose.Count(blame.Count, "revision"))
		f.Inferred = "A db was copied or migrated into the data dir without snapshot restore."
	case logcheck.NotRefused:
		f.Code, f.Headline = WriteUnexplained, who+" applied a write that should have been refused"
		f.Message = fmt.Sprintf("%s applied %s as revision %d, although the leases, alarms or permissions at that point refuse it.", who, d.entry(blame), blame.Revision)
	case logcheck.Unexplained:
		f.Code, f.Headline = WriteUnexplained, who+" holds a write that is not in the log"
		f.Message = fmt.Sprintf("No committed entry writes revision %d as %s holds it (%s).", blame.Revision, who, d.subject(blame.Key))
		f.Inferred = "The db was edited, or it comes from the other side of a split."
	case logcheck.Departed:
		f.Code, f.Headline = HistoryMismatch, "the db of "+who+" is not what its log dictates"
		f.Message = fmt.Sprintf("A replay of the whole log does not arrive at the keys of %s. They part at or before revision %d.", who, blame.Revision)
		f.Proof = "No single skipped or repeated entry gives this db, and compaction has erased the records that would show where."
	}
	f.Consequences = prose.Sentences(d.consequences(m), d.spread(sharing, makers), d.leaderWarning(sharing))
	for _, wrong := range sharing {
		f.Witnesses = append(f.Witnesses, d.recordWitness(wrong, blame.Revision))
	}
	for _, peer := range d.Departures[m].Peers {
		f.Witnesses = append(f.Witnesses, d.recordWitness(peer, blame.Revision))
	}
	d.add(f, sharing...)
	if blame.InBase {
		message := fmt.Sprintf("%s started from a state that already held %s of the log.", who, prose.Count(blame.Count, "later write"))
		d.add(Finding{Code: BaseMismatch, Message: message, Inferred: "It alone was restored from a backup, and then joined the old log."}, sharing...)
	}
}

// entry describes the fault's entry: "entry 419 (term 3, put /a)".
func (d *diagnosis) entry(blame *crosscheck.Blame) string {
	if blame.Index == 0 {
		return "an entry"
	}
	action := "put"
	switch {
	case blame.Request == wal.LeaseRevoke:
		action = "a lease revoke that deletes"
	case blame.IsDelete:
		action = "delete"
	}
	if len(blame.Key) == 0 {
		return fmt.Sprintf("entry %d", blame.Index)
	}
	return fmt.Sprintf("entry %d (term %d, %s %s)", blame.Index, blame.Term, action, d.subject(blame.Key))
}

func (d *diagnosis) subject(key []byte) string {
	if object := d.Subject[string(key)]; object != "" {
		return d.policy.KeyText(key) + ", " + object
	}
	return d.policy.KeyText(key)
}

func (d *diagnosis) skipped(f *Finding, m *member.Member, who string) {
	blame := d.Blame[m]
	f.Code, f.Headline = EntrySkipped, who+" skipped a committed write"
	f.Message = fmt.Sprintf("%s skipped %s, which should have made revision %d.", who, d.entry(blame), blame.Revision)
	if !blame.Exact {
		f.Message = fmt.Sprintf("%s skipped %s, at or before revision %d.", who, d.entry(blame), blame.Revision)
	}
	holders := d.Where(func(other *member.Member) bool {
		pair := d.Pair(m, other)
		return (other == m || pair != nil && pair.OneLog) && other.OwnLog() != nil && other.Log.Find(blame.Index) != nil
	})
	if len(holders) > 0 {
		f.Proof = fmt.Sprintf("It is committed in the %s of %s. The db of %s has applied entries up to %d and lacks this write.",
			prose.Pick(len(holders), "log", "logs"), names(holders), m.Name, m.Applied())
	}
	if blame.Index > m.Applied() {
		f.Proof = fmt.Sprintf("It is committed and absent from the db of %s, whose stored auth revision denies it at every replay.", m.Name)
	}
	restart := d.restartAfter(m, blame.Index)
	switch {
	case d.hasDriftedAuth(m) && blame.AuthRevision != 0 && blame.AuthRevision < m.DB.State.Auth.Revision:
		f.Headline, f.KnownBug = who+" silently refused committed writes", authReplayBug
		f.Inferred = fmt.Sprintf("Its auth revision ran ahead to %d, so it denied requests that carry %d as too old.", m.DB.State.Auth.Revision, blame.AuthRevision)
	case blame.Request == wal.LeaseRevoke && blame.Anonymous && m.DB.State.Auth.Enabled:
		f.Headline, f.KnownBug = who+" refused to expire a lease", expiryRefusedBug
		f.Inferred = "The revoke names no user and auth was on, which a member already upgraded to 3.3 refuses."
	case blame.Kind == logcheck.Absent:
		f.Proof = prose.Sentences(f.Proof, "The revision is a hole: later ones kept their numbers.")
		f.Inferred = "The record was removed from the db after it was written."
	case m.DB.State.Auth.Enabled && m.Best().FaultCount > 2 && receivedSnapshotBefore(m, blame.Index):
		f.Headline, f.KnownBug = who+" silently refused committed writes", permissionBug
		f.Inferred = "It had received a snapshot with auth on, and goes on to lack further writes."
	case restart != nil:
		f.Inferred = fmt.Sprintf("%s stopped before the write reached its db: entry %d is %s starting again.", m.Name, restart.Index, m.Name)
		if m.Release() == 5 {
			f.KnownBug = indexFirstBug
		}
	}
	if blame.Reproduced {
		f.Proof = prose.Sentences(f.Proof, "Replaying the log with this fault gives exactly its compacted keys.")
	}
}

func (d *diagnosis) repeated(f *Finding, m *member.Member, who string) {
	blame := d.Blame[m]
	f.Code, f.Headline = EntryAppliedTwice, who+" applied "+prose.Pick(blame.Count, "a write", "writes")+" twice"
	f.Message = fmt.Sprintf("%s applied %s a second time, as revision %d.", who, d.entry(blame), blame.Revision)
	f.Proof = "The log holds it once, so this is no retry by a client."
	if blame.Count > 1 {
		f.Proof += fmt.Sprintf(" In all, %d revisions repeat earlier entries.", blame.Count)
	}
	switch restart := d.restartAfter(m, blame.Index); {
	case blame.Kind == logcheck.AheadOfIndex:
		f.Headline = who + " will apply writes twice if it is started"
		f.Message = fmt.Sprintf("The db of %s holds %s but counts only entries up to %d as applied.", who, d.entry(blame), m.Applied())
		f.Proof = "At its next start it applies every later entry, including those that it holds."
	case blame.InBase:
		return
	case restart != nil:
		f.Inferred = fmt.Sprintf("The write was saved without the applied index, and the start at entry %d replayed it.", restart.Index)
	}
	if m.Release() == 5 {
		f.KnownBug = defragBug
	}
}

// restartAfter finds the member's next start, if it came before it had written much more.
func (d *diagnosis) restartAfter(m *member.Member, index uint64) *member.Event {
	const plausibleDowntime = 100_000
	if index == 0 || m.ID() == 0 {
		return nil
	}
	return m.FirstEvent(index, func(e *member.Event) bool {
		return e.Kind == member.Started && e.Member.ID == m.ID() && e.Index-index < plausibleDowntime
	})
}

func receivedSnapshotBefore(m *member.Member, index uint64) bool {
	return m.Log != nil && slices.ContainsFunc(m.Log.Snapshots, func(s wal.Snapshot) bool { return s.Received && s.Index < index })
}

func (d *diagnosis) consequences(m *member.Member) string {
	departure, known := d.Departures[m]
	if !known {
		return ""
	}
	// The fault itself is not its own consequence.
	later := func(loss crosscheck.Loss) int {
		return len(slices.DeleteFunc(slices.Clone(loss.Writes), func(w crosscheck.Write) bool {
			return w.Index == d.Blame[m].Index || w.Index > m.Applied()
		}))
	}
	var parts []string
	if missed := later(departure.Missed); missed > 0 {
		parts = append(parts, fmt.Sprintf("%s that should have succeeded did not on %s.", prose.Count(missed, "later write"), m.Name))
	}
	if extra := later(departure.Extra); extra > 0 {
		parts = append(parts, fmt.Sprintf("%s succeeded only on %s.", prose.Count(extra, "write"), m.Name))
	}
	return prose.Sentences(parts...)
}

func (d *diagnosis) spread(sharing, makers []*member.Member) string {
	var parts []string
	for _, m := range sharing {
		if at := d.Blame[m].CopiedAt; at != 0 && !slices.Contains(makers, m) {
			parts = append(parts, fmt.Sprintf("%s received the wrong data in a snapshot at entry %d, so it is no second witness.", m.Name, at))
		} else if at != 0 {
			parts = append(parts, fmt.Sprintf("%s got this with a snapshot at entry %d, so the leader of that time had it too.", m.Name, at))
		}
	}
	return prose.Sentences(parts...)
}

func (d *diagnosis) leaderWarning(wrong []*member.Member) string {
	if leader := d.WithID(d.LastLeader()); leader != nil && slices.Contains(wrong, leader) && len(d.Members) > 1 {
		return leader.Name + " was the last elected leader: a member added now could copy its data."
	}
	return ""
}
