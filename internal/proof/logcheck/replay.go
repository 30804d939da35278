package logcheck

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Goal says how far to replay, and what to assume where etcd releases differ.
type Goal struct {
	Index    uint64
	Revision int64 // stop on reaching it; 0 for no limit
	// OlderBehaviour are the variants that go the other way than on the newest patch release.
	OlderBehaviour model.Variant
	// Member is the ID of the member that applies the entries, or 0.
	Member uint64
	// Follow, if set, is what a member did. It settles the variants of the entries that it covers.
	Follow *Alignment
	// FollowsFaults makes the replay leave out every write that the member of Follow did.
	FollowsFaults bool
	// OnAuthChange, if set, sees each entry that changed a user or a role.
	OnAuthChange func(*raftlog.Step)
}

// Replayed is the state that a log dictates.
type Replayed struct {
	History   *keyspace.History
	Control   *model.ControlState
	Alignment Alignment
	// Variants are those that decided whether some entry wrote.
	Variants model.Variant
	// Unknown is the entry at which the replay stopped because the model does not know it, or 0.
	Unknown uint64

	// open lists the entries that Variants decided.
	open []uint64
}

// Replay applies the entries after a checkpoint.
func Replay(ctx context.Context, log *raftlog.Contiguous, from *Checkpoint, goal Goal) (*Replayed, error) {
	db := &member.Backend{History: from.Keys.History, State: &bolt.State{}}
	c := newChecker(ctx, db, goal.Member, Options{Log: log, Start: from}, &defaultLimits)
	replayed := c.replay(goal, reading{older: goal.OlderBehaviour})
	return replayed, c.err()
}

// reading is one way in which a member may have applied the log.
type reading struct {
	older     model.Variant
	reversed  []uint64   // entries whose variant went the other way than older says
	supposing hypothesis // nil for no fault
}

// replayer applies entries to keys of its own.
type replayer struct {
	c    *checker
	goal Goal
	reading
	index   uint64 // the last entry applied
	keys    *keyspace.Overlay
	control control
	// onOpen and onWrites, if set, see each entry that a variant decides and each new revision.
	onOpen   func(uint64, model.Variant)
	onWrites func([]keyspace.Record)
}

func (c *checker) replayerFrom(start *Checkpoint, goal Goal, how reading) *replayer {
	return &replayer{
		c: c, goal: goal, reading: how, index: start.Index,
		keys: keyspace.NewOverlay(start.Keys), control: control{ControlState: start.Control.Clone()},
	}
}

func (c *checker) replay(goal Goal, how reading) *Replayed {
	r := c.replayerFrom(c.start, goal, how)
	result := &Replayed{Alignment: alignmentFrom(r.index, r.keys.Revision())}
	r.onOpen = func(index uint64, variants model.Variant) {
		result.open, result.Variants = append(result.open, index), result.Variants|variants
	}
	if !r.isDone() {
		result.Alignment.reserve(min(goal.Index, c.log.Last) - r.index)
	}
	for !r.isDone() {
		outcome := r.next()
		if outcome == model.NotKnown {
			result.Unknown = r.index
			break
		}
		result.Alignment.add(r.keys.Revision(), outcome)
	}
	result.History, result.Control = r.keys.History(), r.control.ControlState
	return result
}

func (r *replayer) isDone() bool {
	if r.index >= min(r.goal.Index, r.c.log.Last) || r.c.interrupted(r.index) {
		return true
	}
	// A revision that is about to be given out again is not the goal.
	_, goesBack := r.supposing.(regression)
	if goesBack && r.index < r.supposing.entries().Last {
		return false
	}
	return r.goal.Revision != 0 && r.keys.Revision() >= r.goal.Revision
}

// next applies one more entry. It returns NotKnown if the model does not know it.
func (r *replayer) next() model.Outcome {
	r.index++
	if r.goal.FollowsFaults && r.c.canWrite(r.index) {
		if outcome := r.goal.Follow.Outcome(r.index); outcome == model.Skipped || outcome.IsRefusal() {
			return outcome
		}
	}
	if r.supposing != nil && r.supposing.entries().Holds(r.index) {
		return r.supposing.apply(r, r.index)
	}
	return r.apply(r.index)
}

// apply does with an entry what a sound member does.
func (r *replayer) apply(index uint64) model.Outcome {
	step := r.c.step(index)
	if step.Kind == wal.Unknown {
		return model.NotKnown
	}
	effect := r.c.model.Predict(step, r.keys.View(), r.control.ControlState)
	isRefused, refusal := effect.RefusedWith(r.older), model.Refusal(step, effect)
	if len(effect.Writes) > 0 {
		isRefused, refusal = r.refuses(index, effect), model.Yes
		if !isRefused {
			// A write that was only guessed says nothing of the auth revision.
			if refusal = model.No; effect.Variants&model.UnknownState != 0 && step.Kind != wal.LeaseRevoke {
				refusal = model.Maybe
			}
			r.keys.Append(effect.Writes)
			if r.onWrites != nil {
				r.onWrites(effect.Writes)
			}
		}
	}
	if r.control.apply(step, refusal) && r.goal.OnAuthChange != nil {
		r.goal.OnAuthChange(step)
	}
	return effect.Outcome(isRefused)
}

// refuses settles whether an entry that has something to write is refused.
func (r *replayer) refuses(index uint64, effect *model.Effect) bool {
	if effect.Refusal != model.NotKnown || effect.Variants == 0 {
		return effect.MayRefuse()
	}
	if known := r.goal.Follow; known != nil && known.Outcome(index) != model.NotKnown {
		return known.Outcome(index) != model.Wrote
	}
	if r.onOpen != nil {
		r.onOpen(index, effect.Variants)
	}
	return effect.RefusedWith(r.older) != slices.Contains(r.reversed, index)
}

// wouldWrite reports whether the entry has something to write, and is not sure to be refused.
func (r *replayer) wouldWrite(index uint64) bool {
	if !r.c.canWrite(index) {
		return false
	}
	effect := r.c.model.Predict(r.c.step(index), r.keys.View(), r.control.ControlState)
	return len(effect.Writes) > 0 && effect.Refusal == model.NotKnown
}
