package logcheck

import (
	"bytes"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Witness is a few facts that show a fault, and that one can look up in the log and in the db. They
// illustrate the proof, which rests on all the entries.
type Witness struct {
	// Entry is the one that they are about. It is the fault's, if that has one.
	Entry Entry
	// Guard is the mod revision that Entry requires of its key, if HasGuard is set.
	Guard    int64
	HasGuard bool

	// SeenAt is a retained revision at which the key is still as the fault left it, or 0. It then has the
	// mod revision Stored, or is missing if that is 0.
	SeenAt, Stored int64
	// Rival is the next entry to write the key, if it has the same Guard.
	Rival Match
	// Before and After are the nearest records of the db on each side of the fault.
	Before, After Match
}

// Match is an entry and the revision that it made. The zero value is none.
type Match struct {
	Index    uint64
	Revision int64
}

// witness collects the facts about the first fault of a result.
func (c *checker) witness(r *Result) *Witness {
	fault, a := r.First(), &r.Alignment
	w := &Witness{Entry: fault.Entry}
	if fault.Witness != nil {
		w = fault.Witness
	}
	first, last := fault.entries().First, fault.entries().Last
	if first != 0 && !fault.MayLeaveHole {
		w.Before, w.After = c.nearestMatch(a, fault.At.Earliest-1, -1), c.nearestMatch(a, a.revisionAfter(last)+1, 1)
	}
	if index := w.Entry.Index; index >= c.log.First && index <= c.end && len(w.Entry.Key) > 0 {
		w.Guard, w.HasGuard = c.guardOf(index, w.Entry.Key)
		if fault.Kind != Repeated && fault.Kind != AheadOfIndex && fault.Kind != NotRefused {
			c.followKey(w, r)
		}
	}
	if w.SeenAt == 0 && w.Rival.Index == 0 && fault.Witness == nil && (w.Before.Index == 0 || w.After.Index == 0) {
		return nil
	}
	return w
}

// nearestMatch returns the first record of the db from a revision on, in a direction, whose entry is proved.
func (c *checker) nearestMatch(a *Alignment, revision int64, direction int) Match {
	at := c.db.Search(revision)
	if direction < 0 {
		at = c.db.Search(revision+1) - 1
	}
	for tried := 0; at >= 0 && at < c.db.Len() && tried < c.limits.samples; at, tried = at+direction, tried+1 {
		record := c.db.At(at)
		if index := a.Index(record.Revision); index != 0 && c.canWrite(index) && a.Revision(index-1) == record.Revision-1 {
			return Match{index, record.Revision}
		}
	}
	return Match{}
}

// guardOf returns the mod revision that an entry's only compare requires of a key.
func (c *checker) guardOf(index uint64, key []byte) (revision int64, found bool) {
	compares := c.step(index).Op.Compares
	if len(compares) != 1 || !bytes.Equal(compares[0].Key, key) || len(compares[0].End) > 0 {
		return 0, false
	}
	guard := compares[0]
	isMod := guard.Target == request.Mod || guard.Target == request.Create && guard.Number == 0
	return guard.Number, isMod && guard.Relation == request.Equal && guard.HasOperand
}

// followKey finds what became of the witness's key after its entry.
func (c *checker) followKey(w *Witness, r *Result) {
	a, index := &r.Alignment, w.Entry.Index
	seenAt := min(max(c.db.Compacted, a.revisionAfter(index)), c.top)
	stored := int64(0)
	if record := c.db.Get(c.db.Table.Intern(w.Entry.Key), seenAt); record != nil {
		stored = record.Revision
	}
	// A key that still has the revision which the entry requires was not written since.
	if w.HasGuard && w.Guard != 0 && stored == w.Guard {
		w.SeenAt, w.Stored = seenAt, stored
		return
	}
	if a.revisionAfter(index) == 0 || r.First().Entry.Index == 0 {
		return
	}
	for later := index + 1; later <= c.end && a.revisionAfter(later-1) < seenAt && !c.interrupted(later); later++ {
		// An entry that found nothing to delete would have removed the key from a sound member too.
		mayHaveWritten := a.Outcome(later) == model.Wrote || a.Outcome(later) == model.NotKnown
		if !c.mayWriteKey(later, w.Entry, mayHaveWritten, mayHaveWritten || stored == 0) {
			continue
		}
		if guard, found := c.guardOf(later, w.Entry.Key); found && w.HasGuard && guard == w.Guard && a.Outcome(later) == model.Wrote {
			w.Rival = Match{later, a.Revision(later)}
		}
		return
	}
	w.SeenAt, w.Stored = seenAt, stored
}

func (c *checker) mayWriteKey(index uint64, of Entry, byPut, byDelete bool) bool {
	step := c.step(index)
	if step.Kind == wal.LeaseRevoke {
		return byDelete && step.Lease == of.Lease
	}
	return slices.ContainsFunc(step.Op.Writes(), func(op *request.Op) bool {
		return op.Contains(of.Key) && (op.Type == request.Put && byPut || op.Type == request.Delete && byDelete)
	})
}
