package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

const chooseStep = "Run recover to see what keeping each side would lose."

func (d *diagnosis) pairsWhere(matches func(*crosscheck.Pair) bool) ([]*crosscheck.Pair, []*incident.Member) {
	pairs := slices.DeleteFunc(slices.Clone(d.Pairs), func(p *crosscheck.Pair) bool { return !matches(p) })
	return pairs, d.Where(func(m *incident.Member) bool {
		return slices.ContainsFunc(pairs, func(p *crosscheck.Pair) bool { return p.Has(m) })
	})
}

// sides returns "m1 against m2 and m3".
func (d *diagnosis) sides() string {
	var sides []string
	for _, group := range d.Groups {
		sides = append(sides, names(group))
	}
	return strings.Join(sides, " against ")
}

func (d *diagnosis) clusters() {
	pairs, members := d.pairsWhere(func(p *crosscheck.Pair) bool { return p.Relation.IsOtherCluster() })
	if len(pairs) == 0 {
		return
	}
	var clusters []string
	var seen []uint64
	for _, m := range members {
		if m.ID() == 0 {
			clusters = append(clusters, m.Name+" has no log, and its db lists other members")
		} else if id := m.Log.ClusterID; !slices.Contains(seen, id) {
			seen = append(seen, id)
			same := d.Where(func(other *incident.Member) bool { return other.ID() != 0 && other.Log.ClusterID == id })
			clusters = append(clusters, fmt.Sprintf("%s %s in cluster %s",
				names(same), prose.Pick(len(same), "is", "are"), prose.ID(id)))
		}
	}
	f := Finding{
		Code: ClusterMismatch, Headline: "these are members of different clusters",
		Message: strings.Join(clusters, "; ") + ".",
	}
	weakest := slices.MinFunc(pairs, func(a, b *crosscheck.Pair) int {
		return cmp.Compare(a.Kinship.Basis, b.Kinship.Basis)
	})
	kinship(&f, weakest.Kinship)
	d.add(f, members...)
}

// kinship words what is known of a common past of two clusters.
func kinship(f *Finding, k crosscheck.Kinship) {
	const restored = "One was restored from a backup of the other, or both from the same one."
	f.Severity = Warning
	switch k.Basis {
	case crosscheck.NoKin:
		f.Severity, f.Proof = "", "They share no history, so their differences are not a divergence."
		f.Next = "Check where each copy came from, and compare each cluster's members on their own."
	case crosscheck.KinUnshown:
		f.Proof = "Nothing that they still hold shows whether they share a history."
		f.Next = "Check where each copy came from."
	case crosscheck.KinByRestore:
		f.Proof = "One was restored from a backup, and no key contradicts its being the other's."
	case crosscheck.KinByLivingKeys:
		f.Proof = fmt.Sprintf("They have no record in common, but %s created at the same revision on both.",
			prose.Count(k.LivingKeys, "key")+prose.Pick(k.LivingKeys, " was", " were"))
		f.Inferred = restored + " Clusters that were set up alike can look the same."
	case crosscheck.KinByRecords:
		f.Proof, f.Inferred = "They share a history, so their keys were compared.", restored
	}
}

func (d *diagnosis) logConflicts() {
	pairs, members := d.pairsWhere(func(p *crosscheck.Pair) bool { return p.Logs.Conflicts > 0 })
	if len(pairs) == 0 {
		return
	}
	pair := slices.MinFunc(pairs, func(a, b *crosscheck.Pair) int {
		return cmp.Compare(a.Logs.FirstConflict, b.Logs.FirstConflict)
	})
	first := pair.Logs.FirstConflict
	f := Finding{
		Code: LogConflict, Headline: "the logs hold two different histories", Next: chooseStep,
		Message: fmt.Sprintf("The logs of %s and %s differ in %s, within %s.", pair.A.Name, pair.B.Name,
			prose.Count(pair.Logs.Conflicts, "committed entry"), prose.Span("entry", first, pair.Logs.LastConflict)),
		Proof:     "Raft never commits two entries at one index, so these members did not run as one cluster.",
		Witnesses: slices.Concat(d.entryWitness(pair.A, first), d.entryWitness(pair.B, first)),
	}
	if len(d.Groups) > 1 {
		f.Consequences = "The sides are " + d.sides() + "."
	}
	forced := d.Where(func(m *incident.Member) bool {
		const near = 8 // it appends one removal for each other member
		return m.FirstEvent(0, func(e *member.Event) bool {
			return e.Kind == member.ForcedRemoval && e.Index+near >= first && e.Index <= first+near
		}) != nil
	})
	switch {
	case len(forced) > 0:
		f.Inferred = fmt.Sprintf("%s was started with --force-new-cluster at about entry %d, while the others went on.",
			names(forced), first)
	case pair.A.Log.RestoredAt != 0 || pair.B.Log.RestoredAt != 0:
		f.Inferred = "One side was restored from a backup, which starts a new log under the same IDs."
	case first <= uint64(2*len(pair.A.Roster)+4):
		f.Inferred = "The logs part at their very start: one side was founded again on empty disks, " +
			"with the same names and token."
	}
	d.add(f, members...)
}

