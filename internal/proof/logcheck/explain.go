package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// explain decides why the next entry, which must make writes, does not yield the next revision. It
// lists every explanation, and believes the one under which log and db go on fitting for longest.
func (w *walker) explain(writes []keyspace.Record) {
	index, revision := w.at.index+1, w.at.revision
	stored := w.c.db.Revision(revision + 1)
	if len(stored) == 0 && revision < w.c.db.Head {
		w.report(Absent, index, &writes[0], 1)
		w.credit()
		return
	}
	explanations := append(w.byLoggedWrites(), w.byOtherBytes(writes, stored)...)
	best, rivals := w.choose(explanations)
	if w.result.FaultCount == 0 {
		best, rivals = w.reconsiderFirst(explanations, best, rivals)
	}
	switch best.kind {
	case Skipped:
		w.report(Skipped, index, &writes[0], 0)
		w.skipTo = best.resume.index
		if best.resume.revision > revision {
			w.skipTo-- // that entry wrote
		}
	case Altered:
		w.report(Altered, index, firstDifferent(writes, stored), 1)
		w.result.Altered = append(w.result.Altered, revision+1)
		w.credit()
		w.noteUnexplained()
	case Repeated:
		w.report(Repeated, best.first, stored[0], best.resume.revision-revision)
		w.passOver(best.resume.revision)
	default:
		w.report(Unexplained, 0, stored[0], 1)
		if best.resume.index == index {
			w.credit()
		} else {
			w.passOver(revision + 1)
		}
		w.noteUnexplained()
	}
	w.allowFor(rivals, best, index)
}

// reconsiderFirst gives the first fault, which is the one that is reported, a wider search. The entry
// that seemed to end a run of skipped writes may only be like the one that did.
func (w *walker) reconsiderFirst(
	all []explanation,
	best explanation,
	rivals []explanation,
) (explanation, []explanation) {
	if shortest := all[0]; shortest.kind == Skipped {
		reach := shortest.resume.index - w.at.index + w.c.limits.nearAfter
		if best.kind != Skipped {
			reach = w.c.end
		}
		best, rivals = w.choose(append(w.c.asSkipped(&w.at, reach, w.c.limits.runs), all[1:]...))
		w.caughtUp = shortest.resume.point()
	}
	w.resumed = best.resume.point()
	if best.kind == Skipped {
		w.caughtUp = w.resumed
	}
	return best, rivals
}

// choose returns the explanation that gets furthest, and those that are just as good.
func (w *walker) choose(explanations []explanation) (best explanation, rivals []explanation) {
	positions := make([]position, len(explanations))
	for i, e := range explanations {
		positions[i] = e.resume.trial(e.resume.index, e.resume.revision)
	}
	for _, i := range slices.Sorted(slices.Values(w.c.furthest(positions))) {
		switch e := explanations[i]; {
		case best.kind == "" || e.rank() > best.rank():
			best, rivals = e, nil
		case e.rank() == best.rank():
			rivals = append(rivals, e)
		}
	}
	return best, rivals
}

// allowFor withdraws from the fault that was just reported, at the entry at index, what its rivals dispute.
func (w *walker) allowFor(rivals []explanation, best explanation, index uint64) {
	for _, rival := range rivals {
		w.latest.mayAlsoBe(&Fault{Kind: rival.kind, Entry: Entry{Index: rival.first}})
		if rival.kind != best.kind {
			last := max(best.resume.index, rival.resume.index, index)
			w.result.Alignment.leaveOut(raftlog.Run{First: index, Last: last})
		}
	}
}

// explainSurplus handles revisions that are left when the applied entries have run out.
func (w *walker) explainSurplus() {
	c, revision := w.c, w.at.revision
	var write *keyspace.Record
	if stored := c.db.Revision(revision + 1); len(stored) > 0 {
		write = stored[0]
	}
	repeats := w.asRepeated(c.limits.repeatReach)
	for index := c.end + 1; index <= min(c.end+c.limits.repeatReach, c.log.Last); index++ {
		if c.yields(index, revision+1, w.at.control.ControlState) {
			w.report(AheadOfIndex, index, write, c.db.Head-revision)
			for _, rival := range repeats {
				w.latest.mayAlsoBe(&Fault{Kind: rival.kind, Entry: Entry{Index: rival.first}})
			}
			w.passOver(c.db.Head)
			return
		}
	}
	if len(repeats) > 0 {
		best, rivals := w.choose(repeats)
		if w.result.FaultCount == 0 {
			w.resumed = best.resume.point()
		}
		w.report(Repeated, best.first, write, best.resume.revision-revision)
		w.passOver(best.resume.revision)
		w.allowFor(rivals, best, c.end)
		return
	}
	w.report(Unexplained, 0, write, c.db.Head-revision)
	w.passOver(c.db.Head)
}

// wroteAnyway handles an entry that every release refuses, and that yields the next revision. That is
// no fault if a later entry makes the same write.
func (w *walker) wroteAnyway() bool {
	index, revision := w.at.index+1, w.at.revision
	if index < w.refusedUntil {
		return false
	}
	asRefused, isInRun := w.at.trial(index, revision), w.latest != nil && w.latest.Kind == NotRefused
	if !isInRun && w.c.advance(&asRefused) {
		w.refusedUntil = asRefused.index
		return false
	}
	// Or the fault is in between: the member skipped the writes before that later entry.
	if !isInRun {
		for _, skip := range w.c.asSkipped(&asRefused, w.c.limits.nearAfter, 1) {
			if slices.Contains(w.c.furthest([]position{skip.resume, w.at.trial(index, revision+1)}), 0) {
				w.refusedUntil = skip.resume.index
				return false
			}
		}
	}
	w.report(NotRefused, index, w.c.db.Revision(revision + 1)[0], 1)
	w.credit()
	return true
}

// credit gives the next revision to the next entry, although it does not fit.
func (w *walker) credit() {
	w.c.pass(&w.at, wrote, nil)
	w.result.Alignment.add(w.at.revision, model.Wrote)
}

// passOver moves on to a revision that the entries so far do not account for.
func (w *walker) passOver(revision int64) {
	a := &w.result.Alignment
	w.at.revision, a.revisions[len(a.revisions)-1] = revision, revision
}

func (w *walker) noteUnexplained() {
	if w.unexplained++; w.unexplained > w.c.limits.unexplained+w.result.Matched/100 {
		w.hasStopped = true
		w.result.Gaps = append(w.result.Gaps, Gap{Kind: StoppedFollowing, Revision: w.at.revision})
	}
}

func firstDifferent(writes []keyspace.Record, stored []*keyspace.Record) *keyspace.Record {
	for i := range writes {
		if !writes[i].Same(stored[i]) {
			return &writes[i]
		}
	}
	return &writes[0]
}
