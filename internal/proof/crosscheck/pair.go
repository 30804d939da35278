package crosscheck

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// Split is where histories part.
type Split struct {
	Revision int64
	Exact    bool   // otherwise Revision means "at or before"
	Index    uint64 // the entry that was first handled differently, or 0
}

// Pair is two members held against each other.
type Pair struct {
	A, B *member.Member
	// Keys is nil unless both dbs are readable.
	Keys *keyspace.Overlap
	Logs raftlog.Agreement
	// OtherCluster is set if the cluster IDs differ, and Unrelated if no history is shared either.
	OtherCluster, Unrelated bool
	// OneLog is set if both dbs are known to count their indexes along the same log.
	OneLog bool
	// Bridged is set if a replay from the earlier db arrives at the later one.
	Bridged  bool
	Miscount *RevisionCountMismatch // nil if there is none
	// Uncounted is set if there may be a Miscount, which digests cannot settle.
	Uncounted bool
	Split     *Split // nil if no revision differs

	side *SideComparison
}

// Other returns the member that is not m.
func (p *Pair) Other(m *member.Member) *member.Member {
	if p.A == m {
		return p.B
	}
	return p.A
}

// Has reports whether m is one of the two.
func (p *Pair) Has(m *member.Member) bool { return p.A == m || p.B == m }

// Disagrees reports whether the two hold different histories.
func (p *Pair) Disagrees() bool { return p.Unrelated || p.Split != nil || p.Logs.Conflicts > 0 }

// IsLinked reports whether the evidence shows that the two hold one history, rather than merely
// failing to show otherwise.
func (p *Pair) IsLinked() bool {
	switch {
	case p.Disagrees() || p.Uncounted:
		return false
	case p.Keys == nil:
		return p.Logs.Joined || p.OneLog
	}
	return p.Keys.HasWindow() || p.Keys.Equal > 0 || p.Bridged || p.OneLog && p.A.Best().Seeded && p.B.Best().Seeded
}

func (c *Case) comparePairs(ctx context.Context) error {
	return parallel.For(ctx, len(c.Pairs), func(ctx context.Context, i int) error {
		c.Pairs[i].compare()
		return ctx.Err()
	})
}

func (p *Pair) compare() {
	a, b := p.A, p.B
	if a.HasKeys() && b.HasKeys() {
		p.Keys = new(keyspace.Compare(a.DB.History, b.DB.History))
	}
	if a.ID() != 0 && b.ID() != 0 {
		// Indexes of different clusters have nothing to do with each other.
		if p.OtherCluster = a.Log.ClusterID != b.Log.ClusterID; !p.OtherCluster {
			p.Logs = raftlog.Agree(a.Log, b.Log)
		}
	} else if ids, others := a.KnownIDs(), b.KnownIDs(); len(ids) > 0 && len(others) > 0 {
		p.OtherCluster = !slices.ContainsFunc(ids, func(id uint64) bool { return slices.Contains(others, id) })
	}
	p.Unrelated = p.OtherCluster && !p.shareHistory()
	p.OneLog = p.Logs.Joined || !p.OtherCluster && p.Logs.Conflicts == 0 && p.Keys != nil &&
		a.Applied() == b.Applied() && a.Applied() != 0 && a.DB.State.Term == b.DB.State.Term
}

// shareHistory tells a restored cluster from another one. Two clusters that are set up alike can
// begin with a few equal writes, so without a sign of a restore it takes more than that.
func (p *Pair) shareHistory() bool {
	const beyondChance = 64
	if p.Keys == nil {
		return false
	}
	restored := p.A.Log != nil && p.A.Log.RestoredAt != 0 || p.B.Log != nil && p.B.Log.RestoredAt != 0
	if p.Keys.Differs == 0 {
		return p.Keys.Equal > 0 || restored
	}
	return p.Keys.Shared >= beyondChance || p.Keys.Shared > 0 && restored
}

// findSplit sharpens what the records show with what the logs add.
func (p *Pair) findSplit() {
	if p.Keys == nil || p.Unrelated {
		return
	}
	if p.Keys.Differs != 0 {
		p.Split = &Split{Revision: p.Keys.Differs, Exact: p.Keys.Exact}
	}
	if byLog := p.splitOfTimelines(); byLog != nil && (p.Split == nil || byLog.Revision < p.Split.Revision || !p.Split.Exact && byLog.Revision == p.Split.Revision) {
		p.Split = byLog
	}
	if p.Split == nil && p.Miscount != nil {
		p.Split = new(p.Miscount.Split)
	}
	if p.Split != nil && p.Split.Exact && p.Split.Index == 0 && !p.OtherCluster {
		p.Split.Index = p.indexOf(p.Split.Revision)
	}
}

// splitOfTimelines finds the first entry after which the two are at different revisions, or at
// which conflicting entries wrote. That holds even where compaction has erased the revision.
func (p *Pair) splitOfTimelines() *Split {
	a, b := p.A.Best(), p.B.Best()
	start, end := max(a.Alignment.Start, b.Alignment.Start), min(a.Alignment.End(), b.Alignment.End())
	conflict := p.Logs.FirstConflict
	// Among identical writes that may have been refused, a timeline is one of several that fit.
	needed := p.Keys.Differs != 0 && !p.Keys.Exact
	if !needed || conflict <= start && !p.OneLog || !a.Seeded || !b.Seeded || start > end || a.Alignment.Revision(start) != b.Alignment.Revision(start) {
		return nil
	}
	for index := start + 1; index <= end; index++ {
		x, y := a.Alignment.Revision(index), b.Alignment.Revision(index)
		if x != y {
			return &Split{Revision: min(x, y) + 1, Exact: true, Index: index}
		}
		if conflict != 0 && index >= conflict && a.Alignment.Outcome(index) == model.Wrote {
			return &Split{Revision: x, Exact: true, Index: index}
		}
	}
	return nil
}

// indexOf returns the earlier of the entries that wrote a revision on the two members.
func (p *Pair) indexOf(revision int64) uint64 {
	first := uint64(0)
	for _, m := range []*member.Member{p.A, p.B} {
		timeline := &m.Best().Alignment
		index := timeline.Index(revision)
		if index == 0 && m.DB.History.Head >= revision && !timeline.IsEmpty() && timeline.Revisions[0] >= revision {
			return 0 // it lies before this member's log
		}
		if index != 0 && (first == 0 || index < first) {
			first = index
		}
	}
	if first == 0 {
		return 0
	}
	// Two that were already at different revisions parted earlier, among identical writes.
	a, b := p.A.Best(), p.B.Best()
	if x, y := a.Alignment.Revision(first-1), b.Alignment.Revision(first-1); p.OneLog && x != y && x != 0 && y != 0 && a.IsClean() && b.IsClean() {
		return 0
	}
	return first
}

// Refuser returns the member that wrote nothing at the split's entry while the other wrote, or nil.
func (p *Pair) Refuser() *member.Member {
	if p.Split == nil || p.Split.Index == 0 || !p.OneLog {
		return nil
	}
	for _, m := range []*member.Member{p.A, p.B} {
		if m.Best().Alignment.Outcome(p.Split.Index).IsRefusal() && p.Other(m).Best().Alignment.Outcome(p.Split.Index) == model.Wrote {
			return m
		}
	}
	return nil
}