// unprovedSplits reports members that differ while no log shows either to be wrong.
func (d *diagnosis) unprovedSplits() {
	pairs, members := d.pairsWhere(func(p *crosscheck.Pair) bool {
		explains := func(m *incident.Member) bool { return m.Blame != nil && m.Blame.At.Earliest <= p.Split.Revision }
		splitsOnOneLog := p.Split != nil && p.Relation != crosscheck.Forked
		return splitsOnOneLog && !explains(p.A) && !explains(p.B)
	})
	if len(pairs) == 0 {
		return
	}
	pair := slices.MinFunc(pairs, func(a, b *crosscheck.Pair) int {
		return cmp.Compare(a.Split.Revision, b.Split.Revision)
	})
	// Of the pairs that part there, one with a refusal shows why.
	for _, other := range pairs {
		if pair.Refuser() == nil && other.Refuser() != nil && other.Split.Revision == pair.Split.Revision {
			pair = other
		}
	}
	split, key := pair.Split, d.policy.KeyText(pair.Keys.Key)
	f := Finding{
		Code: HistoryMismatch, Headline: "the members hold different histories", Basis: split.Basis, Next: chooseStep,
		Message:   fmt.Sprintf("The members part %s: %s.", Place(*split), d.sides()),
		Witnesses: []Witness{d.recordWitness(pair.A, split.Revision), d.recordWitness(pair.B, split.Revision)},
	}
	f.Witnesses = append(f.Witnesses, d.entryWitness(pair.A, split.Index)...)
	if len(d.Groups) > 2 {
		f.Message = fmt.Sprintf("%s and %s part %s. In all, the sides are %s.",
			pair.A.Name, pair.B.Name, Place(*split), d.sides())
	}
	switch {
	case pair.Refuser() != nil:
		d.refusal(&f, pair)
	case pair.CountMismatch != nil:
		countMismatch(&f, pair)
	case pair.HasAlteredRecord():
		f.Code, f.Headline = RecordAltered, "one record has different content on the members"
		f.Message = fmt.Sprintf("Revision %d (%s) has different content: %s.", split.Revision, key, d.sides())
		f.Proof = "No log is matched to this revision, so the evidence does not show which copy is right."
	case pair.Logs.Joined && (pair.A.RestoredAt() != 0 || pair.B.RestoredAt() != 0):
		d.otherBases(&f, pair)
	case pair.Relation.IsOtherCluster() && pair.Kinship.Basis != crosscheck.KinByRecords:
		f.Proof = "They are different clusters, and whatever history they had in common ended by then."
	case pair.Relation.IsOtherCluster():
		f.Proof = "They are different clusters that went their own ways after a common history."
	case pair.Logs.Joined && pair.A.Best().AfterForcedCluster != pair.B.Best().AfterForcedCluster:
		d.forcedSplit(&f, pair)
	default:
		f.Proof = "No log here shows which side is wrong. A majority is not proof."
		if key != "" {
			f.Proof = "One record that shows it is of " + key + ". " + f.Proof
		}
		f.Next = "Add an older backup or older WAL segments if you have any. " + chooseStep
		f.Inferred = skipAfterBackup(pairs)
	}
	d.add(f, members...)
}

