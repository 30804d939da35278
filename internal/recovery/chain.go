package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/dbfile"
)

// bestWithChains takes the better of what the deltas of a chain give, and what the evidence gives without them.
// Deltas have no raft index, so no log can go on from them.
func bestWithChains(ctx context.Context, in *incident.Incident, plan *Plan, target Target) (*State, *Plan, error) {
	chains := plan.keptChains(in)
	best, bestPlan, failure := bestWithoutDeltas(ctx, in, plan, target)
	for _, m := range chains {
		state, err := chainState(ctx, m, target)
		isBetter := best == nil || err == nil && state.improvesOn(best)
		if err == nil && isBetter {
			bestPlan = new(*plan)
			best, failure, bestPlan.Base = state, nil, m
		} else if best == nil && m == plan.Base {
			failure = err
		}
	}
	return best, bestPlan, cmp.Or(ctx.Err(), failure)
}

// keptChains returns the chains with deltas that nothing sets against the kept history.
func (p *Plan) keptChains(in *incident.Incident) []*incident.Member {
	return in.Where(func(m *incident.Member) bool {
		if !m.HasDeltas() || m == p.Base || p.isChosen {
			return m.HasDeltas() && m == p.Base
		}
		pair := in.Pair(m, p.Base)
		isAbandoned := pair.MaySpanRestore() && p.Base.Chain == nil
		return !in.IsWrong(m) && !isAbandoned && (!pair.Disagrees() || in.IsWrong(p.Base))
	})
}

func bestWithoutDeltas(ctx context.Context, in *incident.Incident, plan *Plan, target Target) (*State, *Plan, error) {
	var checked []crosscheck.Checked
	for _, m := range in.Members {
		checked = append(checked, crosscheck.Checked{Member: m.WithoutDeltas(), Own: m.Own})
	}
	bare := *in
	var err error
	if bare.Comparison, err = crosscheck.Compare(ctx, checked, crosscheck.Options{}); err != nil {
		return nil, nil, err
	}
	same := func(members []*incident.Member) []*incident.Member {
		return bare.Where(func(m *incident.Member) bool { return slices.Contains(crosscheck.Names(members), m.Name) })
	}
	var keep *incident.Member
	if plan.isChosen {
		keep = same([]*incident.Member{plan.Base})[0]
	}
	barePlan, err := NewPlan(ctx, &bare, same(plan.Bad), keep)
	if err != nil || barePlan.Base == nil {
		return nil, nil, cmp.Or(err, fmt.Errorf("no delta of %s leads there", plan.Base.Name))
	}
	state, _, err := bestState(ctx, &bare, barePlan, target)
	return state, plan, err
}

// chainState is a chain at its head or at a revision.
func chainState(ctx context.Context, m *incident.Member, target Target) (*State, error) {
	full, keys := m.Chain.Full, m.DB.History
	revision := cmp.Or(target.Revision, keys.Head)
	if target.Index != 0 {
		return nil, fmt.Errorf("the deltas of %s have no raft index; choose the point with its revision", m.Name)
	} else if err := m.RequireRevision(revision); err != nil {
		return nil, err
	}
	// A day of history can be more than the quota allows, so none is kept.
	keys = keyspace.Fork(keys, keys.Search(revision+1)).Finish(keyspace.Bounds{Compacted: revision})
	s := &State{Source: &Source{Kind: Deltas, Member: m, Start: &logcheck.Checkpoint{}}}
	s.Source.Start.Keys = keyspace.AtRevision{History: full.History, Revision: full.History.Head}
	s.Keys, s.Compacted, s.Release, s.Auth = keys, revision, m.Release(), model.NewAuth(full.State.Auth)
	s.guessTTLs(m.Chain)
	s.noteChainFaults(m, target)
	var err error
	s.Credentials, err = dbfile.CredentialsOf(ctx, full.Store)
	return s, err
}

// guessTTLs gives a lease that only deltas name the longest TTL that the full snapshot has for keys like its own.
func (s *State) guessTTLs(chain *member.Chain) {
	stored, byPrefix, guessed := map[int64]int64{}, map[string]int64{}, map[int64]int64{}
	for _, lease := range chain.Full.State.Leases {
		stored[lease.ID] = lease.TTL
	}
	prefixOf := func(record *keyspace.Record) string { return string(kube.Prefix(s.Keys.Table.Key(record.Key))) }
	for record := range chain.Full.History.Live(chain.Full.History.Head) {
		if record.Lease != 0 {
			byPrefix[prefixOf(record)] = max(byPrefix[prefixOf(record)], stored[record.Lease])
		}
	}
	for record := range s.Keys.Live(s.Keys.Head) {
		if record.Lease != 0 && stored[record.Lease] == 0 {
			guessed[record.Lease] = max(guessed[record.Lease], byPrefix[prefixOf(record)])
		}
	}
	for _, lease := range chain.LeasesAt(s.Keys, s.Keys.Head) {
		s.Leases = append(s.Leases, bolt.Lease{ID: lease.ID, TTL: cmp.Or(lease.TTL, guessed[lease.ID], FallbackTTL)})
	}
	s.UnrecordedLeases = len(guessed)
}

func (s *State) noteChainFaults(m *incident.Member, target Target) {
	all, last := m.DB.History, cmp.Or(target.Revision, bolt.Unbounded)
	for kind, applies := range []bool{
		UnreadableRevisions: all.LostIn(1, last), UnreadableBuckets: len(m.DB.State.Unreadable) > 0,
		BadChecksum: m.DB.BadChecksum, KnownWrong: m.DB.Break != 0,
	} {
		if applies {
			s.Shortfalls = append(s.Shortfalls, Shortfall{Kind: ShortfallKind(kind)})
		}
	}
	for record := range s.Keys.Live(s.Keys.Head) {
		if m.DB.BadChecksum || m.DB.Break != 0 || all.LostIn(record.Revision, last) {
			s.Doubtful = append(s.Doubtful, record.Key)
		}
	}
	s.Keys.Table.Sort(s.Doubtful)
}
