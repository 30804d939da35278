package logcheck

import "github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"

// widenAmongIdentical withdraws the first fault's entry if an earlier one fits as well. Among
// identical writes, skipping or repeating any gives the same revisions, and the walk notices only
// where they end.
func (w *walker) widenAmongIdentical() {
	fault, a := w.result.First(), &w.result.Alignment
	if fault == nil || w.resumed.index == 0 || fault.Kind != Skipped && fault.Kind != Repeated {
		return
	}
	// If the log leads to where it resumed from before the last good revision, the fault may be that early.
	lowest := w.lowestLeadingTo(w.resumed, fault.Count)
	if lowest >= fault.At.Revision-1 {
		return
	}
	earliest := a.writerOf(lowest + 1)
	fault.mayAlsoBe(&Fault{Kind: fault.Kind, Among: raftlog.Run{First: earliest, Last: w.result.LastGood.Index + 1}})
	a.leaveOut(raftlog.Run{First: earliest, Last: min(w.resumed.index, a.End())})
}

// lowestLeadingTo returns the lowest revision from which the log leads to a point without a fault, while
// staying within about shift revisions of the walk.
func (w *walker) lowestLeadingTo(end point, shift int64) int64 {
	const slack = 2 // conditional writes can widen a shift for a while
	a, lowest := &w.result.Alignment, end.revision
	search := backward{c: w.c, control: w.result.LastGood.Control, floor: point{w.c.log.First - 1, a.FirstRevision()}}
	search.isWorthFollowing = func(p point) bool {
		distance := p.revision - a.revisionAfter(min(max(p.index, a.start), a.End()))
		return max(distance, -distance) <= 2*shift+slack
	}
	for p := range search.from(end) {
		lowest = min(lowest, p.revision)
	}
	if search.hasRunOut {
		return a.FirstRevision()
	}
	return lowest
}
