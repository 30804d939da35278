package logcheck

import (
	"cmp"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// suspects proposes hypotheses for a faultless replay that misses the db. A fault shifts every later
// revision, so it lies after the last survivor that the replay has right and before the first that
// it has wrong, unless later entries made up for it. Each list ascends by entries().First.
type suspects struct {
	c         *checker
	faultless *attempt
	// writers are the entries that wrote in the faultless replay, up to the first wrong survivor, and
	// first is the position of the earliest that is suspect.
	writers []uint64
	first   int
}

func newSuspects(c *checker, faultless *attempt) *suspects {
	s, a := &suspects{c: c, faultless: faultless}, &faultless.Alignment
	for index := a.start + 1; index <= a.End() && a.revisionAfter(index-1) <= faultless.overlap.Differs; index++ {
		if a.outcomeOf(index) == model.Wrote {
			s.writers = append(s.writers, index)
			if !faultless.isSuspect(index) {
				s.first = len(s.writers)
			}
		}
	}
	return s
}

// mechanisms lists the faults that concern many entries at once.
func (s *suspects) mechanisms(yield func(hypothesis) bool) {
	const mostDrift = 3 // a restart repeats the auth changes since the last write, which are few
	c, auth := s.c, s.faultless.Control.Auth
	var all []hypothesis
	lastAuthChange := uint64(0)
	for index := s.faultless.Alignment.start + 1; index <= c.end; index++ {
		switch kind := c.log.Kind(index); {
		case kind == wal.AuthChange:
			lastAuthChange = index
		case kind == wal.Compaction && c.step(index).Revision >= s.faultless.vouchedTo:
			all = append(all, regression{at: index})
		case s.faultless.Alignment.outcomeOf(index) == model.Wrote && s.faultless.isSuspect(index):
			for by := uint64(1); by <= mostDrift && lastAuthChange != 0 && auth != nil && auth.Enabled; by++ {
				all = append(all, authDrift{at: lastAuthChange, by: by})
			}
			if lastAuthChange = 0; c.isExpiry(index) {
				all = append(all, refusedExpiries{from: index})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b hypothesis) int { return cmp.Compare(a.entries().First, b.entries().First) })
	slices.Values(all)(yield)
}

// skips lists each suspect write as skipped.
func (s *suspects) skips(yield func(hypothesis) bool) {
	for _, index := range s.writers[s.first:] {
		if !yield(skip{First: index, Last: index}) {
			return
		}
	}
}

// lostInputs lists, for each suspect write, the keys that it tests or alone deletes, unless the db still has them.
func (s *suspects) lostInputs(yield func(hypothesis) bool) {
	c, made := s.c, s.faultless.History
	for _, index := range s.writers[s.first:] {
		revision := s.faultless.Alignment.revisionAfter(index)
		var keys []keyspace.KeyID
		if records := made.Revision(revision); len(records) == 1 && records[0].Tombstone {
			keys = append(keys, records[0].Key)
		}
		for _, compare := range c.step(index).Op.Compares {
			if key := c.db.Table.Intern(compare.Key); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		for _, key := range keys {
			stored := c.db.Get(key, c.db.Compacted)
			mayBeLost := made.Get(key, revision-1) != nil && (stored == nil || stored.Create >= revision)
			if mayBeLost && !yield(lostInput{at: index, key: key}) {
				return
			}
		}
	}
}

// shortRepeats lists each suspect write as the end of a short run that was applied twice.
func (s *suspects) shortRepeats(yield func(hypothesis) bool) {
	for last := s.first; last < len(s.writers); last++ {
		for first := last; first >= 0 && last-first < s.c.limits.shortRepeat; first-- {
			if !yield(repeat{First: s.writers[first], Last: s.writers[last]}) {
				return
			}
		}
	}
}

// madeUpFor lists earlier writes as skipped or repeated, where an entry before the next survivor could
// have evened out the count: one that wrote nothing by writing, or a conditional one by failing.
func (s *suspects) madeUpFor(yield func(hypothesis) bool) {
	if s.first == 0 {
		return
	}
	var all []hypothesis
	a, canGain, canLose := &s.faultless.Alignment, false, false
	for index := s.writers[s.first-1] + 1; index <= a.End() && a.outcomeOf(index) != model.Wrote; index++ {
		canGain = canGain || s.c.canWrite(index)
	}
	for index := s.writers[s.first-1]; index > a.start; index-- {
		if a.outcomeOf(index) != model.Wrote {
			canGain = canGain || s.c.canWrite(index)
			continue
		}
		if canLose {
			all = append(all, repeat{First: index, Last: index})
		}
		if canGain {
			all = append(all, skip{First: index, Last: index})
		}
		if len(s.c.db.Revision(a.revisionAfter(index))) > 0 {
			canGain, canLose = false, false
		} else if s.c.log.Kind(index) != wal.Put {
			canLose = true
		}
	}
	slices.Reverse(all)
	slices.Values(all)(yield)
}

// runs lists longer runs of writes as skipped or as repeated. surplus is how many revisions the db
// has more than the log dictates. It bounds their length, but for what conditional writes made up.
func (s *suspects) runs(whole *Alignment, surplus int64) iter.Seq[hypothesis] {
	slack := 2 * int64(s.c.limits.shortRepeat)
	return func(yield func(hypothesis) bool) {
		for at := s.first; at < len(s.writers); at++ {
			index := s.writers[at]
			revision := whole.revisionAfter(index)
			for length := max(-surplus, 0) + slack; length > 1; length-- {
				if last := whole.writerOf(revision + length - 1); last != 0 && !yield(skip{First: index, Last: last}) {
					return
				}
			}
			for length := min(max(surplus, 0)+slack, int64(at)+1); length > int64(s.c.limits.shortRepeat); length-- {
				if !yield(repeat{First: s.writers[at+1-int(length)], Last: index}) {
					return
				}
			}
		}
	}
}
