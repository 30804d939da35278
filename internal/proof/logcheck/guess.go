package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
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
		switch r := w.result; {
		case best == nil || r.FaultCount == 0 || r.First().At.Revision > best.First().At.Revision:
			best = r
		case r.First().At.Revision < best.First().At.Revision || r.FaultCount > best.FaultCount:
		case r.FaultCount < best.FaultCount:
			best = r
		default:
			r.First().mayAlsoBe(best.First())
			r.Alignment.leaveOut(raftlog.Run{First: takenBack[len(takenBack)-1], Last: w.resumed.index})
			best = r
		}
		doubted := w.doubtfulGuess()
		if doubted == 0 {
			return best
		}
		takenBack = append(takenBack, doubted)
	}
	return unchecked(Gap{Kind: IdenticalRefusals})
}

// doubtfulGuess returns the latest guess whose revision a later entry may have made, or 0. After a
// wrong guess the walk is ahead of the truth, so it sees skipped writes until the log has caught up.
func (w *walker) doubtfulGuess() uint64 {
	first := w.result.First()
	if first == nil || len(w.guesses) == 0 || w.result.LastGood.Index >= w.c.end {
		return 0
	}
	// A true fault may come before it has, so the entry that shows the fault is a candidate by itself.
	good := w.result.LastGood
	lowest := w.lowestLeadingTo(point{good.Index + 1, good.Keys.Revision}, 1)
	if w.caughtUp.index != 0 {
		lowest = min(lowest, w.lowestLeadingTo(w.caughtUp, int64(w.caughtUp.index-good.Index)))
	}
	for _, g := range slices.Backward(w.guesses) {
		if lowest < g.revision && g.revision < first.At.Revision {
			return g.index
		}
	}
	return 0
}

// noteRivalOfGuess counts it as an assumption if an entry that had nothing to write would have made the
// revision that a guess was credited with. Either may be the one that wrote.
func (w *walker) noteRivalOfGuess(index uint64) {
	isLatest := len(w.guesses) > 0 && w.guesses[len(w.guesses)-1].revision == w.at.revision
	if isLatest && w.c.yields(index, w.at.revision, w.at.control.ControlState) {
		w.result.Assumed++
		w.result.Alignment.leaveOut(raftlog.Run{First: w.guesses[len(w.guesses)-1].index, Last: index})
	}
}
