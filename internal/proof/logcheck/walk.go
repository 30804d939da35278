package logcheck

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// walker moves through the log and the db together. The state before each entry is the db's own,
// so one fault does not make every later entry look wrong.
type walker struct {
	*checker
	*Result
	side     *model.ControlState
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
func (c *checker) walk(from *Checkpoint, authKnownAfter uint64) *Result {
	const mostRetries = 32
	var best *Result
	var banned []uint64
	for {
		w := &walker{
			checker: c, Result: &Result{Alignment: startTimeline(from.Index, from.Keys.Revision), FirstKnown: from, Seeded: c.Start != nil && authKnownAfter == 0},
			side: from.Control.Clone(), revision: from.Keys.Revision, authKnownAfter: authKnownAfter, banned: banned,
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
	index := w.Alignment.Start + 1
	w.Alignment.reserve(w.end, w.Start)
	scout := w.sendScout(w.Alignment.Start)
	for ; index <= w.end && !w.gaveUp && !w.interrupted(index); index++ {
		if scout != nil && index >= scout.reached.Load() {
			scout.recall(w.Ledger)
			scout = nil
		}
		if w.revision >= w.top && w.top < w.DB.Head || !w.advance(index) {
			break
		}
		if index == w.authKnownAfter {
			w.side.Auth = model.NewAuth(w.State.Auth)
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
	if w.LastGood == nil {
		w.markSound(w.Alignment.End())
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
		w.Alignment.add(w.revision, model.NotKnown)
		return true
	}
	effect := w.model.Predict(step, w.at(w.revision), w.side)
	holds := w.isNextRevision(index, effect) && !slices.Contains(w.banned, index)
	switch {
	case holds && effect.Refusal == model.NotKnown:
		if effect.Variants != 0 {
			w.guesses = append(w.guesses, guess{index, w.revision + 1})
			w.settle(effect, false)
		}
		w.revision, w.Matched = w.revision+1, w.Matched+1
		w.side.Apply(step, model.No)
		w.Alignment.add(w.revision, model.Wrote)
	case len(effect.Writes) == 0:
		refused := model.Refusal(step, effect)
		w.side.Apply(step, refused)
		w.Alignment.add(w.revision, effect.Outcome(effect.RefusedWith(w.OlderBehaviour)))
	case effect.MayRefuse():
		if holds && w.wroteAnyway(index) {
			return true
		}
		effect = w.predictAt(index, w.revision, w.side)
		if effect.Refusal == model.NotKnown {
			w.settle(effect, true)
		}
		w.Alignment.add(w.revision, effect.Outcome(true))
	case w.unknown != 0 || w.revision >= w.top && len(w.DB.Lost) > 0:
		return false
	default:
		return w.repair(index)
	}
	return true
}

// settle notes that the db decided a doubt.
func (w *walker) settle(effect *model.Effect, refused bool) {
	if effect.Variants&model.UnknownState != 0 {
		if refused {
			w.Assumed++
		}
		return
	}
	if effect.RefusedWith(0) != refused {
		w.OlderBehaviour |= effect.Variants &^ model.Retry
		w.Variants |= effect.Variants
	}
	w.Variants |= effect.Variants &^ model.Retry
}

func (w *walker) markSound(index uint64) {
	w.LastGood = &Checkpoint{Keys: keyspace.AtRevision{History: w.DB, Revision: w.revision}, Index: index, Control: w.side.Clone()}
}

// fault records a departure that is met at the entry at index, before the walker moves past it.
func (w *walker) fault(index uint64, fault Fault, write *keyspace.Record) {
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
