// Package recovery weighs the survivors of an incident and writes a snapshot to restore from.
//
// Members are ranked by what the logs prove, never by majority, leadership or revision. A snapshot
// is exact, or else the ways in which it is not are listed and the caller has to accept them.
package recovery

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/order"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// Choice is one history that could be kept.
type Choice struct {
	// Members hold it. There are none if only the log does.
	Members []*member.Member
	IsWrong bool
	Lineage crosscheck.Lineage
	// Losses are what the other choices hold and this one lacks.
	Losses []Loss
	// Locks are keys, or prefixes of lock keys, that had different holders on two sides at once.
	Locks [][]byte
}

// Loss is the writes of one other choice that are lost.
type Loss struct {
	crosscheck.Loss
	From *Choice
}

// Plan is the choices, best first.
type Plan struct {
	Choices []*Choice
	// Kept is nil if the evidence cannot choose, or holds no db at all.
	Kept *Choice
	// Base is the member from whose files a snapshot is made; nil if a choice is needed.
	Base *member.Member
	// Good and Bad are the members that can stay, and those that must be rebuilt.
	Good, Bad []*member.Member
}

// NewPlan weighs a compared case. suspects are wrong or damaged; keep is the user's choice, or "".
func NewPlan(ctx context.Context, c *crosscheck.Case, suspects []string, keep string) (*Plan, error) {
	if at := slices.IndexFunc(c.Pairs, func(pair *crosscheck.Pair) bool { return pair.Unrelated }); at >= 0 {
		return nil, fmt.Errorf("%s and %s are members of different clusters; give the members of one", c.Pairs[at].A.Name, c.Pairs[at].B.Name)
	}
	// Logs can conflict while one side's revisions are still a prefix of the other's.
	p, split := &Plan{}, cmp.Or(c.First, &crosscheck.Split{Revision: 2, Exact: true})
	for _, group := range c.Groups {
		group = slices.Clone(group)
		slices.SortStableFunc(group, func(a, b *member.Member) int { return byFitness(a, b, suspects) })
		furthest := slices.MaxFunc(group, func(a, b *member.Member) int { return cmp.Compare(a.DB.History.Head, b.DB.History.Head) })
		p.Choices = append(p.Choices, &Choice{Members: group, IsWrong: c.IsWrong(group[0]), Lineage: crosscheck.LineageOf(furthest)})
	}
	slices.SortStableFunc(p.Choices, func(a, b *Choice) int { return order.FalseFirst(a.IsWrong, b.IsWrong) })
	if err := p.choose(ctx, c, keep); err != nil {
		return nil, err
	}
	for _, choice := range p.Choices {
		for _, other := range p.Choices {
			if other != choice {
				choice.Losses = append(choice.Losses, Loss{crosscheck.Lost(choice.Lineage, other.Lineage, *split), other})
			}
		}
	}
	for _, choice := range p.Choices {
		for _, loss := range choice.Losses {
			locks := contestedLocks(choice.Lineage, loss)
			choice.Locks, loss.From.Locks = append(choice.Locks, locks...), append(loss.From.Locks, locks...)
		}
	}
	for _, choice := range p.Choices {
		slices.SortFunc(choice.Locks, bytes.Compare)
		choice.Locks = slices.CompactFunc(choice.Locks, bytes.Equal)
	}
	for _, m := range c.Where(func(m *member.Member) bool { return m.Log != nil && (m.DB != nil || m.LacksDB) || m.IsDataDir }) {
		broken := slices.Contains(suspects, m.Name) && (!c.IsWrong(m) || len(m.DB.Damage) > 0 || m.HasLogDamage())
		if p.Kept != nil && slices.Contains(p.Kept.Members, m) && !broken {
			p.Good = append(p.Good, m)
		} else {
			p.Bad = append(p.Bad, m)
		}
	}
	return p, nil
}

// byFitness orders members that agree: a readable db first, then sound files, then progress.
func byFitness(a, b *member.Member, suspects []string) int {
	return cmp.Or(
		order.FalseFirst(!isWhole(a), !isWhole(b)),
		order.FalseFirst(slices.Contains(suspects, a.Name), slices.Contains(suspects, b.Name)),
		cmp.Compare(b.DB.History.Head, a.DB.History.Head),
		order.FalseFirst(a.OwnLog() == nil, b.OwnLog() == nil),
	)
}

// isWhole reports whether all of a db can be read and believed.
func isWhole(m *member.Member) bool {
	return m.HasKeys() && len(m.DB.History.Lost) == 0 && len(m.DB.State.Unreadable) == 0 && !m.DB.BadChecksum && m.DB.Break == 0
}

