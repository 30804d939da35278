package crosscheck

import (
	"cmp"
	"math"
	"slices"
)

// SharedTo is the last revision up to which the two are taken to have one history, or 0 if nothing shows that
// they have any. It can lie beyond the head of either.
func (p *Pair) SharedTo() int64 {
	switch {
	case p.Relation == Unrelated || p.Keys == nil:
		return 0
	case p.Split != nil:
		return max(p.Split.Earliest-1, min(p.Keys.SharedTo, p.Split.Revision-1), 0)
	case p.Relation == SameLog:
		return math.MaxInt64
	case p.Link == Unlinked && p.Keys.Equal == 0:
		return 0
	}
	return min(p.A.DB.History.Head, p.B.DB.History.Head) + 1
}

// Furthest returns the member whose history goes on longest, among those that are not proved wrong if there are
// any. It is nil if there is no member.
func (c *Comparison) Furthest() *Member {
	members := c.Where(func(m *Member) bool { return !c.IsWrong(m) && m.OwnLog() != nil })
	// A backup may be of a history that a restore gave up, and then its higher revision is no later.
	right := slices.Clone(members)
	continues := func(backup *Member) bool {
		return len(right) == 0 || slices.ContainsFunc(right, func(m *Member) bool {
			pair := c.Pair(m, backup)
			return pair == nil || !pair.Disagrees() && !pair.MaySpanRestore()
		})
	}
	// A backup from before the fault is not wrong, but knows less than a wrong member does.
	if len(members) == 0 {
		members = c.Where(func(m *Member) bool { return m.OwnLog() != nil })
	}
	members = append(members, c.Where(func(m *Member) bool { return m.OwnLog() == nil && !c.IsWrong(m) && continues(m) })...)
	if len(members) == 0 {
		members = c.Members
	}
	if len(members) == 0 {
		return nil
	}
	head := func(m *Member) int64 {
		if !m.HasKeys() {
			return 0
		}
		return m.DB.History.Head
	}
	end := func(m *Member) uint64 {
		if m.OwnLog() == nil {
			return m.Applied()
		}
		return max(m.Applied(), m.Log.CommittedTo)
	}
	return slices.MaxFunc(members, func(a, b *Member) int {
		return cmp.Or(cmp.Compare(head(a), head(b)), cmp.Compare(end(a), end(b)))
	})
}

// MaySpanRestore reports whether one of the two may be from before a restore, and the other from after it.
func (p *Pair) MaySpanRestore() bool {
	return p.Relation.IsOtherCluster() || p.Relation != SameLog && p.A.RestoredAt() != p.B.RestoredAt()
}
