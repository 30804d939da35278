package crosscheck

import (
	"bytes"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/order"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Blame is the proof that a member's keys are wrong.
type Blame struct {
	logcheck.Fault
	// CopiedAt is the index of the leader's snapshot with which the fault arrived, or 0 if the
	// member was there to make it. Such a member is no second witness.
	CopiedAt uint64
	// InBase is set if the member was restored from a backup that already held the repeated entries.
	InBase bool
}

// Conclude sets Blame, First and Groups from the checks and whatever pairs have been compared.
func (c *Case) Conclude() {
	c.Blame = map[*member.Member]*Blame{}
	for _, m := range c.Members {
		if fault := m.Best().First(); fault != nil {
			c.Blame[m] = &Blame{Fault: *fault}
		}
	}
	for _, pair := range c.Pairs {
		c.blameDriftedAuth(pair)
		c.blameReplayOverBase(pair, pair.A)
		c.blameReplayOverBase(pair, pair.B)
	}
	c.blameCopies()
	c.findFirst()
	c.group()
}

// blameDriftedAuth catches a refusal that a purged log cannot: judged by its own drifted auth
// revision, the member was right to refuse.
func (c *Case) blameDriftedAuth(pair *Pair) {
	m := pair.Refuser()
	if m == nil || c.Blame[m] != nil || c.Blame[pair.Other(m)] != nil {
		return
	}
	if side := pair.Control(); side.AuthCompared && m.DB.State.Auth.Revision > pair.Other(m).DB.State.Auth.Revision {
		fault := logcheck.Fault{Kind: logcheck.Skipped, Index: pair.Split.Index, Revision: pair.Split.Revision, Exact: true, Count: 1}
		fault.AuthRevision = pair.Other(m).DB.State.Auth.Revision
		c.Blame[m] = &Blame{Fault: describeFrom(pair.Other(m), fault)}
	}
}

// blameReplayOverBase catches a member that was restored from a later state and then fed the
// entries which that state already held.
func (c *Case) blameReplayOverBase(pair *Pair, m *member.Member) {
	peer := pair.Other(m)
	own, theirs := &m.Best().Alignment, &peer.Best().Alignment
	if pair.Split == nil || !pair.Split.Exact || !pair.OneLog || c.Blame[peer] != nil || own.IsEmpty() ||
		c.Blame[m] != nil && c.Blame[m].Kind != logcheck.OtherBase {
		return
	}
	base := own.Revisions[0]
	repeated := own.Index(base + 1)
	if before := theirs.Revision(repeated - 1); repeated != 0 && before != 0 && before < base && pair.Split.Revision > base &&
		(peer.Best().Seeded || pair.Split.Revision == base+1 && !repeatsItself(peer.DB.History, before+1)) {
		fault := logcheck.Fault{Kind: logcheck.Repeated, Index: repeated, Revision: pair.Split.Revision, Exact: true, Count: base - before}
		c.Blame[m] = &Blame{Fault: describeFrom(m, fault), InBase: true}
	}
}

// repeatsItself reports whether a revision writes the same as the one before. Among such writes, one
// too many on a member cannot be told from one too few on its peer.
func repeatsItself(h *keyspace.History, revision int64) bool {
	return slices.EqualFunc(h.Revision(revision-1), h.Revision(revision), sameContent)
}

// describeFrom fills in a fault from a member on which the entry wrote.
func describeFrom(m *member.Member, fault logcheck.Fault) logcheck.Fault {
	if records := m.DB.History.Revision(m.Best().Alignment.Revision(fault.Index)); len(records) > 0 {
		fault.Key, fault.IsDelete = bytes.Clone(m.DB.History.Table.Key(records[0].Key)), records[0].Tombstone
	}
	if m.Log != nil {
		if entry := m.Log.Find(fault.Index); entry != nil {
			fault.Request, fault.Term = entry.Kind, entry.Term
		}
	}
	return fault
}

// blameCopies extends each proof to the members that hold the same wrong records.
func (c *Case) blameCopies() {
	for _, pair := range c.Pairs {
		for _, m := range []*member.Member{pair.A, pair.B} {
			proof := c.Blame[pair.Other(m)]
			if proof == nil || c.Blame[m] != nil || pair.Keys == nil || pair.Disagrees() || !pair.Keys.HasWindow() ||
				pair.Keys.To < proof.Revision || m.Best().Alignment.Outcome(proof.Index) == model.Wrote || len(m.DB.History.Lost) > 0 {
				continue
			}
			differs := slices.ContainsFunc(c.Pairs, func(p *Pair) bool { return p.Has(m) && p.Split != nil })
			if differs || proof.Revision > pair.Keys.From {
				c.Blame[m] = new(*proof)
			}
		}
	}
	for m, blame := range c.Blame {
		blame.CopiedAt = 0
		if log := m.OwnLog(); log != nil && blame.Index != 0 && log.Find(blame.Index) == nil {
			if at := slices.IndexFunc(log.Snapshots, func(s wal.Snapshot) bool { return s.Received && s.Index >= blame.Index }); at >= 0 {
				blame.CopiedAt = log.Snapshots[at].Index
			}
		}
	}
}

// findFirst picks the earliest split. A mere bound is dropped if an exact split of one of its two
// members lies within it, because that explains it.
func (c *Case) findFirst() {
	type candidate struct {
		Split
		members []*member.Member
	}
	var candidates []candidate
	for _, m := range c.Members {
		if blame := c.Blame[m]; blame != nil {
			candidates = append(candidates, candidate{Split{blame.Revision, blame.Exact, blame.Index}, []*member.Member{m}})
		}
	}
	for _, pair := range c.Pairs {
		if pair.Split != nil {
			candidates = append(candidates, candidate{*pair.Split, []*member.Member{pair.A, pair.B}})
		}
	}
	exact := true
	for _, next := range candidates {
		explained := slices.ContainsFunc(candidates, func(other candidate) bool {
			return other.Exact && other.Revision <= next.Revision &&
				slices.ContainsFunc(other.members, func(m *member.Member) bool { return slices.Contains(next.members, m) })
		})
		if exact = exact && explained; explained && !next.Exact {
			continue
		}
		if c.First == nil || next.Revision < c.First.Revision {
			c.First = &next.Split
		} else if next.Revision == c.First.Revision && c.First.Index == 0 {
			c.First.Index = next.Index
		}
	}
	if c.First != nil && !exact {
		c.First.Exact, c.First.Index = false, 0
	}
}

func (c *Case) group() {
	// Those that take a side go first: one that stops before a split agrees with both.
	members := c.Where((*member.Member).HasKeys)
	slices.SortStableFunc(members, func(a, b *member.Member) int {
		return order.FalseFirst(c.disagreesWithAnyone(b), c.disagreesWithAnyone(a))
	})
	for _, m := range members {
		fits := func(group []*member.Member) bool {
			return !slices.ContainsFunc(group, func(other *member.Member) bool {
				pair := c.Pair(m, other)
				return pair == nil || pair.Disagrees() || (c.Blame[m] == nil) != (c.Blame[other] == nil) || pair.Control().LeasesDiffer()
			})
		}
		if at := slices.IndexFunc(c.Groups, fits); at >= 0 {
			c.Groups[at] = append(c.Groups[at], m)
		} else {
			c.Groups = append(c.Groups, []*member.Member{m})
		}
	}
	given := func(a, b *member.Member) int { return slices.Index(c.Members, a) - slices.Index(c.Members, b) }
	for _, group := range c.Groups {
		slices.SortFunc(group, given)
	}
	slices.SortFunc(c.Groups, func(a, b []*member.Member) int { return given(a[0], b[0]) })
}

func (c *Case) disagreesWithAnyone(m *member.Member) bool {
	return slices.ContainsFunc(c.Pairs, func(p *Pair) bool { return p.Has(m) && p.Disagrees() })
}

// IsWrong reports whether the evidence proves a member's keys or leases wrong.
func (c *Case) IsWrong(m *member.Member) bool {
	if c.Blame[m] != nil || !m.Best().IsClean() {
		return true
	}
	// Keys on a lease that the db lacks, while a peer has it, are a broken invariant.
	return slices.ContainsFunc(c.Pairs, func(pair *Pair) bool {
		if !pair.Has(m) || pair.Disagrees() {
			return false
		}
		lacking := pair.Control().Lacking[m]
		return len(lacking) > 0 && slices.ContainsFunc(lacking, func(id int64) bool { return m.DB.History.CountLeased(id) > 0 })
	})
}

// LastLeader returns the ID that a majority of the voters chose in the newest term, or 0.
func (c *Case) LastLeader() uint64 {
	type ballot struct{ term, vote uint64 }
	votes, newest, voters := map[ballot][]uint64{}, uint64(0), 0
	for _, m := range c.Where(func(m *member.Member) bool { return m.ID() != 0 }) {
		state := m.Log.HardState
		if cast := (ballot{state.Term, state.Vote}); !slices.Contains(votes[cast], m.ID()) {
			votes[cast] = append(votes[cast], m.ID())
		}
		if state.Term >= newest {
			newest, voters = state.Term, len(m.Voters())
		}
	}
	for cast, members := range votes {
		if cast.term == newest && cast.vote != 0 && len(members) > voters/2 && len(members)*2 > len(c.Members) {
			return cast.vote
		}
	}
	return 0
}
