package incident

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Lineage is one way that history went: a member's, or the one that a log dictates.
type Lineage struct {
	History   *keyspace.History
	Alignment *logcheck.Alignment
	Log       *raftlog.Log // nil if there is none
	// altered lists the revisions whose bytes changed after they were written.
	altered []int64
	// applied is a member's applied index, or 0.
	applied uint64
	// skipped is an entry that a member is proved to have skipped, or 0.
	skipped uint64
	// isBroken is set if its records do not follow from each other, so that they show nothing of what it wrote.
	isBroken bool
}

// LineageOf returns the history that a member holds.
func LineageOf(m *Member) Lineage {
	return Lineage{
		History: m.DB.History, Alignment: m.Alignment(), Log: m.OwnLog(),
		altered: m.Best().Altered, applied: m.Applied(), skipped: m.Best().SkippedEntry(), isBroken: m.DB.Break != 0,
	}
}

// MissesFaultOf reports whether the lineage is aligned with the log only after a member's fault, from
// before which a replay could start. Before its alignment, it cannot show which entries took effect.
func (l Lineage) MissesFaultOf(m *Member) bool {
	check := m.Best()
	startsAfter := func(index uint64) bool { return l.Alignment.IsEmpty() || l.Alignment.Start() > index }
	if check.LastGood != nil {
		return startsAfter(check.LastGood.Index)
	}
	fault := check.First()
	return check.Proposal != nil && fault != nil && fault.At.Index != 0 && startsAfter(fault.At.Index-1)
}

// end is the last entry that the lineage reflects.
func (l Lineage) end() uint64 { return max(l.applied, l.Alignment.End()) }

// Write is a committed write that took effect on one lineage.
type Write struct {
	Index    uint64 // 0 if unknown
	Revision int64
}

// Loss is what one lineage is proved to hold and another to lack.
type Loss struct {
	Writes []Write
	// Current lists the keys whose present state stems from those writes.
	Current []keyspace.KeyID
	// Undecided counts the further writes of which the evidence does not show whether they are lost.
	Undecided int
	// AtLeast is set if there may be further ones: those, or some that compaction has erased.
	AtLeast bool
}

// Parting is how two lineages part.
type Parting struct {
	Split proof.Location
	// ForkedBy is an entry from which on their logs differ, or 0.
	ForkedBy uint64
	// CountApart is set if an index means different things to the two, as across a restore.
	CountApart bool
}

// Lost returns the writes that took effect on other from the split on, and not on kept. Both must
// follow one log.
func Lost(kept, other Lineage, split proof.Location) Loss {
	return Parting{Split: split}.Lost(kept, other)
}

// Lost returns the writes that took effect on other from the split on, and not on kept.
func (p Parting) Lost(kept, other Lineage) Loss {
	// A lineage that stops before the split lacks what lies between, too.
	from, earliest := max(min(p.Split.Earliest, kept.History.Head+1), 2), other.History.Compacted+1
	if !other.Alignment.IsEmpty() {
		earliest = min(earliest, other.Alignment.FirstRevision()+1)
	}
	loss := Loss{AtLeast: from < earliest}
	var records []*keyspace.Record
	for revision := max(from, earliest); revision <= other.History.Head; revision++ {
		// No client wrote the bytes of an altered record.
		if _, isAltered := slices.BinarySearch(other.altered, revision); isAltered {
			continue
		}
		write := Write{other.Alignment.Index(revision), revision}
		records = other.History.AppendRevision(records[:0], revision)
		switch p.isLost(kept, other, write, records) {
		case model.No:
		case model.Maybe:
			loss.Undecided, loss.AtLeast = loss.Undecided+1, true
		case model.Yes:
			loss.Writes = append(loss.Writes, write)
			for _, record := range records {
				isCurrent := other.History.Last(record.Key, other.History.Head) == record
				if isCurrent && !record.SameContent(kept.History.Last(record.Key, kept.History.Head)) {
					loss.Current = append(loss.Current, record.Key)
				}
			}
		}
	}
	other.History.Table.Sort(loss.Current)
	return loss
}