// skipAfterBackup words a skipped write that would explain a split, if a backup is taken to be sound.
func skipAfterBackup(pairs []*crosscheck.Pair) string {
	for _, pair := range pairs {
		fault, m := pair.FaultBetween()
		if fault == nil || fault.Kind != logcheck.Skipped {
			continue
		}
		place := fmt.Sprintf("entry %d", fault.At.Index)
		if fault.At.Index == 0 {
			place = "a write among " + prose.Span("entry", fault.Among.First, fault.Among.Last)
		}
		return fmt.Sprintf("From %s, the log leads to the db of %s only if %[2]s skipped %s. But the two may have "+
			"parted before that backup, which then is on one of the sides.", pair.Other(m).Name, m.Name, place)
	}
	return ""
}

// refusal words a split at an entry that one member refused, as the evidence allows, and the other applied.
func (d *diagnosis) refusal(f *Finding, pair *crosscheck.Pair) {
	split, refuser := pair.Split, pair.Refuser()
	read := refusedRead(refuser, split.Index)
	if read == "" {
		f.Message = fmt.Sprintf("Entry %d made revision %d on %s, and nothing on %s.",
			split.Index, split.Revision, pair.Other(refuser).Name, refuser.Name)
		f.Proof = fmt.Sprintf("The evidence allows a refusal there (%s), so neither is proved wrong.",
			refuser.Alignment().Outcome(split.Index))
		return
	}
	f.Code, f.Headline = TxnRangeSplit, "members took different outcomes of one transaction"
	f.KnownBug = cite(release.TxnRangeDropped, refuser, split.Index)
	f.Message = fmt.Sprintf(
		"Entry %d is a transaction that reads %s. %s refused it; %s applied its writes as revision %d.",
		split.Index, read, names(d.groupOf(refuser)), names(d.groupOf(pair.Other(refuser))), split.Revision)
	f.Proof = "Each db follows the log under one of the two outcomes, so neither is proved wrong."
	f.Inferred = "The client called " + refuser.Name + " and got an error, so it may believe that nothing was written."
}

// countMismatch words a split that shows only in how many revisions each member has.
func countMismatch(f *Finding, pair *crosscheck.Pair) {
	if pair.CountMismatch.AmongIdentical {
		f.Proof = "Their records agree, but the entries between their positions do not lead " +
			"from one head to the other. " +
			"One of them lost or repeated one of many identical writes, and no log shows which."
		return
	}
	position := func(m *incident.Member) string {
		return fmt.Sprintf("%s is at revision %d after entry %d", m.Name, m.DB.History.Head, m.Applied())
	}
	f.Proof = fmt.Sprintf("Their records agree, but %s, and %s. Lag cannot explain that.",
		position(pair.A), position(pair.B))
	if pair.Relation != crosscheck.SameLog {
		f.Inferred = "One of them stopped applying writes. " +
			"If one was restored from a backup of the other, their entries " +
			"are counted differently and this is no fault; their WALs would show it."
		f.Next = "Run this again with their WALs."
	}
}

// refusedRead says what read made the member refuse a transaction, or returns "".
func refusedRead(m *incident.Member, index uint64) string {
	switch outcome := m.Alignment().Outcome(index); {
	case outcome == model.BadRevision:
		return "at an invalid revision"
	case outcome == model.Denied && m.Best().Variants&model.TxnRange != 0:
		return "keys that its user may not"
	}
	return ""
}

func (d *diagnosis) otherBases(f *Finding, pair *crosscheck.Pair) {
	f.Code, f.Headline = BaseMismatch, "the members were restored from different backups"
	f.Proof = "Their logs agree and begin with a restore, and no db contradicts its log."
	a, b := pair.A.Alignment(), pair.B.Alignment()
	if start := max(pair.A.RestoredAt(), pair.B.RestoredAt()); a.Revision(start) != 0 && b.Revision(start) != 0 {
		f.Proof += fmt.Sprintf(" %s started at revision %d and %s at %d.",
			pair.A.Name, a.Revision(start), pair.B.Name, b.Revision(start))
	} else {
		f.Headline = "the members differ since about their restore"
		f.Inferred = "They were restored from different backups. " +
			"Compaction has erased the revisions that would prove it."
	}
	f.Next = "Restore every member from one file. " + chooseStep
}

func (d *diagnosis) groupOf(m *incident.Member) []*incident.Member {
	for _, group := range d.Groups {
		if slices.Contains(group, m) {
			return group
		}
	}
	return []*incident.Member{m}
}
