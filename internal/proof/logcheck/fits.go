package logcheck

import (
	"cmp"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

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
	if fit, found := s.unstoredFit(faultless); found {
		fits = append(fits, fit)
	}
	likeliestFirst := []iter.Seq[hypothesis]{
		proposed.mechanisms, proposed.skips, proposed.shortRepeats, proposed.madeUpFor,
	}
	for _, hypotheses := range likeliestFirst {
		fits = append(fits, s.tryAll(faultless, hypotheses)...)
	}
	// A lost record is a rival to a skip, and convicts nobody by itself: the start may as well have one too many.
	if slices.ContainsFunc(fits, func(f fitting) bool { return f.kind == Skipped }) {
		fits = append(fits, s.tryAll(faultless, proposed.lostInputs)...)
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
		fault.Kind, fault.Count = fault.Kind.or(other.kind), min(fault.Count, max(other.count, 1))
		fault.At = fault.At.Or(other.at)
		isOneCourse = isOneCourse && other.parted == one.parted && other.arrival.index == one.arrival.index
		among = among.Joined(raftlog.Run{First: cmp.Or(other.at.Index, other.parted), Last: other.at.Index})
		unproved = unproved.Joined(raftlog.Run{First: other.parted, Last: other.arrival.index})
	}
	fault.Reproduced = fault.Kind != Departed && fault.Kind != Altered
	fault.MayLeaveHole = fault.Kind == Skipped && slices.ContainsFunc(fits, func(f fitting) bool { return f.kind == Absent })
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
