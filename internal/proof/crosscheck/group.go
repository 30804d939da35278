package crosscheck

import "slices"

// group splits the members that have keys into those that agree. Groups and their members are in the
// given order.
func (c *Comparison) group() [][]*Member {
	var groups [][]*Member
	// Those that take a side go first: one that stops before a split agrees with both.
	taking := c.Where(func(m *Member) bool { return m.HasKeys() && c.TakesASide(m) })
	neutral := c.Where(func(m *Member) bool { return m.HasKeys() && !c.TakesASide(m) })
	for _, m := range slices.Concat(taking, neutral) {
		fits := func(group []*Member) bool {
			return !slices.ContainsFunc(group, func(other *Member) bool { return !c.agree(m, other) })
		}
		if at := slices.IndexFunc(groups, fits); at >= 0 {
			groups[at] = append(groups[at], m)
		} else {
			groups = append(groups, []*Member{m})
		}
	}
	for _, group := range groups {
		slices.SortFunc(group, func(a, b *Member) int { return a.position - b.position })
	}
	slices.SortFunc(groups, func(a, b []*Member) int { return a[0].position - b[0].position })
	return groups
}

func (c *Comparison) agree(a, b *Member) bool {
	pair := c.Pair(a, b)
	return pair != nil && !pair.Disagrees() && !pair.Control.LeasesDiffer() && (a.Blame == nil) == (b.Blame == nil)
}

// TakesASide reports whether a member disagrees with any other.
func (c *Comparison) TakesASide(m *Member) bool {
	return len(c.PeersWhere(m, func(_ *Member, p *Pair) bool { return p.Disagrees() })) > 0
}

// LastLeader returns the ID that a majority of the voters chose in the newest term, or 0.
func (c *Comparison) LastLeader() uint64 {
	type ballot struct{ term, vote uint64 }
	votes, newest, voters := map[ballot][]uint64{}, uint64(0), 0
	for _, m := range c.Where(func(m *Member) bool { return m.ID() != 0 }) {
		state := m.Log.HardState
		if cast := (ballot{state.Term, state.Vote}); !slices.Contains(votes[cast], m.ID()) {
			votes[cast] = append(votes[cast], m.ID())
		}
		if state.Term >= newest {
			newest, voters = state.Term, len(m.Voters())
		}
	}
	for cast, members := range votes {
		isMajority := len(members) > voters/2 && len(members)*2 > len(c.Members)
		if cast.term == newest && cast.vote != 0 && isMajority {
			return cast.vote
		}
	}
	return 0
}
