package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// Choice is one history that could be kept.
type Choice struct {
	// Members hold it, the fittest first. There are none if only the log does.
	Members []*incident.Member
	IsWrong bool
	Lineage incident.Lineage
	// Losses are what the other choices hold and this one lacks.
	Losses []Loss
	// Locks are keys, or prefixes of lock keys, that had different holders on two sides at once.
	Locks [][]byte

	holder *incident.Member // along whose log the Lineage counts
}

// Plan is the choices, best first.
type Plan struct {
	Choices []*Choice
	// Kept is nil if the evidence cannot choose, or holds no db at all.
	Kept *Choice
	// Base is the member from whose files a snapshot is made; nil if a choice is needed.
	Base *incident.Member
	// Good and Bad are the members that can stay, and those that must be rebuilt.
	Good, Bad []*incident.Member
	// Live are those of Good whose copies look taken while they ran, and so vouch for nothing.
	Live []*incident.Member
	// Stuck are those of Good on which some release will not start until something is mended.
	Stuck []*incident.Member
	// Removed are those of Bad that the cluster has dropped.
	Removed []*incident.Member

	newest   *incident.Member // has the kept side's latest membership and alarms
	isChosen bool             // the user named the Base
}

// NewPlan weighs members that were analysed together. suspects are wrong or damaged; keep is the
// user's choice, or nil.
func NewPlan(
	ctx context.Context, in *incident.Incident, suspects []*incident.Member, keep *incident.Member,
) (*Plan, error) {
	for _, pair := range in.Pairs {
		if pair.Relation == crosscheck.Unrelated {
			return nil, fmt.Errorf("%s and %s are members of different clusters; give the members of one",
				pair.A.Name, pair.B.Name)
		}
		if pair.Kinship.Basis == crosscheck.KinUnshown {
			return nil, fmt.Errorf("%s and %s are members of different clusters, and nothing shows that they share "+
				"a history; give the members of one", pair.A.Name, pair.B.Name)
		}
	}
	p := &Plan{Choices: choicesOf(in, suspects)}
	if err := cmp.Or(p.continueByLog(ctx, in), p.choose(ctx, in, keep)); err != nil {
		return nil, err
	}
	p.weighLosses(in)
	p.sortServers(in, suspects)
	return p, nil
}

// isServer tells a member's data dir from a backup or a lone WAL.
func isServer(m *incident.Member) bool {
	expectsDB := m.DB != nil || m.LacksDB
	return m.IsDataDir || m.Log != nil && expectsDB
}

