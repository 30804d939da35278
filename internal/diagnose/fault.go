package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const recoverStep = "Stop the wrong members, then run recover for a plan."

// provedFaults reports what the logs prove, once for all members that share a fault.
func (d *diagnosis) provedFaults() {
	isReported := map[*incident.Member]bool{}
	for _, m := range d.Members {
		if m.Blame == nil || isReported[m] {
			continue
		}
		sharing := d.Where(func(other *incident.Member) bool {
			b := other.Blame
			if b == nil {
				return false
			}
			return b.Kind == m.Blame.Kind && b.Entry.Index == m.Blame.Entry.Index && b.At == m.Blame.At
		})
		for _, other := range sharing {
			isReported[other] = true
		}
		d.fault(sharing)
	}
}

func (d *diagnosis) fault(sharing []*incident.Member) {
	makers := slices.DeleteFunc(slices.Clone(sharing), func(m *incident.Member) bool { return m.Blame.CopiedAt != 0 })
	if len(makers) == 0 {
		makers = sharing
	}
	// A backup only has the fault of the member that it was taken from.
	isBackup := (*incident.Member).IsBackup
	isServer := func(m *incident.Member) bool { return !m.IsBackup() }
	makers = append(slices.DeleteFunc(slices.Clone(makers), isBackup), slices.DeleteFunc(slices.Clone(makers), isServer)...)
	m, who := makers[0], names(makers)
	blame, revision := m.Blame, m.Blame.At.Revision
	f := Finding{Basis: blame.At.Basis, Next: recoverStep, Witnesses: d.entryWitness(m, blame.Entry.Index)}
	switch blame.Kind {
	case logcheck.Skipped, logcheck.Absent:
		d.skipped(&f, m, who)
	case logcheck.Repeated, logcheck.AheadOfIndex:
		d.repeated(&f, m, who)
	case logcheck.Altered:
		f.Code, f.Headline = RecordAltered, "a stored record on "+who+" was altered"
		f.Message = fmt.Sprintf("Revision %d on %s has other content than %s wrote.", revision, who, d.entry(m))
		f.Message = prose.Sentences(f.Message, ambiguity(blame))
		f.Proof = "The log's entry passes its checksum, and the db follows the log " +
			"only if that entry made this revision."
		f.Inferred = "Bytes changed on disk or in memory. A db has no checksum over its records, so etcd serves them."
	case logcheck.Regressed:
		f.Code, f.Headline = RevisionRegressed, who+" reused revision numbers"
		f.KnownBug = cite(release.RevisionRegresses, m, blame.Entry.Index)
		f.Message = fmt.Sprintf("%s went back and gave revision numbers out a second time, %s.", who, Place(blame.At))
		if blame.At.Index != 0 {
			f.Message = fmt.Sprintf("%s went back to revision %d and gave %d a second time, to %s.",
				who, revision-1, revision, d.entry(m))
		}
		f.Proof = "Replaying the log with that step back, after a compaction at a delete, gives exactly this db."
		f.Inferred = "It was killed during that compaction, after the last revisions had been erased."
	case logcheck.OtherBase:
		f.Code, f.Headline = BaseMismatch, who+" did not start empty"
		f.Message = fmt.Sprintf("The db of %s held %s before the first entry of its log, which starts a new cluster.",
			who, prose.Count(blame.Count, "revision"))
		f.Inferred = "A db was copied or migrated into the data dir without snapshot restore."
	case logcheck.NotRefused:
		f.Code, f.Headline = WriteUnexplained, who+" applied a write that should have been refused"
		f.Message = fmt.Sprintf(
			"%s applied %s as revision %d, although every etcd release refuses it at that point.",
			who, d.entry(m), revision)
	case logcheck.Unexplained:
		f.Code, f.Headline = WriteUnexplained, who+" holds a write that is not in the log"
		f.Message = fmt.Sprintf("No committed entry writes revision %d as %s holds it (%s).",
			revision, who, d.subject(m))
		f.Inferred = "The db was edited, or it comes from the other side of a split."
	default:
		d.departed(&f, m, who)
	}
	if f.Contradiction = d.contradiction(m); blame.Among.Last != 0 && !blame.At.IsExact() {
		f.Next += fmt.Sprintf(" A backup from after entry %d and before the compaction would narrow it down.",
			max(blame.Among.First, 1)-1)
	}
	f.Consequences = prose.Sentences(d.consequences(m), d.spread(sharing, makers), d.leaderWarning(sharing))
	for _, holder := range slices.Concat(sharing, d.Departures[m].Peers) {
		f.Witnesses = append(f.Witnesses, d.recordWitness(holder, revision))
	}
	d.add(f, sharing...)
	if blame.InBase {
		d.add(Finding{
			Code: BaseMismatch,
			Message: fmt.Sprintf("%s started from a state that already held %s of the log.",
				who, prose.Count(blame.Count, "later write")),
			Inferred: "It alone was restored from a backup, and then joined the old log.",
		}, sharing...)
	}
}

