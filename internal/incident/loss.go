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
}

// LineageOf returns the history that a member holds.
func LineageOf(m *Member) Lineage {
	return Lineage{History: m.DB.History, Alignment: m.Alignment(), Log: m.OwnLog(), altered: m.Best().Altered}
}

// MissesFaultOf reports whether the lineage is aligned with the log only after a member's last good
// entry, where a replay could start. Before its alignment, it cannot show which entries took effect.
func (l Lineage) MissesFaultOf(m *Member) bool {
	lastGood := m.Best().LastGood
	return lastGood != nil && (l.Alignment.IsEmpty() || l.Alignment.Start() > lastGood.Index)
}

// Write is a committed write that took effect on one lineage.
type Write struct {
	Index    uint64 // 0 if unknown
	Revision int64
}

// Loss is what one lineage holds that another lacks.
type Loss struct {
	Writes []Write
	// Current lists the keys whose present state stems from those writes.
	Current []keyspace.KeyID
	// AtLeast is set if there may be further ones that the evidence does not show.
	AtLeast bool
}

// Lost returns the writes that took effect on other from the split on, and not on kept.
func Lost(kept, other Lineage, split proof.Location) Loss {
	from, earliest := max(split.Earliest, 1), other.History.Compacted+1
	if !other.Alignment.IsEmpty() {
		earliest = min(earliest, other.Alignment.FirstRevision()+1)
	}
	hasUnproved := len(kept.Alignment.Unproved())+len(other.Alignment.Unproved()) > 0
	loss := Loss{AtLeast: from < earliest || hasUnproved}
	var records []*keyspace.Record
	for revision := max(from, earliest); revision <= other.History.Head; revision++ {
		index := other.Alignment.Index(revision)
		records = other.History.AppendRevision(records[:0], revision)
		// No client wrote the bytes of an altered record.
		_, isAltered := slices.BinarySearch(other.altered, revision)
		if isAltered || !isLost(kept, other, index, records, from) {
			continue
		}
		loss.Writes = append(loss.Writes, Write{index, revision})
		for _, record := range records {
			isCurrent := other.History.Last(record.Key, other.History.Head) == record
			if isCurrent && !record.SameContent(kept.History.Last(record.Key, kept.History.Head)) {
				loss.Current = append(loss.Current, record.Key)
			}
		}
	}
	other.History.Table.Sort(loss.Current)
	return loss
}

// isLost reports whether kept lacks a write of other: the entry at index, or 0, which made records.
func isLost(kept, other Lineage, index uint64, records []*keyspace.Record, since int64) bool {
	if index != 0 && kept.Log != nil && other.Log != nil {
		held, differs := kept.Log.ConflictsAt(other.Log, index)
		if differs || !held && haveForked(kept.Log, other.Log) {
			return true
		}
	}
	switch outcome := kept.Alignment.Outcome(index); {
	case outcome == model.Wrote:
		revision := kept.Alignment.Revision(index)
		ours := kept.History.AppendRevision(make([]*keyspace.Record, 0, 8), revision)
		// Both wrote, but a transaction may have taken its other branch.
		return revision > kept.History.Compacted && slices.ContainsFunc(records, func(record *keyspace.Record) bool {
			return !record.Tombstone && !slices.ContainsFunc(ours, record.SameContent)
		})
	case outcome != model.NotKnown:
		return true
	case index != 0 && !kept.Alignment.IsEmpty() && index > kept.Alignment.End():
		return false // still to be applied there
	case kept.Alignment.IsUnproved(index):
		return false
	}
	return slices.ContainsFunc(records, func(record *keyspace.Record) bool {
		return !everHeld(kept.History, record, since)
	})
}

func haveForked(a, b *raftlog.Log) bool {
	_, differs := a.ConflictsAt(b, min(a.CommittedTo, b.CommittedTo))
	return a.ClusterID != b.ClusterID || differs
}

// everHeld reports whether the key had the record's content at the given revision or later.
func everHeld(h *keyspace.History, record *keyspace.Record, since int64) bool {
	const deepest = 1000 // a key that is rewritten more often than this would make the count quadratic
	for at, steps := h.Head, 0; steps < deepest; steps++ {
		ours := h.Last(record.Key, at)
		if record.SameContent(ours) {
			return true
		}
		if ours == nil || ours.Revision < since {
			break
		}
		at = ours.Revision - 1
	}
	return false
}
