package recovery

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// bestState is Rebuild, unless a damaged member gives later writes when it is taken alone. Its files may be too
// broken to be tied to the rest of the evidence, which must not then take its place. It also returns the plan
// that the state belongs to.
func bestState(ctx context.Context, in *incident.Incident, plan *Plan, target Target) (*State, *Plan, error) {
	if target == (Target{}) {
		if state, restored, err := onBackup(ctx, in, plan); state != nil || err != nil {
			return state, plan.basedOn(restored), err
		}
	}
	best, failure := Rebuild(ctx, in, plan, target)
	if target != (Target{}) || plan.isChosen || len(in.Members) == 1 || slices.Contains(plan.Good, plan.Base) {
		return best, plan, failure
	}
	bestPlan := plan
	for _, m := range plan.Bad {
		// A wrong member's revisions are not those of the log.
		if in.IsWrong(m) || in.TakesASide(m) || m.DB == nil || len(m.DB.Damage) == 0 && m.DB.Break == 0 {
			continue
		}
		state, err := rebuildAlone(ctx, in, m.Checked)
		if err == nil && (best == nil || state.improvesOn(best)) {
			best, bestPlan, failure = state, plan.basedOn(m), nil
		}
	}
	return best, bestPlan, cmp.Or(ctx.Err(), failure)
}

func rebuildAlone(ctx context.Context, in *incident.Incident, m crosscheck.Checked) (*State, error) {
	alone := *in
	alone.Comparison = crosscheck.Alone([]crosscheck.Checked{m})
	return Rebuild(ctx, &alone, &Plan{Base: alone.Members[0]}, Target{})
}

// basedOn returns the plan with a base that is none of its choices.
func (p *Plan) basedOn(m *incident.Member) *Plan {
	other := *p
	other.Base, other.Kept = m, nil
	return &other
}

func (s *State) improvesOn(other *State) bool {
	ours, theirs := cmp.Or(s.Source.newest, s.Keys.Head), cmp.Or(other.Source.newest, other.Keys.Head)
	// The guesses of a rescue may reach further than the revisions that it has seen.
	if other.Source.Kind == Rescued && s.Index != 0 && other.Index > s.Index {
		return false
	}
	return ours > theirs || ours == theirs && len(s.Shortfalls) == 0 && len(other.Shortfalls) > 0
}