// Place words a location: "at revision 5", "between revisions 3 and 5" or "at or before revision 5".
func Place(at proof.Location) string {
	switch {
	case at.IsExact():
		return fmt.Sprintf("at revision %d", at.Revision)
	case at.Earliest != 0:
		return fmt.Sprintf("between revisions %d and %d", at.Earliest, at.Revision)
	}
	return fmt.Sprintf("at or before revision %d", at.Revision)
}

// LimitText says, as a sentence, which search ended early; or "" if none did.
func LimitText(limit proof.Limit) string {
	return map[proof.Limit]string{
		proof.ReplayLimit: "The search for the entry ended at its limit of replays, before every one was tried.",
		proof.AnchorLimit: "The search for where the log meets the db ended at its limit, " +
			"before every place was tried.",
	}[limit]
}

// entry describes the entry of a member's fault: "entry 419 (term 3, put /a)", or "one of entries 3 to 9".
func (d *diagnosis) entry(m *incident.Member) string {
	entry, among := m.Blame.Entry, m.Blame.Among
	switch {
	case entry.Index == 0 && among.First != 0 && among.First == among.Last:
		return fmt.Sprintf("entry %d", among.First)
	case entry.Index == 0 && among.First != 0:
		return "one of " + prose.Span("entry", among.First, among.Last)
	case entry.Index == 0 && among.Last != 0:
		return fmt.Sprintf("entry %d or an earlier one", among.Last)
	case entry.Index == 0:
		return "an entry"
	case len(entry.Key) == 0:
		return fmt.Sprintf("entry %d", entry.Index)
	}
	action := "put"
	if entry.Request == wal.LeaseRevoke {
		action = "a lease revoke that deletes"
	} else if entry.IsDelete {
		action = "delete"
	}
	return fmt.Sprintf("entry %d (term %d, %s %s)", entry.Index, entry.Term, action, d.subject(m))
}

// subject is the key that a member's fault concerns, with the Kubernetes object under it.
func (d *diagnosis) subject(m *incident.Member) string {
	key := d.policy.KeyText(m.Blame.Entry.Key)
	if object := d.Departures[m].Subject; object != nil {
		return key + ", " + ObjectText(object, d.policy)
	}
	return key
}

// ObjectText names a Kubernetes object: "Deployment shop/web".
func ObjectText(o *kube.Object, policy *redact.Policy) string {
	if o.Encoding == kube.Encrypted {
		return "encrypted at rest with " + o.Provider
	}
	kind, name := o.Kind, o.Name
	if policy.Anonymize && !kube.IsBuiltIn(kind) {
		kind = policy.Name(redact.Field, kind)
	}
	if o.Namespace != "" {
		name = o.Namespace + "/" + name
	}
	return prose.Sentences(kind, policy.KeyText([]byte(name)))
}

// ambiguity says why a fault has no one entry, or "".
func ambiguity(blame *crosscheck.Blame) string {
	switch {
	case blame.At.Basis == proof.NotSearched:
		return LimitText(blame.At.Limit)
	case blame.Entry.Index != 0 && blame.At.Earliest != 0 && !blame.At.IsExact():
		return "It reads an earlier value, which compaction has erased. If that was altered, the fault lies there."
	case blame.Among.Last == 0:
		return ""
	case blame.Among.First == blame.Among.Last:
		return "Compaction has erased the records that would show its revision."
	case blame.At.IsExact():
		return "Several of them give the same revisions, so the evidence does not show which."
	}
	return "Several of them give the same db, and compaction has erased the records that would show which."
}

