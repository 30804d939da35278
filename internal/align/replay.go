package align

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/chain"
	"github.com/etcd-forensics/etcd-forensics/internal/history"
	"github.com/etcd-forensics/etcd-forensics/internal/replay"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Replayed is the state that a log dictates from a seed on.
type Replayed struct {
	History  *history.History
	Side     *replay.Side
	Timeline Timeline
	// Doubted lists the entries whose writes depend on Doubts.
	Doubted []uint64
	Doubts  replay.Doubt
	// Unknown is the entry at which the replay stopped because the model does not know it, or 0.
	Unknown uint64
}

// Goal says how far to replay, and how to settle doubts.
type Goal struct {
	Index    uint64
	Revision int64 // stop on reaching it; 0 for no limit
	Flipped  replay.Doubt
	Member   uint64
	// Follow, if set, is a member's timeline that settles the doubts of the entries that it covers.
	Follow *Timeline
	// OnAuthChange, if set, sees each entry that changed a user or a role.
	OnAuthChange func(*replay.Step)
}

// Replay applies the entries after the seed.
func Replay(ctx context.Context, log *chain.Chain, from *Seed, goal Goal) (*Replayed, error) {
	c := newChecker(ctx, Input{DB: from.Keys.History, State: &bolt.State{}, Member: goal.Member, Chain: log, Seed: from})
	replayed := c.replay(goal, twist{flipped: goal.Flipped})
	return replayed, c.err()
}

// twist is a way in which a member may have departed from the plain replay.
type twist struct {
	flipped   replay.Doubt
	flippedAt []uint64 // entries whose doubt went the other way

	kind  FaultKind // empty for none
	index uint64
	// repeatFrom is the first of the entries, up to index, that were applied again.
	repeatFrom uint64
	// authDrift raises the auth revision after index, and noExpiry refuses revokes without a user
	// from index on. Both skip many entries.
	authDrift uint64
	noExpiry  bool
}

type replayer struct {
	*checker
	*Replayed
	goal  Goal
	twist twist
	draft *history.Draft
}

func (c *checker) replay(goal Goal, t twist) *Replayed {
	r := &replayer{
		checker: c, goal: goal, twist: t, draft: history.NewDraft(c.Seed.Keys),
		Replayed: &Replayed{Side: c.Seed.Side.Clone(), Timeline: startTimeline(c.Seed.Index, c.Seed.Keys.At)},
	}
	stop := cmp.Or(goal.Revision, math.MaxInt64)
	if stop > c.Seed.Keys.At {
		r.Timeline.reserve(min(goal.Index, c.Chain.Last), nil)
	}
	for index := c.Seed.Index + 1; index <= min(goal.Index, c.Chain.Last) && !c.interrupted(index); index++ {
		if r.draft.Revision() >= stop && (t.kind != Regressed || index > t.index) {
			break
		}
		outcome := r.apply(index)
		if r.Unknown != 0 {
			break
		}
		if index == t.index {
			r.applyTwist()
		}
		r.Timeline.add(r.draft.Revision(), outcome)
	}
	r.History = r.draft.Seal()
	return r.Replayed
}

func (r *replayer) apply(index uint64) replay.Outcome {
	step, t := r.step(index), &r.twist
	if step.Kind == wal.Unknown {
		r.Unknown = index
		return replay.NotKnown
	}
	effect := r.model.Predict(step, r.draft.View, r.Side)
	if t.kind == Skipped && index == t.index && t.authDrift == 0 ||
		t.noExpiry && index >= t.index && step.Kind == wal.LeaseRevoke && step.User == "" && len(effect.Writes) > 0 {
		return replay.Skipped
	}
	refused := effect.RefusedWith(t.flipped)
	verdict := replay.Refusal(step, effect)
	if len(effect.Writes) > 0 {
		if known := r.goal.Follow; known != nil && effect.Refusal == replay.NotKnown && effect.Doubts != 0 && known.Outcome(index) != replay.NotKnown {
			refused = known.Outcome(index) != replay.Wrote
		} else if effect.Refusal == replay.NotKnown && effect.Doubts != 0 {
			r.Doubted, r.Doubts = append(r.Doubted, index), r.Doubts|effect.Doubts
			refused = refused != slices.Contains(t.flippedAt, index)
		}
		if verdict = replay.Yes; !refused {
			verdict = replay.No
			r.draft.Append(effect.Writes)
		}
	}
	if r.Side.Apply(step, verdict) && r.goal.OnAuthChange != nil {
		r.goal.OnAuthChange(step)
	}
	return effect.Outcome(refused)
}

func (r *replayer) applyTwist() {
	switch t := r.twist; {
	case t.kind == Repeated:
		for index := t.repeatFrom; index <= t.index; index++ {
			r.apply(index)
		}
	case t.kind == Regressed:
		r.draft.ForgetTrailingDeletes()
	case t.authDrift != 0 && r.Side.Auth != nil:
		r.Side.Auth.Revision += t.authDrift
	}
}
