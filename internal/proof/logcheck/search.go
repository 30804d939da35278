package logcheck

import (
	"cmp"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// search replays the log from its start, in one way after another, until one arrives at the db.
type search struct {
	c    *checker
	goal Goal
	// budget is how many more entries may be applied.
	budget    int64
	hasRunOut bool
}

// fitting is a fault with which the replay arrives at the db.
type fitting struct {
	kind      FaultKind
	supposing hypothesis // nil for altered records
	at        proof.Location
	count     int64 // writes concerned
	faults    int
	// concerned is the record that is Absent.
	concerned *keyspace.Record
	// parted is the first entry after which the revision is not that of the faultless replay.
	parted  uint64
	arrival position
}

func newSearch(c *checker) *search {
	s := &search{c: c, goal: Goal{Index: c.end, Revision: c.db.Compacted}}
	s.budget = c.limits.replays + c.limits.replaysPerEntry*int64(max(c.end, c.start.Index)-c.start.Index)
	if len(c.db.Lost) > 0 {
		s.goal.Revision = 0
	}
	return s
}

func (s *search) attempt(how reading) *attempt { return s.judge(s.c.replay(s.goal, how), how) }

func (s *search) judge(replayed *Replayed, how reading) *attempt {
	a := &attempt{Replayed: new(*replayed), reading: how}
	s.budget -= int64(len(a.Alignment.revisions))
	a.History, a.overlap = s.compare(a.History, a.Alignment.End(), how)
	// A survivor whose put the log repeats could have come to its revision through another entry.
	for at := s.c.db.Search(a.overlap.SharedTo+1) - 1; at >= 0 && !a.fits(); at-- {
		if survivor := s.c.db.At(at); !survivor.Tombstone && !a.History.RepeatsContent(survivor) {
			a.vouchedTo = survivor.Revision
			break
		}
	}
	return a
}

// compare holds the keys that a replay has made by an index against the db.
func (s *search) compare(keys *keyspace.History, index uint64, how reading) (*keyspace.History, keyspace.Overlap) {
	db := s.c.db
	s.budget -= int64(db.Len() / 16) // comparing a record costs far less than applying an entry
	if index != s.c.state.ConsistentIndex {
		return keys, keyspace.Compare(keys, db)
	}
	// No entry is left, so the replay must have got as far as the db.
	reached, expected := keys.Head, db.Compacted
	keys = keys.WithHead(expected)
	overlap := keyspace.Compare(keys, db)
	if s.goal.Revision == 0 {
		if expected = db.Head; db.LostIn(db.Head+1, db.Head+1) {
			expected = max(reached, db.Head)
		}
	}
	// After a regression etcd can stand below its own compaction point.
	_, wentBack := how.supposing.(regression)
	isShort := reached < expected || reached > expected && s.goal.Revision == 0
	if overlap.Differs == 0 && isShort && !wentBack {
		overlap.Differs = min(reached, expected) + 1
	}
	return keys, overlap
}

// tryAll tries hypotheses that ascend by their first entry. One faultless replay carries each to
// where it begins, so only what follows that is applied again.
func (s *search) tryAll(faultless *attempt, hypotheses iter.Seq[hypothesis]) []fitting {
	var fits []fitting
	var trunk *replayer
	for h := range hypotheses {
		if s.hasRunOut = s.hasRunOut || s.budget <= 0 || s.c.ctx.Err() != nil; s.hasRunOut {
			break
		}
		if trunk == nil {
			trunk = s.c.replayerFrom(s.c.start, s.goal, faultless.reading)
		}
		for ; trunk.index+1 < h.entries().First; s.budget-- {
			trunk.next()
		}
		if fit, found := s.try(trunk, h, faultless); found {
			fits = append(fits, fit)
		}
	}
	return fits
}

// try replays from the trunk with one fault, and gives up at the first write that the db contradicts.
func (s *search) try(trunk *replayer, h hypothesis, faultless *attempt) (fit fitting, found bool) {
	defer trunk.keys.Rewind(trunk.keys.Revision())
	r, isContradicted := *trunk, false
	r.supposing, r.control = h, trunk.control.borrow()
	// A write that is skipped or repeated among identical ones changes no revision until they end.
	firstOther := int64(0)
	r.onWrites = func(writes []keyspace.Record) {
		isContradicted = isContradicted || s.contradicts(writes)
		if firstOther == 0 && writes[0].Revision <= faultless.History.Head && !faultless.History.HasRevision(writes) {
			firstOther = writes[0].Revision
		}
	}
	fit = fitting{kind: h.kind(), supposing: h, faults: 1}
	for !r.isDone() {
		s.budget--
		before := r.keys.Revision()
		outcome := r.next()
		if outcome == model.NotKnown || isContradicted {
			return fit, false
		}
		fit.note(r.index, outcome, before, r.keys.Revision())
		if _, isDrift := h.(authDrift); fit.parted == 0 && r.index >= h.entries().Last && !isDrift {
			return fit, false // it made no difference
		}
	}
	keys, overlap := s.compare(r.keys.History(), r.index, r.reading)
	// The trunk moves on, so the arrival needs a control state of its own.
	r.control.own()
	fit.arrival = position{r.index, keys.Head, r.control}
	if fit.kind != Regressed {
		fit.at = proof.At(cmp.Or(firstOther, faultless.overlap.Differs), fit.at.Index)
	}
	return fit, overlap.Differs == 0 && fit.parted != 0
}

// note follows a trial, to find where its fault first shows in the revisions.
func (f *fitting) note(index uint64, outcome model.Outcome, before, after int64) {
	first := f.parted == 0
	switch h := f.supposing.(type) {
	case repeat:
		sound := before
		if outcome == model.Wrote {
			sound++
		}
		if index == h.Last && after > sound {
			f.parted, f.at, f.count = index, proof.At(sound+1, h.First), after-sound
		}
	case regression:
		if after < before {
			f.parted, f.at = index, proof.At(after+1, 0)
		} else if !first && f.at.Index == 0 && outcome == model.Wrote {
			f.at.Index = index
		}
	default:
		_, isDrift := h.(authDrift)
		if outcome != model.Skipped && (!isDrift || outcome != model.StaleAuth) {
			return
		}
		if f.count++; first {
			f.parted, f.at = index, proof.At(before+1, index)
		}
	}
}

// contradicts reports whether the db shows that it never had these writes as one revision.
func (s *search) contradicts(writes []keyspace.Record) bool {
	db, revision := s.c.db, writes[0].Revision
	for stored := range db.Between(revision, revision) {
		if int(stored.Sub) >= len(writes) || !stored.Same(&writes[stored.Sub]) {
			return true
		}
	}
	// A survivor that is older than a write to its key would not have survived.
	return revision <= db.Compacted && slices.ContainsFunc(writes, func(write keyspace.Record) bool {
		survivor := db.Get(write.Key, db.Compacted)
		return survivor != nil && survivor.Revision < revision && !db.LostIn(survivor.Revision, db.Compacted)
	})
}