func (d *diagnosis) repeated(f *Finding, m *incident.Member, who string) {
	blame := m.Blame
	f.Code, f.Headline = EntryAppliedTwice, who+" applied "+prose.Pick(blame.Count, "a write", "writes")+" twice"
	f.Message = fmt.Sprintf("%s applied %s a second time, %s.", who, d.entry(m), Place(blame.At))
	if blame.At.IsExact() {
		f.Message = fmt.Sprintf("%s applied %s a second time, as revision %d.", who, d.entry(m), blame.At.Revision)
	}
	f.Message = prose.Sentences(f.Message, ambiguity(blame))
	f.Proof = "The log holds it once, so this is no retry by a client."
	if blame.Entry.Index == 0 {
		f.Proof = "The db has more revisions than its log makes, and a replay with a repeated write gives it."
	}
	if blame.Count > 1 {
		f.Proof += fmt.Sprintf(" In all, %d revisions repeat earlier entries.", blame.Count)
	}
	switch restart := d.restartAfter(m, blame.Entry.Index); {
	case blame.Kind == logcheck.AheadOfIndex:
		f.Headline = who + " will apply writes twice if it is started"
		f.Message = fmt.Sprintf("The db of %s holds %s but counts only entries up to %d as applied.",
			who, d.entry(m), m.Applied())
		f.Proof = "At its next start it applies every later entry, including those that it holds."
	case blame.InBase:
		return
	case restart != nil:
		f.Inferred = fmt.Sprintf(
			"The write was saved without the applied index, and the start at entry %d replayed it.", restart.Index)
	}
	f.KnownBug = cite(release.DefragSkipsIndex, m, blame.Entry.Index)
}

// departed words a member that is proved wrong by a fault of no known kind.
func (d *diagnosis) departed(f *Finding, m *incident.Member, who string) {
	blame := m.Blame
	f.Code, f.Headline = HistoryMismatch, "the db of "+who+" is not what its log dictates"
	f.Message = prose.Sentences(fmt.Sprintf("The db of %s parts from its log %s.", who, Place(blame.At)),
		LimitText(blame.At.Limit))
	switch {
	case blame.Entry.Index != 0 && !blame.At.IsExact():
		f.Proof = fmt.Sprintf("The last write to its key is %s, and the db holds another value.", d.entry(m))
		f.Inferred = "The write was skipped, or the record was altered afterwards."
	case blame.At.IsExact() || blame.Among.Last != 0:
		f.Proof = "A replay of the log does not give this db. Faults of several kinds would, so the cause is not shown."
	case blame.Exhausted:
		f.Proof = "A replay of the log does not arrive at its keys. " +
			"No single skipped or repeated entry gives this db, " +
			"and compaction has erased the records that would show where."
	case blame.At.Limit == proof.ReplayLimit:
		f.Proof = "A replay of the log does not arrive at its keys."
	default:
		f.Proof = "Wherever the log is taken to meet this db, it dictates other keys or revisions."
	}
	if count := uncompacted(m); count > 0 {
		f.Inferred = fmt.Sprintf("Compacted records came back: the db holds %s that its compaction at revision %d removes.",
			prose.Count(count, "record"), m.DB.State.FinishedCompaction)
		f.KnownBug = cite(release.DefragReusesFile, m, 0)
	}
}

// uncompacted counts the records that a later one replaced before the finished compaction.
func uncompacted(m *incident.Member) (count int) {
	keys, finished := m.DB.History, m.DB.State.FinishedCompaction
	for record := range keys.Between(0, finished-1) {
		if last := keys.Last(record.Key, finished-1); last != nil && last.Revision > record.Revision {
			count++
		}
	}
	return count
}

// restartAfter finds the member's next start, if it came before it had written much more.
func (d *diagnosis) restartAfter(m *incident.Member, index uint64) *member.Event {
	const plausibleDowntime = 100_000
	if index == 0 || m.ID() == 0 {
		return nil
	}
	return m.FirstEvent(index, func(e *member.Event) bool {
		return e.Kind == member.Started && e.Member.ID == m.ID() && e.Index-index < plausibleDowntime
	})
}
