package align

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/history"
	"github.com/etcd-forensics/etcd-forensics/internal/replay"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// walker moves through the log and the db together. The state before each entry is the db's own,
// so one fault does not make every later entry look wrong.
type walker struct {
	*checker
	*Result
	side     *replay.Side
	revision int64
	// authKnownAfter is the last auth change of a log without a start; from there the db's auth
	// holds. It is 0 in a walk from a seed, whose auth is known throughout.
	authKnownAfter uint64

	// guesses are entries that were credited with a revision although they may have been refused.
	guesses []guess
	banned  []uint64 // entries not to credit
	retry   uint64   // a guess that the first fault calls into question
	unknown uint64   // the first entry that the model does not know

	nextWriter  uint64 // an entry ahead that is known to write the next revision
	farMisses   int
	unexplained int64
	gaveUp      bool
}

type guess struct {
	index    uint64
	revision int64
}

// walk checks the entries after from.Index. Crediting a doubtful entry is right unless a later
// entry writes the very same records, so a fault that could stem from such a guess undoes it.
func (c *checker) walk(from *Seed, authKnownAfter uint64) *Result {
	const mostRetries = 32
	var best *Result
	var banned []uint64
	for {
		w := &walker{
			checker: c, Result: &Result{Timeline: startTimeline(from.Index, from.Keys.At), Origin: from, Seeded: c.Seed != nil && authKnownAfter == 0},
			side: from.Side.Clone(), revision: from.Keys.At, authKnownAfter: authKnownAfter, banned: banned,
		}
		w.run()
		if best == nil || w.FaultCount == 0 || w.First().Revision > best.First().Revision {
			best = w.Result
		}
		if w.retry == 0 {
			return best
		}
		if banned = append(banned, w.retry); len(banned) > mostRetries {
			return &Result{Limits: []string{"too many identical writes may have been refused to tell which were applied"}}
		}
	}
}

func (w *walker) run() {
	index := w.Timeline.Start + 1
	w.Timeline.reserve(w.end, w.Seed)
	scout := w.sendScout(w.Timeline.Start)
	for ; index <= w.end && !w.gaveUp && !w.interrupted(index); index++ {
		if scout != nil && index >= scout.reached.Load() {
			scout.recall(w.Ledger)
			scout = nil
		}
		if w.revision >= w.top && w.top < w.DB.Head || !w.advance(index) {
			break
		}
		if index == w.authKnownAfter {
			w.side.Auth = replay.NewAuth(w.State.Auth)
		}
	}
	if scout != nil {
		scout.recall(w.Ledger)
	}
	if w.unknown != 0 {
		w.Limits = append(w.Limits, unknownRequest(w.unknown))
	}
	if index > w.end {
		if w.anchored && w.revision < w.DB.Head && w.unknown == 0 {
			w.repairEnd()
		}
		if w.unknown == 0 {
			w.checkSide(w.Result, w.side)
		}
	}
	if w.Sound == nil {
		w.markSound(w.Timeline.End())
	}
	// Shared content by chance is rare, and a skipped entry leaves no revision unexplained.
	w.Unrelated = w.unexplained >= 3 && w.Matched*4 < w.unexplained
}

func unknownRequest(index uint64) string {
	return fmt.Sprintf("entry %d is a request that this release of the tool does not know", index)
}

// advance handles one entry. It returns false if the walk cannot go on.
func (w *walker) advance(index uint64) bool {
	if w.followLedger(index) {
		return true
	}
	step := w.step(index)
	if step.Kind == wal.Unknown {
		if w.unknown == 0 {
			w.unknown = index
		}
		w.Timeline.add(w.revision, replay.NotKnown)
		return true
	}
	effect := w.model.Predict(step, w.at(w.revision), w.side)
	holds := w.isNextRevision(index, effect) && !slices.Contains(w.banned, index)
	switch {
	case holds && effect.Refusal == replay.NotKnown:
		if effect.Doubts != 0 {
			w.guesses = append(w.guesses, guess{index, w.revision + 1})
			w.settle(effect, false)
		}
		w.revision, w.Matched = w.revision+1, w.Matched+1
		w.side.Apply(step, replay.No)
		w.Timeline.add(w.revision, replay.Wrote)
	case len(effect.Writes) == 0:
		refused := replay.Refusal(step, effect)
		w.side.Apply(step, refused)
		w.Timeline.add(w.revision, effect.Outcome(effect.RefusedWith(w.Flipped)))
	case effect.MayRefuse():
		if holds && w.wroteAnyway(index) {
			return true
		}
		effect = w.predictAt(index, w.revision, w.side)
		if effect.Refusal == replay.NotKnown {
			w.settle(effect, true)
		}
		w.Timeline.add(w.revision, effect.Outcome(true))
	case w.unknown != 0 || w.revision >= w.top && len(w.DB.Lost) > 0:
		return false
	default:
		return w.repair(index)
	}
	return true
}

// settle notes that the db decided a doubt.
func (w *walker) settle(effect *replay.Effect, refused bool) {
	if effect.Doubts&replay.UnknownState != 0 {
		if refused {
			w.Assumed++
		}
		return
	}
	if effect.RefusedWith(0) != refused {
		w.Flipped |= effect.Doubts &^ replay.Retry
		w.Variants |= effect.Doubts
	}
	w.Variants |= effect.Doubts &^ replay.Retry
}

func (w *walker) markSound(index uint64) {
	w.Sound = &Seed{Keys: history.Moment{History: w.DB, At: w.revision}, Index: index, Side: w.side.Clone()}
}

// fault records a departure that is met at the entry at index, before the walker moves past it.
func (w *walker) fault(index uint64, fault Fault, write *history.Record) {
	if w.FaultCount == 0 {
		w.markSound(index - 1)
		w.retry = w.doubtfulGuess(min(index, w.end))
	}
	fault.Revision, fault.Exact = w.revision+1, true
	w.addFault(w.describe(fault, write))
}

// doubtfulGuess returns a recent guess whose revision a later entry, up to index, writes as well.
func (w *walker) doubtfulGuess(index uint64) uint64 {
	const reach = 256
	for _, g := range slices.Backward(w.guesses) {
		if index-g.index > reach {
			break
		}
		for later := g.index + 1; later <= index; later++ {
			if w.yields(later, g.revision, w.side) {
				return g.index
			}
		}
	}
	return 0
}
