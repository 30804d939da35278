package logcheck

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// walker moves through the log and the db together. The keys before each entry are the db's own, so
// one fault does not make every later entry look wrong.
type walker struct {
	c      *checker
	at     position
	result *Result

	// skipTo is the last entry of the latest run of skipped writes.
	skipTo uint64
	// resumed is where log and db meet again after the first fault, and caughtUp where they would if it
	// were a run of skipped writes.
	resumed, caughtUp point
	// refusedUntil is an entry that is known to make the write which refused ones before it ask for.
	refusedUntil uint64
	// latest is the last fault, whether or not the result has room for it.
	latest *Fault
	// unknown is the first entry that the model does not know, or 0.
	unknown uint64

	guesses   []guess
	takenBack []uint64 // guesses that this walk takes as refused

	fruitlessSearches int
	unexplained       int64
	hasStopped        bool
}

// walkOnce checks the entries after from.Index.
func (c *checker) walkOnce(from *Checkpoint, lastAuthChange uint64, takenBack []uint64) *walker {
	known := control{ControlState: from.Control.Clone(), lastAuthChange: lastAuthChange}
	w := &walker{
		c: c, takenBack: takenBack,
		at:     position{from.Index, from.Keys.Revision, known},
		result: &Result{Start: from.Origin, Alignment: alignmentFrom(from.Index, from.Keys.Revision), FirstKnown: from},
	}
	// There is room for a replay of the compacted part to be put in front.
	first := from.Index
	if c.start != nil {
		first = min(first, c.start.Index)
	}
	w.result.Alignment.reserve(max(c.end, first) - first)
	scout := c.sendScout(from.Index)
	for w.at.index < c.end && !w.hasStopped && !c.interrupted(w.at.index) {
		scout.recallAt(w.at.index + 1)
		w.next()
	}
	scout.recall()
	w.finish()
	return w
}

// next handles one entry.
func (w *walker) next() {
	c, index := w.c, w.at.index+1
	if w.at.revision >= c.top && c.top < c.db.Head {
		w.hasStopped = true
		return
	}
	result, effect := c.test(&w.at)
	if result == wrote && slices.Contains(w.takenBack, index) {
		result, effect = refused, c.predict(index, w.at.revision, w.at.control.ControlState)
	}
	if result == wrote && index <= w.skipTo {
		result = unwritten
	}
	outcome := model.NotKnown
	switch result {
	case wrote:
		outcome, w.result.Matched = model.Wrote, w.result.Matched+1
		if effect != nil && effect.Variants != 0 {
			w.guesses = append(w.guesses, guess{index, w.at.revision + 1})
			w.noteVariants(effect, false)
		}
	case wroteNone:
		outcome = effect.Outcome(effect.RefusedWith(w.result.OlderBehaviour))
	case refused:
		outcome = effect.Outcome(true)
		if effect.Refusal == model.NotKnown {
			w.noteVariants(effect, true)
		} else if c.isNextRevision(index, effect) && w.wroteAnyway() {
			return
		}
	case unmodelled:
		w.unknown = cmp.Or(w.unknown, index)
	case unwritten:
		if index > w.skipTo {
			// An entry that was not understood may have written anything.
			if w.hasStopped = w.unknown != 0 || c.isAtUnreadable(&w.at); !w.hasStopped {
				w.explain(slices.Clone(effect.Writes))
			}
			return
		}
		outcome = model.Skipped
		w.latest.Count++
	}
	c.pass(&w.at, result, effect)
	w.result.Alignment.add(w.at.revision, outcome)
	if result == wroteNone {
		w.noteRivalOfGuess(index)
	}
}

// noteVariants records that the db settled whether an entry was refused.
func (w *walker) noteVariants(effect *model.Effect, wasRefused bool) {
	r := w.result
	if effect.Variants&model.UnknownState != 0 {
		if wasRefused {
			r.Assumed++
		}
		return
	}
	if effect.RefusedWith(0) != wasRefused {
		r.OlderBehaviour |= effect.Variants &^ model.Retry
		r.Variants |= effect.Variants
	}
	r.Variants |= effect.Variants &^ model.Retry
}

func (w *walker) finish() {
	c, r := w.c, w.result
	if w.unknown != 0 {
		r.Gaps = append(r.Gaps, c.unknownEntry(w.unknown))
	} else if w.at.index >= c.end {
		for c.headIsAnchor && w.at.revision < c.db.Head && c.ctx.Err() == nil {
			w.explainSurplus()
		}
		c.checkControl(r, w.at.control.ControlState)
	}
	if r.LastGood == nil {
		r.LastGood = w.checkpoint()
	}
	w.widenAmongIdentical()
}

func (w *walker) checkpoint() *Checkpoint {
	keys := keyspace.AtRevision{History: w.c.db, Revision: w.at.revision}
	return &Checkpoint{Origin: w.result.Start, Index: w.at.index, Keys: keys, Control: w.at.control.Clone()}
}

// report records a fault at the db's next revision. All before it is as the log dictates, so the
// revision is proved whatever the cause. index is the entry concerned, or 0.
func (w *walker) report(kind FaultKind, index uint64, write *keyspace.Record, count int64) {
	r := w.result
	if r.FaultCount == 0 {
		r.LastGood = w.checkpoint()
	}
	r.FaultCount++
	w.latest = &Fault{Kind: kind, At: proof.At(w.at.revision+1, index), Count: count}
	if len(r.Faults) < w.c.limits.faults {
		w.latest.Entry = w.c.describe(index, write)
		r.Faults = append(r.Faults, *w.latest)
		w.latest = &r.Faults[len(r.Faults)-1]
	}
}
