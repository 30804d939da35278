package logcheck

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

const (
	// convincing is how many revisions must fit after a repair for no other to be tried.
	convincing = 12
	// reach is how many entries away a revision's writer is looked for.
	reach = 4000
	// hopeless is how many revisions in a row may lack a writer before the walk stops.
	hopeless = 40
)

// repair handles an entry that must write and whose write is not the db's next revision. It takes
// the smallest explanation after which the two fit again.
func (w *walker) repair(index uint64) bool {
	writes := slices.Clone(w.predictAt(index, w.revision, w.side).Writes)
	stored := w.DB.Revision(w.revision + 1)
	if len(stored) == 0 && w.revision < w.DB.Head {
		return w.credit(index, Absent, &writes[0])
	}
	if len(stored) == 0 || index < w.nextWriter {
		return w.skip(index, &writes[0])
	}
	skipFit, alterFit, extraFit := w.fit(index+1, w.revision), -1, 0
	if resembles(writes, stored) {
		alterFit = w.fit(index+1, w.revision+1)
	}
	repeatFrom, repeats := uint64(0), int64(0)
	if max(skipFit, alterFit) < convincing && w.FaultCount < 100 {
		repeatFrom, repeats = w.repeatedRun(index - 1)
		extraFit = w.fit(index, w.revision+max(repeats, 1))
	}
	switch best := max(skipFit, alterFit, extraFit); {
	case best > 0 && best == skipFit || best == 0 && (w.findNextWriter(index) || repeats == 0 && w.findFarWriter(index)):
		return w.skip(index, &writes[0])
	case alterFit == best && (best > 0 || repeats == 0):
		return w.credit(index, Altered, firstDifferent(writes, stored))
	case repeats > 0:
		w.passOver(index, Fault{Kind: Repeated, Index: repeatFrom, Count: repeats})
	default:
		w.passOver(index, Fault{Kind: Unexplained, Count: 1})
	}
	return !w.gaveUp && w.advance(index)
}

// fit counts how many revisions follow the log, from the entry at index, before the next fault.
func (w *walker) fit(index uint64, revision int64) int {
	count := 0
	for last := min(index+reach, w.end); index <= last && count < convincing; index++ {
		if !request.CanWrite(w.kind(index)) {
			continue
		}
		if effect := w.predictAt(index, revision, w.side); w.view.IsFollowedBy(effect.Writes) {
			revision, count = revision+1, count+1
		} else if effect.MustWrite() {
			return count
		}
	}
	if index > w.end && revision == w.DB.Head {
		return convincing
	}
	return count
}

func (w *walker) findNextWriter(index uint64) bool {
	for later := index + 1; later <= min(index+reach, w.end) && !w.interrupted(later); later++ {
		if w.yields(later, w.revision+1, w.side) {
			w.nextWriter = later
			return true
		}
	}
	return false
}

// findFarWriter looks beyond reach, for a member that refused writes for a long time. A match that
// far away counts only if the revisions after it fit too.
func (w *walker) findFarWriter(index uint64) bool {
	const mostMisses = 2 // each costs a pass over the log
	for later := index + reach + 1; w.farMisses < mostMisses && later <= w.end && !w.interrupted(later); later++ {
		if w.yields(later, w.revision+1, w.side) && w.fit(later, w.revision) == convincing {
			w.nextWriter = later
			return true
		}
	}
	w.farMisses++
	return false
}

// repeatedRun looks for entries up to last that, applied again, write the db's next revisions.
func (w *walker) repeatedRun(last uint64) (from uint64, revisions int64) {
	for start := last; start >= w.Log.First && last-start < reach && start > 0 && !w.interrupted(start); start-- {
		if w.Alignment.Outcome(start) == model.Skipped || !w.yields(start, w.revision+1, w.side) {
			continue
		}
		for index := start; index <= last; index++ {
			if w.yields(index, w.revision+revisions+1, w.side) {
				revisions++
			}
		}
		return start, revisions
	}
	return 0, 0
}

func (w *walker) skip(index uint64, write *keyspace.Record) bool {
	w.fault(index, Fault{Kind: Skipped, Index: index}, write)
	w.Alignment.add(w.revision, model.Skipped)
	return true
}

// credit gives the next revision to the entry at index although it does not fit.
func (w *walker) credit(index uint64, kind FaultKind, write *keyspace.Record) bool {
	w.fault(index, Fault{Kind: kind, Index: index}, write)
	if w.revision++; kind == Altered {
		w.unexplained++
	}
	w.side.Apply(w.step(index), model.No)
	w.Alignment.add(w.revision, model.Wrote)
	return true
}

// passOver moves past revisions that the entries before index do not account for.
func (w *walker) passOver(index uint64, fault Fault) {
	var write *keyspace.Record
	if stored := w.DB.Revision(w.revision + 1); len(stored) > 0 {
		write = stored[0]
	}
	w.fault(index, fault, write)
	w.revision += fault.Count
	w.Alignment.Revisions[len(w.Alignment.Revisions)-1] = w.revision
	if fault.Kind == Unexplained {
		w.unexplained += fault.Count
		if w.gaveUp = w.unexplained > hopeless+w.Matched/100; w.gaveUp {
			w.Limits = append(w.Limits, fmt.Sprintf("after revision %d the db no longer follows the log at all", w.revision))
		}
	}
}

// wroteAnyway handles an entry that every release refuses, yet whose write is the next revision.
// That is no fault if a later entry makes the same write.
func (w *walker) wroteAnyway(index uint64) bool {
	if w.fit(index+1, w.revision) >= w.fit(index+1, w.revision+1) || w.findNextWriter(index) && w.FaultCount == 0 {
		w.nextWriter = 0
		return false
	}
	w.nextWriter = 0
	return w.credit(index, NotRefused, w.DB.Revision(w.revision + 1)[0])
}

// repairEnd explains revisions that are left when the applied entries have run out.
func (w *walker) repairEnd() {
	left := w.DB.Head - w.revision
	for index := w.end + 1; index <= min(w.end+reach, w.Log.Last); index++ {
		if w.yields(index, w.revision+1, w.side) {
			w.passOver(w.end+1, Fault{Kind: AheadOfIndex, Index: index, Count: left})
			return
		}
	}
	if from, repeats := w.repeatedRun(w.end); repeats > 0 {
		w.passOver(w.end+1, Fault{Kind: Repeated, Index: from, Count: repeats})
	}
	if left = w.DB.Head - w.revision; left > 0 {
		w.passOver(w.end+1, Fault{Kind: Unexplained, Count: left})
		w.Limits = nil
	}
}

// resembles reports whether stored could be writes with some bytes changed.
func resembles(writes []keyspace.Record, stored []*keyspace.Record) bool {
	return slices.EqualFunc(writes, stored, func(want keyspace.Record, got *keyspace.Record) bool {
		return want.Key == got.Key || want.Value == got.Value && want.Create == got.Create && want.Tombstone == got.Tombstone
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
