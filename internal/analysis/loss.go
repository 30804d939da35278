package analysis

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/align"
	"github.com/etcd-forensics/etcd-forensics/internal/chain"
	"github.com/etcd-forensics/etcd-forensics/internal/history"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/replay"
)

// Course is one way that history went: a member's, or the one that a log dictates.
type Course struct {
	History  *history.History
	Timeline *align.Timeline
	Log      *chain.Log // nil if there is none
}

// CourseOf returns the course that a member took.
func CourseOf(m *member.Member) Course {
	return Course{History: m.DB.History, Timeline: &m.Best().Timeline, Log: m.OwnLog()}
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
	Current []history.KeyID
	// AtLeast is set if there may be earlier ones that the evidence no longer shows.
	AtLeast bool
}

// Lost returns the writes that took effect on other from the split on, and not on kept.
func Lost(kept, other Course, split Split) Loss {
	from := split.Revision
	if !split.Exact {
		from = 1
	}
	earliest := other.History.Compacted + 1
	if !other.Timeline.IsEmpty() {
		earliest = min(earliest, other.Timeline.Revisions[0]+1)
	}
	loss := Loss{AtLeast: from < earliest}
	var records []*history.Record
	for revision := max(from, earliest); revision <= other.History.Head; revision++ {
		index := other.Timeline.Index(revision)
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
	other.History.Catalog.Sort(loss.Current)
	return loss
}

func sameContent(a, b *history.Record) bool {
	if b == nil {
		return a.Tombstone
	}
	return a.Key == b.Key && a.Tombstone == b.Tombstone && a.Value == b.Value
}

func isLost(kept, other Course, index uint64, records []*history.Record, split Split) bool {
	if index != 0 && kept.Log != nil && other.Log != nil {
		if held, differs := kept.Log.Versus(other.Log, index); differs || !held && forked(kept.Log, other.Log) {
			return true
		}
	}
	switch outcome := kept.Timeline.Outcome(index); {
	case outcome == replay.Wrote:
		revision := kept.Timeline.Revision(index)
		ours := kept.History.AppendRevision(make([]*history.Record, 0, 8), revision)
		// Both wrote, but a transaction may have taken its other branch.
		return revision > kept.History.Compacted && slices.ContainsFunc(records, func(record *history.Record) bool {
			return !record.Tombstone && !slices.ContainsFunc(ours, func(our *history.Record) bool { return sameContent(record, our) })
		})
	case outcome != replay.NotKnown:
		return true
	case index != 0 && !kept.Timeline.IsEmpty() && index > kept.Timeline.End():
		return false // still to be applied there
	}
	return slices.ContainsFunc(records, func(record *history.Record) bool { return !everHeld(kept.History, record, split.Revision) })
}

func forked(a, b *chain.Log) bool {
	_, differs := a.Versus(b, min(a.Trusted, b.Trusted))
	return a.ClusterID != b.ClusterID || differs
}

// everHeld reports whether the key had the record's content at the given revision or later.
func everHeld(h *history.History, record *history.Record, since int64) bool {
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

// Dictated returns the course that the log dictates for a member that is proved wrong, or nil.
// If sound peers took that course it also returns them, and needs no replay.
func (c *Case) Dictated(ctx context.Context, m *member.Member) (*Course, []*member.Member, error) {
	peers := c.Where(func(peer *member.Member) bool {
		pair := c.Pair(m, peer)
		return pair != nil && pair.OneLog && pair.Split != nil && !c.IsWrong(peer) && peer.HasHead()
	})
	if len(peers) > 0 {
		furthest := slices.MaxFunc(peers, func(a, b *member.Member) int { return int(int64(a.Applied() - b.Applied())) })
		return new(CourseOf(furthest)), peers, nil
	}
	seed := m.Best().Sound
	if seed == nil || m.FromDigest {
		return nil, nil, nil
	}
	goal := align.Goal{Index: m.Applied(), Flipped: m.Best().Flipped, Member: m.ID()}
	replayed, err := align.Replay(ctx, c.Chain(m, m.Applied()), seed, goal)
	if err != nil {
		return nil, nil, err
	}
	return &Course{History: replayed.History, Timeline: &replayed.Timeline, Log: m.OwnLog()}, nil, nil
}
