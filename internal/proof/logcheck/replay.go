package logcheck

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Replayed is the state that a log dictates from a seed on.
type Replayed struct {
	History   *keyspace.History
	Control   *model.ControlState
	Alignment Alignment
	// Doubted lists the entries whose writes depend on Doubts.
	Doubted  []uint64
	Variants model.Variant
	// Unknown is the entry at which the replay stopped because the model does not know it, or 0.
	Unknown uint64
}

// Goal says how far to replay, and how to settle doubts.
type Goal struct {
	Index          uint64
	Revision       int64 // stop on reaching it; 0 for no limit
	OlderBehaviour model.Variant
	Member         uint64
	// Follow, if set, is a member's timeline that settles the doubts of the entries that it covers.
	Follow *Alignment
	// OnAuthChange, if set, sees each entry that changed a user or a role.
	OnAuthChange func(*raftlog.Step)
}

// Replay applies the entries after the seed.
func Replay(ctx context.Context, log *raftlog.Contiguous, from *Checkpoint, goal Goal) (*Replayed, error) {
	c := newChecker(ctx, Input{DB: from.Keys.History, State: &bolt.State{}, Member: goal.Member, Log: log, Start: from})
	replayed := c.replay(goal, twist{flipped: goal.OlderBehaviour})
	return replayed, c.err()
}

// twist is a way in which a member may have departed from the plain replay.
type twist struct {
	flipped   model.Variant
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
	draft *keyspace.Overlay
}

func (c *checker) replay(goal Goal, t twist) *Replayed {
	r := &replayer{
		checker: c, goal: goal, twist: t, draft: keyspace.NewOverlay(c.Start.Keys),
		Replayed: &Replayed{Control: c.Start.Control.Clone(), Alignment: startTimeline(c.Start.Index, c.Start.Keys.Revision)},
	}
	stop := cmp.Or(goal.Revision, math.MaxInt64)
	if stop > c.Start.Keys.Revision {
		r.Alignment.reserve(min(goal.Index, c.Log.Last), nil)
	}
	for index := c.Start.Index + 1; index <= min(goal.Index, c.Log.Last) && !c.interrupted(index); index++ {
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
		r.Alignment.add(r.draft.Revision(), outcome)
	}
	r.History = r.draft.Seal()
	return r.Replayed
}

func (r *replayer) apply(index uint64) model.Outcome {
	step, t := r.step(index), &r.twist
	if step.Kind == wal.Unknown {
		r.Unknown = index
		return model.NotKnown
	}
	effect := r.model.Predict(step, r.draft.View, r.Control)
	if t.kind == Skipped && index == t.index && t.authDrift == 0 ||
		t.noExpiry && index >= t.index && step.Kind == wal.LeaseRevoke && step.User == "" && len(effect.Writes) > 0 {
		return model.Skipped
	}
	refused := effect.RefusedWith(t.flipped)
	verdict := model.Refusal(step, effect)
	if len(effect.Writes) > 0 {
		if known := r.goal.Follow; known != nil && effect.Refusal == model.NotKnown && effect.Variants != 0 && known.Outcome(index) != model.NotKnown {
			refused = known.Outcome(index) != model.Wrote
		} else if effect.Refusal == model.NotKnown && effect.Variants != 0 {
			r.Doubted, r.Variants = append(r.Doubted, index), r.Variants|effect.Variants
			refused = refused != slices.Contains(t.flippedAt, index)
		}
		if verdict = model.Yes; !refused {
			verdict = model.No
			r.draft.Append(effect.Writes)
		}
	}
	if r.Control.Apply(step, verdict) && r.goal.OnAuthChange != nil {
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
	case t.authDrift != 0 && r.Control.Auth != nil:
		r.Control.Auth.Revision += t.authDrift
	}
}
