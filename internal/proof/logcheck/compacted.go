package logcheck

import (
	"cmp"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// attempt is a replay of the compacted part of the history, held against the db.
type attempt struct {
	*Replayed
	reading
	overlap keyspace.Overlap
	// vouchedTo is the last record before the first difference that shows the replay to be level with the db.
	vouchedTo int64
}

func (a *attempt) fits() bool { return a.overlap.Differs == 0 }

// isSuspect reports whether the entry lies between the last record that agrees and the first that does not.
func (a *attempt) isSuspect(index uint64) bool {
	before := a.Alignment.revisionAfter(index - 1)
	return before >= a.vouchedTo-1 && before <= a.overlap.Differs
}

// checkFromStart replays up to the compaction point and walks on from there. A db with unreadable
// parts cannot guide a walk, so it is replayed to its end. isFollowed is false if the replay never
// got hold of the db's history.
func (c *checker) checkFromStart() (result *Result, isFollowed bool) {
	s := newSearch(c)
	replayed := c.faultlessReplay(s.goal)
	if replayed.Unknown != 0 {
		return unchecked(c.unknownEntry(replayed.Unknown)), false
	}
	faultless, isSettled := s.settleVariants(s.judge(replayed, reading{}))
	if faultless.fits() {
		result = s.walkOn(faultless)
		s.widenIntoCompacted(result, faultless)
		first := result.First()
		return result, first == nil || result.Matched > 0 && (first.At.Revision > 2 || first.Kind == Skipped)
	}
	fits := s.findFits(faultless, isSettled)
	if len(fits) == 0 && !isSettled {
		return unchecked(Gap{Kind: OpenVariants, Variants: faultless.Variants}), false
	}
	if len(fits) == 0 {
		fault := Fault{Kind: Departed, At: s.bound(faultless.overlap.Differs), Count: 1, Exhausted: !s.hasRunOut}
		return &Result{Faults: []Fault{fault}, FaultCount: 1}, false
	}
	return s.conclude(faultless, fits), true
}

// settleVariants tries the behaviours that releases differ in. isSettled is set if no combination
// that could matter is left untried.
func (s *search) settleVariants(newest *attempt) (best *attempt, isSettled bool) {
	best = newest
	consider := func(how reading) {
		if best.fits() || s.budget <= 0 {
			return
		}
		if other := s.attempt(how); other.fits() || other.overlap.Differs > best.overlap.Differs {
			best = other
		}
	}
	for _, variant := range (newest.Variants &^ model.Retry).Each() {
		consider(reading{older: best.older ^ variant})
	}
	for next := 0; next < len(best.open); next++ {
		if index := best.open[next]; best.isSuspect(index) {
			consider(reading{older: best.older, reversed: append(slices.Clone(best.reversed), index)})
		}
	}
	open := slices.DeleteFunc(slices.Clone(best.open), func(index uint64) bool { return !best.isSuspect(index) })
	return best, len(open) == 0 || len(open) == 1 && s.budget > 0
}

// findFits returns the smallest faults that turn the faultless replay into the db.
func (s *search) findFits(faultless *attempt, isSettled bool) []fitting {
	proposed := newSuspects(s.c, faultless)
	var fits []fitting
	if altered := faultless.overlap.Altered; altered > 0 {
		revision, end := faultless.overlap.Differs, faultless.Alignment.End()
		index := faultless.Alignment.writerOf(revision)
		// That changed bytes are those of another logged put takes a coincidence too.
		if stored := s.c.db.Revision(revision); len(stored) == 1 && s.c.isLogged(stored[0], s.c.log.First, s.c.end) {
			altered++
		}
		fits = append(fits, fitting{
			kind: Altered, at: proof.At(revision, index), parted: index, faults: altered,
			arrival: position{end, faultless.History.Head, control{ControlState: faultless.Control}},
		})
	}
	likeliestFirst := []iter.Seq[hypothesis]{proposed.mechanisms, proposed.skips, proposed.shortRepeats, proposed.madeUpFor}
	for _, hypotheses := range likeliestFirst {
		fits = append(fits, s.tryAll(faultless, hypotheses)...)
	}
	fits = s.best(fits)
	if !isSettled || len(fits) > 0 && fits[0].faults == 1 && s.followedTo(fits[0]) == pastTheEnd {
		return fits
	}
	// A run of entries is a larger fault, so it counts only if no single one will do.
	whole, hadRunOut := s.c.replay(Goal{Index: s.c.end}, faultless.reading), s.hasRunOut
	runs := proposed.runs(&whole.Alignment, s.c.db.Head-whole.History.Head)
	if len(fits) > 0 && s.followedTo(fits[0]) > s.c.db.Compacted {
		// What the single fault leaves unexplained begins in the retained history, where the walk will find it.
		defer func() { s.hasRunOut = hadRunOut }()
	}
	return s.best(append(fits, s.tryAll(faultless, runs)...))
}

// best keeps the fits after which the db follows the log for longest, and of those the smallest.
func (s *search) best(fits []fitting) []fitting {
	if len(fits) < 2 {
		return fits
	}
	if s.goal.Revision != 0 {
		rivals := make([]position, len(fits))
		for i, f := range fits {
			rivals[i] = f.arrival.trial(f.arrival.index, f.arrival.revision)
		}
		var furthest []fitting
		for _, i := range slices.Sorted(slices.Values(s.c.furthest(rivals))) {
			furthest = append(furthest, fits[i])
		}
		fits = furthest
	}
	fewest := slices.MinFunc(fits, func(a, b fitting) int { return a.faults - b.faults }).faults
	return slices.DeleteFunc(fits, func(f fitting) bool { return f.faults > fewest })
}

// followedTo returns the revision up to which the db follows the log after a fit, or pastTheEnd.
func (s *search) followedTo(f fitting) int64 {
	if s.goal.Revision == 0 {
		return pastTheEnd
	}
	p := f.arrival.trial(f.arrival.index, f.arrival.revision)
	for p.revision != pastTheEnd && s.c.advance(&p) {
	}
	return p.revision
}

// bound is what a wrong record at a revision shows by itself.
func (s *search) bound(revision int64) proof.Location {
	if s.hasRunOut {
		return proof.Unsearched(revision, proof.ReplayLimit)
	}
	return proof.AtOrBefore(revision)
}

// commonTo returns what all the fits say, and the entries on which they disagree. latest is a
// revision that is known to be wrong.
func (s *search) commonTo(fits []fitting, latest int64) (fault Fault, unproved raftlog.Run) {
	one := fits[0]
	fault = Fault{Kind: one.kind, At: one.at, Count: max(one.count, 1)}
	unproved = raftlog.Run{First: one.parted, Last: one.arrival.index}
	among, isOneCourse := raftlog.Run{First: cmp.Or(one.at.Index, one.parted), Last: one.at.Index}, true
	for _, other := range fits[1:] {
		if other.kind != one.kind {
			fault.Kind = Departed
		}
		fault.At = fault.At.Or(other.at)
		isOneCourse = isOneCourse && other.parted == one.parted && other.arrival.index == one.arrival.index
		among = raftlog.Run{First: min(among.First, cmp.Or(other.at.Index, other.parted)), Last: max(among.Last, other.at.Index)}
		unproved = raftlog.Run{First: min(unproved.First, other.parted), Last: max(unproved.Last, other.arrival.index)}
	}
	fault.Reproduced = fault.Kind != Departed && fault.Kind != Altered
	switch {
	case s.hasRunOut:
		fault.At, unproved.First = s.bound(latest), s.c.start.Index+1
	case fault.At.Index == 0:
		fault.Among = among
	case isOneCourse:
		unproved = raftlog.Run{}
	}
	return fault, unproved
}

// conclude reports what all the fits have in common.
func (s *search) conclude(faultless *attempt, fits []fitting) *Result {
	fault, unproved := s.commonTo(fits, faultless.overlap.Differs)
	one, how := fits[0], faultless.reading
	how.supposing = one.supposing
	result := s.walkOn(s.attempt(how))
	a := &result.Alignment
	a.leaveOut(unproved)
	if index := fault.At.Index; index != 0 {
		fault.Entry = s.c.describe(index, s.writeOf(faultless, one))
		fault.HasLoggedValue = one.kind == Altered && one.faults > faultless.overlap.Altered
		// A write that a drifted auth revision denies is skipped too.
		if fault.Kind == Skipped && !a.IsEmpty() {
			a.outcomes[index-a.start] = model.Skipped
		}
	}
	result.putFirst(fault, s.c.start)
	if drift, isDrift := one.supposing.(authDrift); isDrift && result.AuthRevision != 0 {
		result.AuthRevision -= drift.by
	}
	return result
}

// writeOf returns the record that shows a fit's fault, or nil if the entry says which.
func (s *search) writeOf(faultless *attempt, f fitting) *keyspace.Record {
	if f.kind == Altered {
		return &keyspace.Record{Key: s.c.db.Table.Intern(faultless.overlap.Key)}
	}
	if records := faultless.History.Revision(f.at.Revision); f.kind == Skipped && len(records) > 0 {
		return records[0]
	}
	return nil
}

// walkOn continues a replay that has arrived at the db's compacted keys.
func (s *search) walkOn(a *attempt) *Result {
	c, end, head := s.c, a.Alignment.End(), a.History.Head
	result := &Result{Start: c.start.Origin, Alignment: alignmentFrom(end, head), LastGood: c.start}
	if s.goal.Revision != 0 && head >= c.db.Compacted {
		keys := keyspace.AtRevision{History: c.db, Revision: head}
		result = c.walk(&Checkpoint{Origin: c.start.Origin, Index: end, Keys: keys, Control: a.Control}, 0)
	} else {
		c.checkControl(result, a.Control)
	}
	if !result.Alignment.IsEmpty() {
		result.Alignment.prepend(a.Alignment)
	}
	result.FirstKnown, result.Matched = c.start, result.Matched+int64(a.overlap.Equal)
	result.Variants |= a.Variants &^ model.Retry &^ model.UnknownState
	result.OlderBehaviour |= a.older
	result.ErasedPuts = a.overlap.ErasedPuts
	return result
}

// widenIntoCompacted handles a fault that may lie at the very first retained revision. It may then
// as well be a compacted one that happens to leave the same survivors.
func (s *search) widenIntoCompacted(result *Result, faultless *attempt) {
	first, a, next := result.First(), &result.Alignment, s.c.db.Compacted+1
	if first == nil || first.At.Revision > next && !a.unproved.Holds(a.writerOf(next)) {
		return
	}
	everywhere := *faultless
	everywhere.vouchedTo, everywhere.overlap.Differs = 0, first.At.Revision
	fits := slices.DeleteFunc(s.findFits(&everywhere, true), func(f fitting) bool { return s.followedTo(f) < first.At.Revision })
	if len(fits) == 0 && !s.hasRunOut {
		return
	}
	// The walk's own explanation is one more that fits.
	noticed := result.LastGood.Index + 1
	own := fitting{kind: first.Kind, at: first.At, count: first.Count, parted: noticed, arrival: position{index: min(noticed, a.End())}}
	fault, unproved := s.commonTo(append(fits, own), first.At.Revision)
	fault.Reproduced, fault.Among.Last = false, max(fault.Among.Last, first.Among.Last)
	*first, result.LastGood = fault, s.c.start
	a.leaveOut(unproved)
}