// choicesOf makes a choice of each group that agrees. Those that are proved wrong come last.
func choicesOf(in *incident.Incident, suspects []*incident.Member) []*Choice {
	var choices []*Choice
	for _, group := range in.Groups {
		group = slices.Clone(group)
		// A readable db comes first, then sound files, then progress.
		slices.SortStableFunc(group, func(a, b *incident.Member) int {
			return cmp.Or(
				trueFirst(isWhole(a), isWhole(b)),
				trueFirst(!slices.Contains(suspects, a), !slices.Contains(suspects, b)),
				cmp.Compare(b.DB.History.Head, a.DB.History.Head),
				trueFirst(a.OwnLog() != nil, b.OwnLog() != nil),
			)
		})
		furthest := slices.MaxFunc(group, func(a, b *incident.Member) int {
			return cmp.Compare(a.DB.History.Head, b.DB.History.Head)
		})
		choices = append(choices, &Choice{
			Members: group, IsWrong: in.IsWrong(group[0]), Lineage: incident.LineageOf(furthest), holder: furthest,
		})
	}
	slices.SortStableFunc(choices, func(a, b *Choice) int { return trueFirst(!a.IsWrong, !b.IsWrong) })
	return choices
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// isWhole reports whether all of a db can be read and believed.
func isWhole(m *incident.Member) bool {
	isReadable := m.HasKeys() && len(m.DB.History.Lost) == 0 && len(m.DB.State.Unreadable) == 0
	return isReadable && !m.DB.BadChecksum && m.DB.Break == 0
}

// continueByLog handles a sound choice that stops before the divergence, such as an older backup. To
// keep it is to roll it forward, so it stands for all that the log dictates. So does one that is
// compacted so far past the divergence that only a replay shows what it holds of the writes since.
func (p *Plan) continueByLog(ctx context.Context, in *incident.Incident) error {
	if len(p.Choices) < 2 || p.Choices[0].IsWrong || !p.Choices[1].IsWrong {
		return nil
	}
	sound, wrong := p.Choices[0], p.Choices[1].Members[0]
	isOnOneLog := in.Pair(sound.Members[0], wrong).Relation == crosscheck.SameLog
	showsItsSide := slices.ContainsFunc(sound.Members, in.TakesASide) && !sound.Lineage.MissesFaultOf(wrong)
	if !isOnOneLog || showsItsSide {
		return nil
	}
	expected, _, err := in.Expected(ctx, wrong)
	if expected != nil {
		sound.Lineage, sound.holder = *expected, wrong
	}
	return err
}

func (p *Plan) choose(ctx context.Context, in *incident.Incident, keep *incident.Member) error {
	isForked := slices.ContainsFunc(in.Pairs, func(pair *crosscheck.Pair) bool {
		return pair.Relation == crosscheck.Forked
	})
	switch {
	case keep != nil:
		p.Base, p.Kept, p.isChosen = keep, p.choiceOf(in, keep), true
	case len(p.Choices) > 0 && !p.Choices[0].IsWrong:
		if len(p.Choices) == 1 || p.Choices[1].IsWrong {
			p.Kept, p.Base = p.Choices[0], p.Choices[0].Members[0]
		}
		return p.passOverStaleBase(ctx, in)
	case isForked:
	case len(p.Choices) > 0:
		// Every db is wrong, so what counts is the log.
		return p.keepLogOf(ctx, in, p.Choices[0].Members[0])
	default:
		p.Base = slices.MaxFunc(in.Members, func(a, b *incident.Member) int {
			return cmp.Compare(committedTo(a), committedTo(b))
		})
	}
	return nil
}

// keepLogOf keeps what the log of a wrong member dictates.
func (p *Plan) keepLogOf(ctx context.Context, in *incident.Incident, m *incident.Member) error {
	p.Base, p.Kept = m, nil
	expected, _, err := in.Expected(ctx, m)
	if expected != nil {
		p.Kept = &Choice{Lineage: *expected, holder: m}
		p.Choices = slices.Insert(p.Choices, 0, p.Kept)
	}
	return err
}

// keeping returns the plan whose kept choice is the one that a source holds. What the log dictates can be counted
// where no state of it can be written, and the wrong db then takes its place.
func (p *Plan) keeping(in *incident.Incident, source *Source) *Plan {
	owner := cmp.Or(source.Owner, source.Member)
	hasMembers := p.Kept != nil && len(p.Kept.Members) > 0
	if hasMembers || source.Kind != Remains && source.Kind != Rescued || owner != p.Base || !in.IsWrong(owner) {
		return p
	}
	other := *p
	other.Kept = p.choiceOf(in, owner)
	return &other
}

// choiceOf returns the choice that holds m. For a member without a db, that is the first sound one on its log.
func (p *Plan) choiceOf(in *incident.Incident, m *incident.Member) *Choice {
	for _, choice := range p.Choices {
		if slices.Contains(choice.Members, m) {
			return choice
		}
		if !m.HasKeys() && !choice.IsWrong && in.Pair(m, choice.Members[0]).Relation == crosscheck.SameLog {
			return choice
		}
	}
	return nil
}

func committedTo(m *incident.Member) uint64 {
	if m.Log == nil {
		return 0
	}
	return m.Log.CommittedTo
}
