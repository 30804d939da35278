package logcheck

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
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
	return s.conclude(faultless, append(fits, s.rivalFits(faultless, fits[0].faults)...)), true
}

// rivalFits returns the faults, no more than a number, that give the db if an entry near them went the other
// way that its variant allows. Nothing then shows which way it went.
func (s *search) rivalFits(faultless *attempt, faults int) (fits []fitting) {
	for _, index := range faultless.open {
		if !faultless.isSuspect(index) || s.hasRunOut {
			continue
		}
		how := faultless.reading
		if how.reversed = slices.Clone(how.reversed); slices.Contains(how.reversed, index) {
			how.reversed = slices.DeleteFunc(how.reversed, func(other uint64) bool { return other == index })
		} else {
			how.reversed = append(how.reversed, index)
		}
		if rival := s.attempt(how); !rival.fits() {
			for _, fit := range s.findFits(rival, true) {
				if fit.parted = min(fit.parted, index); fit.faults <= faults {
					fits = append(fits, fit)
				}
			}
		}
	}
	return fits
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
	if fault.Kind == Absent && fault.At.IsExact() {
		fault.Entry = s.c.describe(fault.At.Index, one.concerned)
	}
	if index := fault.At.Index; index != 0 {
		before := keyspace.AtRevision{History: faultless.History, Revision: faultless.Alignment.revisionAfter(index - 1)}
		if erased := s.c.erasedInput(index, fault.Kind, keyspace.NewView(before)); erased != 0 {
			fault.At = fault.At.Or(proof.At(erased, 0))
		}
	}
	result.putFirst(fault, s.c.start)
	if drift, isDrift := one.supposing.(authDrift); isDrift && result.AuthRevision != 0 {
		result.AuthRevision -= drift.by
	}
	return result
}

// erasedInput returns the earliest revision whose value a faulty entry compares or copies, and that
// compaction has erased; or 0. Had that value been altered, the entry would have gone just as wrong.
func (c *checker) erasedInput(index uint64, kind FaultKind, before *keyspace.View) (erased int64) {
	reads := func(key []byte) {
		input := before.Get(c.db.Table.Intern(key))
		if input != nil && c.db.Get(input.Key, input.Revision) == nil {
			erased = min(cmp.Or(erased, input.Revision), input.Revision)
		}
	}
	c.step(index).Op.Each(func(op *request.Op, _ int) {
		for _, compare := range op.Compares {
			if compare.Target == request.Value && kind == Skipped {
				reads(compare.Key)
			}
		}
		if op.IgnoreValue && kind == Altered {
			reads(op.Key)
		}
	})
	return erased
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
	if first == nil || first.At.Revision > next && !a.IsUnproved(a.writerOf(next)) {
		return
	}
	everywhere := *faultless
	everywhere.vouchedTo, everywhere.overlap.Differs = 0, first.At.Revision
	explainsLess := func(f fitting) bool { return s.followedTo(f) < first.At.Revision }
	fits := slices.DeleteFunc(s.findFits(&everywhere, true), explainsLess)
	if len(fits) == 0 && !s.hasRunOut {
		return
	}
	// The walk's own explanation is one more that fits.
	noticed := result.LastGood.Index + 1
	own := fitting{kind: first.Kind, at: first.At, count: first.Count, parted: noticed}
	own.arrival.index = min(noticed, a.End())
	fault, unproved := s.commonTo(append(fits, own), first.At.Revision)
	fault.Reproduced, fault.Among.Last = false, max(fault.Among.Last, first.Among.Last)
	*first, result.LastGood = fault, s.c.start
	a.leaveOut(unproved)
}