func (p *Plan) choose(ctx context.Context, c *crosscheck.Case, keep string) error {
	if keep != "" {
		named := c.Where(func(m *member.Member) bool { return m.Name == keep })
		if len(named) == 0 {
			return fmt.Errorf("--keep %s names no member; the members are %s", keep, prose.And(crosscheck.Names(c.Members)))
		}
		p.Base = named[0]
		for _, choice := range p.Choices {
			if pair := c.Pair(p.Base, choice.Members[0]); slices.Contains(choice.Members, p.Base) || p.Kept == nil && !p.Base.HasKeys() && pair.OneLog && !choice.IsWrong {
				p.Kept = choice
			}
		}
		return nil
	}
	forked := slices.ContainsFunc(c.Pairs, func(pair *crosscheck.Pair) bool { return pair.Logs.Conflicts > 0 })
	switch {
	case len(p.Choices) > 0 && !p.Choices[0].IsWrong:
		if len(p.Choices) == 1 || p.Choices[1].IsWrong {
			p.Kept, p.Base = p.Choices[0], p.Choices[0].Members[0]
		}
	case forked:
	case len(p.Choices) > 0:
		// Every db is wrong, so what counts is the log.
		p.Base = p.Choices[0].Members[0]
		dictated, _, err := c.Expected(ctx, p.Base)
		if dictated != nil {
			p.Kept = &Choice{Lineage: *dictated}
			p.Choices = slices.Insert(p.Choices, 0, p.Kept)
		}
		return err
	default:
		p.Base = slices.MaxFunc(c.Members, func(a, b *member.Member) int { return cmp.Compare(trusted(a), trusted(b)) })
	}
	return nil
}

func trusted(m *member.Member) uint64 {
	if m.Log == nil {
		return 0
	}
	return m.Log.CommittedTo
}

// BothSidesWrote reports whether members stand against members, and every choice loses some write.
func (p *Plan) BothSidesWrote() bool {
	return len(p.Choices) > 1 && len(p.Choices[0].Members) > 0 && !slices.ContainsFunc(p.Choices, func(choice *Choice) bool {
		return !slices.ContainsFunc(choice.Losses, func(loss Loss) bool { return len(loss.Writes) > 0 })
	})
}

// contestedLocks finds lost writes that took a lock which someone else held on the kept side.
func contestedLocks(kept crosscheck.Lineage, loss Loss) [][]byte {
	var locks [][]byte
	other, table := loss.From.Lineage.History, kept.History.Table
	ours, theirs := keyspace.NewView(keyspace.AtRevision{History: kept.History}), keyspace.NewView(keyspace.AtRevision{History: other})
	for _, write := range loss.Writes {
		at := max(cmp.Or(kept.Alignment.Revision(write.Index), kept.History.Head), kept.History.Compacted)
		for record := range other.Between(write.Revision, write.Revision) {
			key, rival := table.Key(record.Key), kept.History.Get(record.Key, at)
			prefix, isCandidate := bytes.CutSuffix(key, []byte("/"+prose.ID(record.Lease)))
			switch {
			case record.Tombstone:
			case record.Lease != 0 && isCandidate:
				if holdsOther(ours.MoveTo(at), theirs.MoveTo(write.Revision), request.Prefix(key[:len(prefix)+1])) {
					locks = append(locks, key[:len(prefix)+1])
				}
			case record.Lease != 0 && record.Version == 1 && rival != nil && rival.Lease != 0 && rival.Lease != record.Lease,
				rival != nil && strings.HasPrefix(kube.Resource(key), "leases") && holderOf(table, record) != holderOf(table, rival):
				locks = append(locks, key)
			}
		}
	}
	return locks
}

// holdsOther reports whether two key spaces have different oldest keys in a span.
func holdsOther(a, b *keyspace.View, span request.Span) bool {
	var oldest [2]*keyspace.Record
	for side, view := range []*keyspace.View{a, b} {
		for _, key := range view.InSpan(nil, span) {
			if record := view.Get(key); oldest[side] == nil || record.Create < oldest[side].Create {
				oldest[side] = record
			}
		}
	}
	return oldest[0] != nil && oldest[1] != nil && oldest[0].Key != oldest[1].Key
}

func holderOf(table *keyspace.KeyTable, record *keyspace.Record) string {
	value, _ := table.Value(record)
	if object := kube.Decode(table.Key(record.Key), value); object != nil {
		return object.LeaseHolder()
	}
	return ""
}
