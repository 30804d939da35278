package logcheck

import (
	"bytes"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// choose picks the walk to believe.
//
// A healthy member has a whole walk without a fault. But so can a faulty one, from just after its
// fault: earlier conditional writes fail on the later keys, and so seem to have written nothing. To
// believe that walk is to believe that each revision which they yield was made by an identical request
// from before the log starts.
func (s *anchorSearch) choose() *Result {
	clean := s.bestOf(func(r *Result) bool { return r.FaultCount == 0 && s.isWhole(r) })
	faulty := s.bestOf(func(r *Result) bool { return r.FaultCount > 0 })
	if clean != nil && (faulty == nil || support(faulty) <= support(clean) || isRetryOfEarlier(faulty, clean)) {
		return clean
	}
	var unique uniqueMatches
	if faulty != nil {
		unique = s.uniqueMatchesOf(faulty)
	}
	if unique.first != 0 && unique.beforeFault == 0 && !s.isReanchored {
		// Its first fault may only be that of a wrong start, from which it found its way to the right entries.
		s.isReanchored = true
		s.try(point{faulty.Alignment.writerOf(unique.first), unique.first})
		if last := s.walks[len(s.walks)-1]; s.isWhole(last) {
			s.walks = slices.DeleteFunc(s.walks, func(r *Result) bool { return r != last && r.FaultCount > 0 })
			return s.choose()
		}
	}
	if unique.beforeFault > s.c.limits.coincidences {
		return s.locate(faulty, unique)
	}
	isRuledOut := false
	if clean == nil {
		clean, isRuledOut = s.findClean()
	}
	best := s.bestOf(func(r *Result) bool { return true })
	switch {
	case clean != nil:
		if unique.beforeFault > 0 && support(faulty) > support(clean) && !isRetryOfEarlier(faulty, clean) {
			clean.Gaps = append(clean.Gaps, Gap{Kind: AmbiguousStart})
		}
		return clean
	case !isRuledOut:
		return s.undecided(best, faulty)
	case best == nil || best.Matched == 0:
		return s.withoutAnchor()
	case best == faulty:
		return s.locate(faulty, unique)
	}
	// The walk is sound as far as it goes, but no entry before it yields the revision before it.
	return s.unlocated(best, s.uniqueMatchesOf(best))
}

// bestOf returns the best supported of the walks that qualify, or nil.
func (s *anchorSearch) bestOf(qualifies func(*Result) bool) (best *Result) {
	for _, r := range s.walks {
		if qualifies(r) && (best == nil || support(r) > support(best)) {
			best = r
		}
	}
	return best
}

// support counts the revisions that a walk explains by an entry, less those that it cannot.
func support(r *Result) int64 {
	count := r.Matched
	for _, fault := range r.Faults {
		if fault.Kind == Unexplained || fault.Kind == Altered {
			count -= fault.Count
		}
	}
	// Of two walks that explain as much, the one with fewer faults is better.
	return 2*count - int64(r.FaultCount)
}

// isRetryOfEarlier reports whether a faulty walk merely matched requests that were sent once before
// the log starts and again within it. It then has revisions left over where the two walks meet.
func isRetryOfEarlier(faulty, clean *Result) bool {
	first, a, b := faulty.First(), &faulty.Alignment, &clean.Alignment
	hasSurplus := first.Kind == Unexplained || first.Kind == Repeated
	return hasSurplus && first.At.Revision <= b.FirstRevision()+1 &&
		a.writerOf(a.FirstRevision()+1) >= b.writerOf(b.FirstRevision()+1)
}

// findClean tries every start from which the log can lead to the db's head. It returns the first
// whose walk has no fault, or else whether it is proved that there is none.
func (s *anchorSearch) findClean() (clean *Result, isRuledOut bool) {
	c, walks := s.c, 0
	if !c.headIsAnchor {
		return nil, false
	}
	search := s.backward()
	for p := range search.from(point{c.end, c.db.Head}) {
		if !s.isWholeStart(p) {
			continue
		}
		// A short log can afford many more walks than a long one.
		if walks++; walks > c.limits.anchors && int64(walks)*int64(c.end+1-c.log.First) > c.limits.replays {
			return nil, false
		}
		if r := s.walkFrom(p.index, p.revision); r.FaultCount == 0 {
			return r, false
		}
	}
	// A db whose own revisions do not follow from each other fits no log, wherever it starts.
	return nil, !search.hasRunOut && !c.isBroken
}

// undecided is the result if no walk is whole and clean, and it is not proved that none could be.
func (s *anchorSearch) undecided(best, faulty *Result) *Result {
	switch {
	case best == nil || best.Matched == 0:
		return unchecked(Gap{Kind: NoMatch})
	case best == faulty:
		return unchecked(Gap{Kind: AmbiguousStart})
	case s.c.headIsAnchor && !s.c.isBroken:
		best.Gaps = append(best.Gaps, Gap{Kind: AmbiguousStart})
	}
	return best
}

// locate decides how much of a faulty walk is proved, given that the db is wrong.
func (s *anchorSearch) locate(r *Result, unique uniqueMatches) *Result {
	first := r.First()
	isRivalled := slices.ContainsFunc(s.walks, func(rival *Result) bool {
		return rival.FaultCount > 0 && support(rival) >= support(r) && rival.First().At.Revision != first.At.Revision
	})
	switch {
	case unique.beforeFault == 0 || isRivalled:
		return s.unlocated(r, unique)
	case !s.isWhole(r):
		// The entries before the walk do not lead to it, so this fault is not the first.
		r.putFirst(Fault{Kind: Departed, At: proof.AtOrBefore(first.At.Revision), Count: 1}, nil)
	case s.mayStemFromSurvivor(r):
		r.Alignment.leaveOut(raftlog.Run{First: first.At.Index, Last: first.At.Index})
		*first, r.LastGood = Fault{Kind: Departed, At: proof.AtOrBefore(first.At.Revision), Count: 1}, nil
	}
	return r
}

// unlocated is the result for a db that is wrong somewhere before the first unique match, or anywhere
// if there is none. Only from that match on is the walk known to pair the right entries and revisions.
func (s *anchorSearch) unlocated(r *Result, unique uniqueMatches) *Result {
	fault := Fault{Kind: Departed, At: proof.AtOrBefore(s.c.db.Head + 1), Count: 1}
	if unique.first == 0 || unique.beforeFault > 0 && r.FaultCount > 0 {
		if s.hasRunOut {
			fault.At = proof.Unsearched(fault.At.Revision, proof.AnchorLimit)
		}
		return &Result{Faults: []Fault{fault}, FaultCount: 1, Matched: r.Matched}
	}
	fault.At.Revision = unique.first
	r.Faults = slices.DeleteFunc(r.Faults, func(f Fault) bool { return f.At.Revision <= unique.first })
	r.Alignment = r.Alignment.from(r.Alignment.writerOf(unique.first) - 1)
	r.FaultCount, r.FirstKnown, r.Altered = len(r.Faults), nil, nil
	r.putFirst(fault, nil)
	return r
}

// withoutAnchor handles a db that is wrong, and of which no entry wrote a retained revision.
func (s *anchorSearch) withoutAnchor() *Result {
	result := s.walkFrom(s.c.log.First-1, s.c.db.Head)
	if first := result.First(); first != nil {
		// The member may have stopped writing before the log starts, or have written other things.
		first.At = proof.AtOrBefore(first.At.Revision)
		result.LastGood = nil
	}
	return result
}

// mayStemFromSurvivor reports whether a walk's first fault could as well be an earlier one: a survivor
// that the db has lost or altered. Without a start, nothing has vouched for the survivors.
func (s *anchorSearch) mayStemFromSurvivor(r *Result) bool {
	c, first := s.c, r.First()
	revision := first.At.Revision
	isLacking := func(key keyspace.KeyID) bool { return c.db.Compacted > 1 && c.db.Last(key, revision-1) == nil }
	if r.LastGood != nil && c.comparesSurvivor(max(r.Alignment.writerOf(revision-1), r.Alignment.start), r.LastGood.Index+1, revision-1) {
		return true
	}
	if first.Kind != Skipped {
		// The db goes on from a value that it does not hold.
		return slices.ContainsFunc(c.db.Revision(revision), func(stored *keyspace.Record) bool {
			isLoggedKey := first.Kind != Altered || bytes.Equal(first.Entry.Key, c.db.Table.Key(stored.Key))
			return stored.Version != 1 && isLacking(stored.Key) && isLoggedKey
		})
	}
	if first.At.Index == 0 {
		return false
	}
	// The entry rightly failed, if it tests a key that an earlier entry has put and the db has lost.
	var tested []keyspace.KeyID
	c.step(first.At.Index).Op.Each(func(op *request.Op, _ int) {
		for _, compare := range op.Compares {
			if key := c.db.Table.Intern(compare.Key); isLacking(key) {
				tested = append(tested, key)
			}
		}
	})
	if len(tested) == 0 {
		return false
	}
	for _, logged := range c.loggedPuts(c.log.First, r.Alignment.start) {
		if slices.Contains(tested, logged.key) {
			return true
		}
	}
	return false
}

// comparesSurvivor reports whether an entry after the first, up to the last, tests a value that is a
// survivor at a revision.
func (c *checker) comparesSurvivor(after, last uint64, revision int64) (does bool) {
	for index := max(after+1, c.log.First); index <= min(last, c.end); index++ {
		c.step(index).Op.Each(func(op *request.Op, _ int) {
			for _, compare := range op.Compares {
				stored := c.db.Get(c.db.Table.Intern(compare.Key), revision)
				does = does || compare.Target == request.Value && stored != nil && stored.Revision <= c.db.Compacted
			}
		})
	}
	return does
}
