package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// explanation is one reason why an entry that must write does not yield the db's next revision.
type explanation struct {
	kind FaultKind
	// resume is where log and db meet again if it is true.
	resume position
	// first is the entry at which the fault begins, or 0 if the db holds a revision of no entry.
	first uint64
}

// rank breaks a tie. An explanation by a logged write beats one by which the db merely happens to
// hold that write's bytes, and a changed record beats one out of nowhere.
func (e explanation) rank() int {
	return map[FaultKind]int{Skipped: 2, Repeated: 2, Altered: 1}[e.kind]
}

// explain decides why the next entry, which must make writes, does not yield the next revision. It
// lists every explanation, and believes the one under which log and db go on fitting for longest.
func (w *walker) explain(writes []keyspace.Record) {
	c, index, revision := w.c, w.at.index+1, w.at.revision
	stored := c.db.Revision(revision + 1)
	if len(stored) == 0 && revision < c.db.Head {
		w.report(Absent, index, &writes[0], 1)
		w.credit()
		return
	}
	explanations := w.byLoggedWrites()
	if len(stored) > 0 {
		replaced := explanation{kind: Unexplained, resume: w.at.trial(index, revision+1)}
		if resembles(writes, stored) {
			replaced.kind, replaced.first = Altered, index
		}
		explanations = append(explanations, replaced, explanation{kind: Unexplained, resume: w.at.trial(index-1, revision+1)})
	}
	best, rivals := w.choose(explanations)
	if w.result.FaultCount == 0 && explanations[0].kind == Skipped && len(stored) > 0 {
		// The entry that seemed to end the run may only be like the one that did.
		reach := explanations[0].resume.index - index + c.limits.nearAfter
		if best.kind != Skipped {
			reach = c.end
		}
		best, rivals = w.choose(append(w.c.asSkipped(&w.at, reach, c.limits.runs), explanations[1:]...))
	}
	if w.result.FaultCount == 0 {
		w.resumed = best.resume.point()
		if best.kind == Skipped {
			w.caughtUp = w.resumed
		} else if explanations[0].kind == Skipped {
			w.caughtUp = explanations[0].resume.point()
		}
	}
	switch {
	case best.kind == Skipped:
		w.report(Skipped, index, &writes[0], 0)
		w.skipTo = best.resume.index
		if best.resume.revision > revision {
			w.skipTo--
		}
	case best.kind == Altered:
		w.report(Altered, index, firstDifferent(writes, stored), 1)
		w.result.Altered = append(w.result.Altered, revision+1)
		w.credit()
	case best.resume.index == index:
		w.report(Unexplained, 0, stored[0], 1)
		w.credit()
	default:
		w.report(best.kind, best.first, stored[0], best.resume.revision-revision)
		w.passOver(best.resume.revision)
	}
	w.allowFor(rivals, best, index)
	if best.rank() < 2 {
		w.noteUnexplained()
	}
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
			w.result.Alignment.leaveOut(raftlog.Run{First: index, Last: max(best.resume.index, rival.resume.index, index)})
		}
	}
}

// byLoggedWrites lists the explanations under which some other entry wrote the next revision.
func (w *walker) byLoggedWrites() []explanation {
	limits := w.c.limits
	if w.result.FaultCount > 0 {
		near := append(w.c.asSkipped(&w.at, limits.nearAfter, 1), w.asRepeated(limits.nearBefore)...)
		if len(near) > 0 || w.fruitlessSearches >= limits.fruitlessSearches {
			return near
		}
	}
	all := append(w.c.asSkipped(&w.at, w.c.end, 1), w.asRepeated(limits.repeatReach)...)
	if len(all) == 0 {
		w.fruitlessSearches++
	}
	return all
}

// asSkipped supposes that the member left out every write up to an entry that yields the next
// revision, for the first few such entries within reach. If the db ends here, it left out all the rest.
func (c *checker) asSkipped(from *position, reach uint64, most int) []explanation {
	var found []explanation
	p := from.trial(from.index, from.revision)
	isAtHead := p.revision >= c.db.Head
	for p.index < c.end && (isAtHead || p.index-from.index <= reach) && len(found) < most && !c.interrupted(p.index) {
		result, effect := c.test(&p)
		if result == wrote {
			// From here on both share the control state, so neither may change it in place.
			p.control = p.control.borrow()
			resume := p
			c.pass(&resume, wrote, effect)
			found, result = append(found, explanation{kind: Skipped, resume: resume, first: from.index + 1}), unwritten
		}
		c.pass(&p, result, effect)
	}
	if isAtHead {
		return []explanation{{kind: Skipped, resume: p, first: from.index + 1}}
	}
	return found
}

// asRepeated supposes that the member applied again the entries from some earlier one on, as a
// restart does if the data was saved without the applied index.
func (w *walker) asRepeated(reach uint64) []explanation {
	c, last, control := w.c, w.at.index, w.at.control.ControlState
	var found []explanation
	for first := last; first >= c.log.First && last-first < reach && len(found) < c.limits.runs; first-- {
		if w.result.Alignment.outcomeOf(first) == model.Skipped || !c.yields(first, w.at.revision+1, control) {
			continue
		}
		if c.predict(first, w.at.revision, control).Refusal != model.NotKnown && w.result.Alignment.outcomeOf(first).IsRefusal() {
			continue // it was refused, and would be again
		}
		revision := w.at.revision
		for index := first; index <= last; index++ {
			wasRefused := w.result.Alignment.outcomeOf(index).IsRefusal()
			if c.yields(index, revision+1, control) && (index == first || !wasRefused) {
				revision++
			}
		}
		found = append(found, explanation{kind: Repeated, resume: w.at.trial(last, revision), first: first})
	}
	return found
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

// resembles reports whether stored could be writes with some bytes changed.
func resembles(writes []keyspace.Record, stored []*keyspace.Record) bool {
	return slices.EqualFunc(writes, stored, func(want keyspace.Record, got *keyspace.Record) bool {
		isSameButForKey := want.Value == got.Value && want.Create == got.Create && want.Tombstone == got.Tombstone
		return want.Key == got.Key || isSameButForKey
	})
}

func firstDifferent(writes []keyspace.Record, stored []*keyspace.Record) *keyspace.Record {
	for i := range writes {
		if !writes[i].Same(stored[i]) {
			return &writes[i]
		}
	}
	return &writes[0]
}
