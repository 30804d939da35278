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
		alone := *in
		alone.Comparison = crosscheck.Alone([]crosscheck.Checked{m.Checked})
		state, err := Rebuild(ctx, &alone, &Plan{Base: alone.Members[0]}, target)
		if err == nil && (best == nil || state.improvesOn(best)) {
			bestPlan = new(*plan)
			best, failure, bestPlan.Base, bestPlan.Kept = state, nil, m, nil
		}
	}
	return best, bestPlan, cmp.Or(ctx.Err(), failure)
}

func (s *State) improvesOn(other *State) bool {
	ours, theirs := cmp.Or(s.Source.newest, s.Keys.Head), cmp.Or(other.Source.newest, other.Keys.Head)
	// The guesses of a rescue may reach further than the revisions that it has seen.
	if other.Source.Kind == Rescued && s.Index != 0 && other.Index > s.Index {
		return false
	}
	return ours > theirs || ours == theirs && len(s.Shortfalls) == 0 && len(other.Shortfalls) > 0
}
