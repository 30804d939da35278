package crosscheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// findSplit sharpens what the records show with what the logs add.
func (p *Pair) findSplit() *proof.Location {
	if p.Keys == nil || p.Relation == Unrelated {
		return nil
	}
	var split proof.Location
	switch {
	case p.Keys.Exact && !p.HasAlteredRecord() && !p.wereLevelAtCompaction():
		split = proof.AtOrBefore(p.Keys.Differs)
	case p.Keys.Exact || p.HasAlteredRecord():
		split = proof.At(p.Keys.Differs, 0)
	case p.Keys.Differs != 0:
		split = proof.AtOrBefore(p.Keys.Differs)
	case p.CountMismatch != nil:
		split = p.CountMismatch.At
	case p.Relation == SameLog && p.gapReplay.First() != nil && p.Other(p.later()).Best().IsClean():
		// The log does not lead from one db to the other. Either may be the wrong one.
		split = proof.AtOrBefore(p.gapReplay.First().At.Revision)
	default:
		return nil
	}
	if !split.IsExact() {
		byLog, found := p.splitOfAlignments()
		isBeforeAnyFault := isGoodUpTo(p.A, byLog.Revision) && isGoodUpTo(p.B, byLog.Revision)
		if found && byLog.Revision <= split.Revision && isBeforeAnyFault {
			return &byLog
		}
	}
	if split.IsExact() && !p.Relation.IsOtherCluster() {
		split.Index = p.indexOf(split.Revision)
	}
	return &split
}

// isGoodUpTo reports whether a member's first fault is known to lie after a revision. If it may not, the
// fault says more about the place than the alignment does.
func isGoodUpTo(m *Member, revision int64) bool {
	fault := m.Best().First()
	return fault == nil || fault.At.Earliest > revision
}

// wereLevelAtCompaction reports whether the equal records before a difference show that it did not begin
// in compacted history. They do not if each repeats another: a member that is a write short has them too.
func (p *Pair) wereLevelAtCompaction() bool {
	if p.Keys.From <= 1 {
		return true
	}
	h := p.later().DB.History
	for record := range h.Between(p.Keys.From, p.Keys.Differs-1) {
		if record.Tombstone || !h.RepeatsContent(record) {
			return true
		}
	}
	return false
}

// later is the member with the higher compaction point.
func (p *Pair) later() *Member {
	if p.A.DB.History.Compacted > p.B.DB.History.Compacted {
		return p.A
	}
	return p.B
}

// HasAlteredRecord reports whether the first difference is one of content alone. Among survivors,
// skipped writes can look the same, if the keys are rewritten in rounds. But they leave a member
// short of revisions, or shift the records after it.
func (p *Pair) HasAlteredRecord() bool {
	if p.Keys == nil || p.Keys.Altered == 0 {
		return false
	}
	index := min(p.A.Applied(), p.B.Applied())
	a, b := p.A.RevisionAt(index), p.B.RevisionAt(index)
	isCounted := p.Relation == SameLog && a != 0 && b != 0
	ours, theirs := p.A.DB.History.Revision(p.Keys.Differs), p.B.DB.History.Revision(p.Keys.Differs)
	switch {
	case isCounted && a != b:
		return false
	case p.Keys.Exact:
		return true
	case slices.EqualFunc(ours, theirs, (*keyspace.Record).SameContent):
		return false // another version of the same value comes of one write more or less
	}
	return p.Keys.EqualAfter || isCounted && p.Keys.Differs == p.Keys.To
}

// splitOfAlignments finds the first entry after which the two are at different revisions, or at
// which conflicting entries wrote. That holds even where compaction has erased the revision.
func (p *Pair) splitOfAlignments() (split proof.Location, found bool) {
	a, b, conflict := p.A.Alignment(), p.B.Alignment(), p.Logs.FirstConflict
	start, end := max(a.Start(), b.Start()), min(a.End(), b.End())
	// Without a known start, an alignment among identical writes is one of several that fit.
	if !p.A.Best().HasKnownStart() || !p.B.Best().HasKnownStart() || p.Relation != SameLog && conflict <= start {
		return split, false
	}
	for index := start; index <= end; index++ {
		switch x, y := a.Revision(index), b.Revision(index); {
		case x == 0 || y == 0 || x != y && index == start:
			return split, false
		case x != y:
			return proof.At(min(x, y)+1, index), true
		case conflict != 0 && index >= conflict && a.Outcome(index) == model.Wrote:
			return proof.At(x, index), true
		}
	}
	return split, false
}

// indexOf returns the entry that the two first handled differently, given the revision; or 0.
func (p *Pair) indexOf(revision int64) uint64 {
	first := uint64(0)
	for _, m := range []*Member{p.A, p.B} {
		a := m.Alignment()
		fault := m.Best().First()
		if fault != nil && fault.At.Revision <= revision && fault.Kind != logcheck.Unexplained {
			if fault.At.Revision < revision {
				return 0
			}
			return fault.At.Index
		}
		index := a.Index(revision)
		if index == 0 && m.DB.History.Head >= revision {
			return 0 // an earlier entry may have made it, by being applied twice
		}
		if index != 0 && (first == 0 || index < first) {
			first = index
		}
	}
	// Two that were already at different revisions parted earlier, among identical writes.
	x, y := p.A.Alignment().Revision(first-1), p.B.Alignment().Revision(first-1)
	areAligned := !p.A.Alignment().IsEmpty() && !p.B.Alignment().IsEmpty()
	if p.Relation == SameLog && areAligned && x != y && p.A.Best().IsClean() && p.B.Best().IsClean() {
		return 0
	}
	return first
}

// Refuser returns the member that wrote nothing at the split's entry while the other wrote, or nil.
func (p *Pair) Refuser() *Member {
	if p.Split == nil || p.Split.Index == 0 || p.Relation != SameLog {
		return nil
	}
	for _, m := range []*Member{p.A, p.B} {
		ours, theirs := m.Alignment().Outcome(p.Split.Index), p.Other(m).Alignment().Outcome(p.Split.Index)
		if ours.IsRefusal() && theirs == model.Wrote {
			return m
		}
	}
	return nil
}

// sighting is a fault or a split, with the members that it concerns.
type sighting struct {
	proof.Location
	members []*Member
}

// accountsFor reports whether s is a sharper view of a mere bound: it lies within it, on one of its members.
func (s *sighting) accountsFor(other *sighting) bool {
	isSharper := other.Earliest == 0 && s.Earliest != 0 && s.Revision <= other.Revision
	concernsOther := func(m *Member) bool { return slices.Contains(other.members, m) }
	return isSharper && slices.ContainsFunc(s.members, concernsOther)
}

// findFirst returns the earliest of all faults and splits.
func (c *Comparison) findFirst() *proof.Location {
	var all []*sighting
	for _, m := range c.Members {
		if m.Blame != nil {
			all = append(all, &sighting{m.Blame.At, []*Member{m}})
		}
	}
	for _, pair := range c.Pairs {
		if pair.Split != nil {
			all = append(all, &sighting{*pair.Split, []*Member{pair.A, pair.B}})
		}
	}
	var first *proof.Location
	for _, next := range all {
		if slices.ContainsFunc(all, func(other *sighting) bool { return other.accountsFor(next) }) {
			continue
		}
		if first == nil {
			first = new(next.Location)
		}
		*first = first.Earlier(next.Location)
	}
	return first
}