// isLost reports whether kept lacks a write of other, which made records.
func (p Parting) isLost(kept, other Lineage, write Write, records []*keyspace.Record) model.Truth {
	switch {
	case other.isBroken && p.ForkedBy == 0 && !p.CountApart:
		return model.Maybe
	case p.CountApart && p.Split.IsExact() || p.isPastFork(other, write):
		return model.Yes
	case p.CountApart:
		return p.isLostByContent(kept, other, records)
	case write.Index != 0 && write.Index == kept.skipped:
		return model.Yes
	case p.ForkedBy == 0 && write.Index == 0 && hasEveryCandidate(kept, other, write.Revision):
		return model.No
	}
	switch outcome := kept.Alignment.Outcome(write.Index); {
	case outcome == model.Wrote:
		revision := kept.Alignment.Revision(write.Index)
		ours := kept.History.AppendRevision(make([]*keyspace.Record, 0, 8), revision)
		// Both wrote, but a transaction may have taken its other branch.
		isOther := func(record *keyspace.Record) bool {
			return !record.Tombstone && !slices.ContainsFunc(ours, record.SameContent)
		}
		if revision > kept.History.Compacted && slices.ContainsFunc(records, isOther) {
			return model.Yes
		}
		return model.No
	case outcome != model.NotKnown:
		return model.Yes
	case p.ForkedBy == 0 && !kept.Alignment.IsEmpty() && write.Index > kept.end():
		if other.Log != nil && other.Log.First() > kept.end()+1 {
			return model.Maybe // no log is known to lead there
		}
		return model.No // still to be applied there
	case kept.Alignment.IsUnproved(write.Index):
		return model.Maybe
	}
	isLost := p.isLostByContent(kept, other, records)
	if isLost == model.Yes && p.ForkedBy == 0 && mayBeStillToApply(kept, other, write) {
		return model.Maybe
	}
	return isLost
}

// hasEveryCandidate reports whether each entry that may have made a revision of other wrote on kept.
func hasEveryCandidate(kept, other Lineage, revision int64) bool {
	run := other.Alignment.CandidatesFor(revision)
	for index := run.First; index <= run.Last; index++ {
		if kept.Alignment.Outcome(index) != model.Wrote {
			return false
		}
	}
	return true
}

// isPastFork reports whether a write is known to come from an entry that is only in other's log.
func (p Parting) isPastFork(other Lineage, write Write) bool {
	return p.ForkedBy != 0 && !p.CountApart && earliestEntry(other, write) >= p.ForkedBy
}

// earliestEntry returns the lowest index that a write can have, or 0.
func earliestEntry(l Lineage, write Write) uint64 {
	if a := l.Alignment; write.Index == 0 && !a.IsEmpty() && write.Revision > a.FirstRevision() {
		return a.Start() + 1
	}
	return write.Index
}

// mayBeStillToApply reports whether a write may come from an entry that a running member has not reached.
func mayBeStillToApply(kept, other Lineage, write Write) bool {
	latest := write.Index
	if latest == 0 {
		// Each later revision took an entry of its own.
		latest = other.end() - min(other.end(), uint64(other.History.Head-write.Revision))
	}
	return kept.Log != nil && latest > kept.end()
}

// isLostByContent judges a write by its records alone.
func (p Parting) isLostByContent(kept, other Lineage, records []*keyspace.Record) model.Truth {
	isLost := model.No
	if len(records) == 0 {
		return model.Maybe
	}
	for _, record := range records {
		switch p.everHeld(kept.History, other.History, record) {
		case model.No:
			return model.Yes
		case model.Maybe:
			isLost = model.Maybe
		case model.Yes:
		}
	}
	return isLost
}

// everHeld reports whether a key had the content of a record of other since the split. The answer is no
// only if kept shows every state of the key from one that precedes the record.
func (p Parting) everHeld(kept, other *keyspace.History, record *keyspace.Record) model.Truth {
	const deepest = 1000 // a key that is rewritten more often than this would make the count quadratic
	for at, steps := kept.Head, 0; steps < deepest; steps++ {
		ours := kept.Last(record.Key, at)
		switch {
		case record.SameContent(ours):
			return model.Yes
		case !kept.IsCertain(record.Key, at):
			return model.Maybe
		case p.precedes(kept, ours, other, record):
			return model.No
		case ours == nil || ours.Revision <= kept.Compacted:
			return model.Maybe
		}
		at = ours.Revision - 1
	}
	return model.Maybe
}

// precedes reports whether a key's state on kept, which is nil if it has no record, is one that both
// lineages had before a record of other.
func (p Parting) precedes(
	kept *keyspace.History, ours *keyspace.Record, other *keyspace.History, record *keyspace.Record,
) bool {
	if ours == nil {
		return kept.Compacted < max(p.Split.Earliest, 2) // or else it may have been put and deleted since
	}
	if ours.Revision < p.Split.Earliest {
		return true
	}
	theirs := other.Last(record.Key, min(ours.Revision, record.Revision-1))
	return theirs != nil && theirs.Same(ours)
}

// MayRevert reports whether writing a lost record of other again could undo a write on kept. It could not
// if kept holds the same content, or the key as both had it before.
func (p Parting) MayRevert(kept, other Lineage, record *keyspace.Record) bool {
	h := kept.History
	ours := h.Last(record.Key, h.Head)
	isHarmless := record.SameContent(ours) || p.precedes(h, ours, other.History, record)
	return !isHarmless || !h.IsCertain(record.Key, h.Head)
}
