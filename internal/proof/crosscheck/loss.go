package crosscheck

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Lineage is one way that history went: a member's, or the one that a log dictates.
type Lineage struct {
	History   *keyspace.History
	Alignment *logcheck.Alignment
	Log       *raftlog.Log // nil if there is none
}

// LineageOf returns the course that a member took.
func LineageOf(m *member.Member) Lineage {
	return Lineage{History: m.DB.History, Alignment: &m.Best().Alignment, Log: m.OwnLog()}
}

// Write is a committed write that took effect on one course.
type Write struct {
	Index    uint64 // 0 if unknown
	Revision int64
}

// Loss is what one course holds that another lacks.
type Loss struct {
	Writes []Write
	// Current lists the keys whose present state on the losing course stems from those writes.
	Current []keyspace.KeyID
	// AtLeast is set if there may be earlier ones that the evidence no longer shows.
	AtLeast bool
}

// Lost returns the writes that took effect on other from the split on, and not on kept.
func Lost(kept, other Lineage, split Split) Loss {
	from := split.Revision
	if !split.Exact {
		from = 1
	}
	earliest := other.History.Compacted + 1
	if !other.Alignment.IsEmpty() {
		earliest = min(earliest, other.Alignment.Revisions[0]+1)
	}
	loss := Loss{AtLeast: from < earliest}
	var records []*keyspace.Record
	for revision := max(from, earliest); revision <= other.History.Head; revision++ {
		index := other.Alignment.Index(revision)
		records = other.History.AppendRevision(records[:0], revision)
		if !isLost(kept, other, index, records, split) {
			continue
		}
		loss.Writes = append(loss.Writes, Write{index, revision})
		for _, record := range records {
			if other.History.Last(record.Key, other.History.Head) == record && !sameContent(record, kept.History.Last(record.Key, kept.History.Head)) {
				loss.Current = append(loss.Current, record.Key)
			}
		}
	}
	other.History.Table.Sort(loss.Current)
	return loss
}

func sameContent(a, b *keyspace.Record) bool {
	if b == nil {
		return a.Tombstone
	}
	return a.Key == b.Key && a.Tombstone == b.Tombstone && a.Value == b.Value
}

func isLost(kept, other Lineage, index uint64, records []*keyspace.Record, split Split) bool {
	if index != 0 && kept.Log != nil && other.Log != nil {
		if held, differs := kept.Log.ConflictsAt(other.Log, index); differs || !held && forked(kept.Log, other.Log) {
			return true
		}
	}
	switch outcome := kept.Alignment.Outcome(index); {
	case outcome == model.Wrote:
		revision := kept.Alignment.Revision(index)
		ours := kept.History.AppendRevision(make([]*keyspace.Record, 0, 8), revision)
		// Both wrote, but a transaction may have taken its other branch.
		return revision > kept.History.Compacted && slices.ContainsFunc(records, func(record *keyspace.Record) bool {
			return !record.Tombstone && !slices.ContainsFunc(ours, func(our *keyspace.Record) bool { return sameContent(record, our) })
		})
	case outcome != model.NotKnown:
		return true
	case index != 0 && !kept.Alignment.IsEmpty() && index > kept.Alignment.End():
		return false // still to be applied there
	}
	return slices.ContainsFunc(records, func(record *keyspace.Record) bool { return !everHeld(kept.History, record, split.Revision) })
}

func forked(a, b *raftlog.Log) bool {
	_, differs := a.ConflictsAt(b, min(a.CommittedTo, b.CommittedTo))
	return a.ClusterID != b.ClusterID || differs
}

// everHeld reports whether the key had the record's content at the given revision or later.
func everHeld(h *keyspace.History, record *keyspace.Record, since int64) bool {
	const deepest = 1000
	for at, steps := h.Head, 0; steps < deepest; steps++ {
		ours := h.Last(record.Key, at)
		if sameContent(record, ours) {
			return true
		}
		if ours == nil || ours.Revision < since {
			break
		}
		at = ours.Revision - 1
	}
	return false
}

// Expected returns the course that the log dictates for a member that is proved wrong, or nil.
// If sound peers took that course it also returns them, and needs no replay.
func (c *Case) Expected(ctx context.Context, m *member.Member) (*Lineage, []*member.Member, error) {
	peers := c.Where(func(peer *member.Member) bool {
		pair := c.Pair(m, peer)
		return pair != nil && pair.OneLog && pair.Split != nil && !c.IsWrong(peer) && peer.HasHead()
	})
	if len(peers) > 0 {
		furthest := slices.MaxFunc(peers, func(a, b *member.Member) int { return int(int64(a.Applied() - b.Applied())) })
		return new(LineageOf(furthest)), peers, nil
	}
	seed := m.Best().LastGood
	if seed == nil || m.FromDigest {
		return nil, nil, nil
	}
	goal := logcheck.Goal{Index: m.Applied(), OlderBehaviour: m.Best().OlderBehaviour, Member: m.ID()}
	replayed, err := logcheck.Replay(ctx, c.Chain(m, m.Applied()), seed, goal)
	if err != nil {
		return nil, nil, err
	}
	return &Lineage{History: replayed.History, Alignment: &replayed.Alignment, Log: m.OwnLog()}, nil, nil
}
