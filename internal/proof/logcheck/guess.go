package logcheck

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
)

// guess is an entry that may have been refused, and was credited with the revision that it yields.
// That is right unless a later entry makes the very same write, as when a client retries.
type guess struct {
	index    uint64
	revision int64
}

// walk checks the entries after from.Index. A fault that could stem from a guess takes that back.
func (c *checker) walk(from *Checkpoint, lastAuthChange uint64) *Result {
	var best *Result
	var takenBack []uint64
	for len(takenBack) <= c.limits.rewalks {
		w := c.walkOnce(from, lastAuthChange, takenBack)
		if best == nil || w.result.FaultCount == 0 || w.result.First().At.Revision > best.First().At.Revision {
			best = w.result
		}
		if w.doubted == 0 {
			return best
		}
		takenBack = append(takenBack, w.doubted)
	}
	return unchecked(Gap{Kind: IdenticalRefusals})
}

// doubtfulGuess returns the latest guess whose revision a later entry may have made, or 0.
func (w *walker) doubtfulGuess() uint64 {
	for _, g := range slices.Backward(w.guesses[max(0, len(w.guesses)-w.c.limits.guesses):]) {
		if w.hasLaterWriter(g) {
			return g.index
		}
	}
	return 0
}

// hasLaterWriter takes a guess as refused, and looks for an entry that yields its revision before
// one that must write does not.
func (w *walker) hasLaterWriter(g guess) bool {
	c, control := w.c, w.at.control.ControlState
	for later := g.index + 1; later <= min(w.at.index+c.limits.nearAfter, c.end) && !c.interrupted(later); later++ {
		if !c.canWrite(later) {
			continue
		}
		effect := c.predict(later, g.revision-1, control)
		if c.isNextRevision(later, effect) {
			return true
		}
		// control is that of the fault, so for an earlier entry the walk knows better.
		mayBeRefused := effect.MayRefuse()
		if later <= w.at.index {
			_, isGuess := slices.BinarySearchFunc(w.guesses, later, func(g guess, index uint64) int { return cmp.Compare(g.index, index) })
			mayBeRefused = isGuess || w.result.Alignment.outcomeOf(later) != model.Wrote
		}
		if len(effect.Writes) > 0 && !mayBeRefused {
			break
		}
	}
	return false
}
