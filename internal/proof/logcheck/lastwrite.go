package logcheck

import (
	"cmp"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// lastWrite is a key's last write before the walk, where that cannot have been refused.
type lastWrite struct {
	index uint64
	// stored is the key's value at the start of the walk, or nil.
	stored *keyspace.Record
	size   int
	// newestBefore and oldestBefore are the extremes among the revisions of earlier ones that it shows; or 0.
	newestBefore, oldestBefore int64
}

// checkLastWrites covers the entries before the walk's start. If the last one that could touch a key
// is a plain put or delete, the db must show its result whatever the keys were before it.
func (s *anchorSearch) checkLastWrites(result *Result) {
	c, at := s.c, result.Alignment.FirstRevision()
	var earliest *lastWrite
	for index, op := range s.certainLastWrites(result.Alignment.start, at) {
		result.KeysChecked++
		stored := c.db.Get(c.db.Table.Intern(op.Key), at)
		switch {
		case isResultOf(op, stored):
			if stored != nil && earliest != nil {
				earliest.newestBefore, earliest.oldestBefore = max(earliest.newestBefore, stored.Revision), stored.Revision
			}
		case !c.showsAfter(op, at):
			earliest = &lastWrite{index: index, stored: stored, size: len(op.Value)}
		}
	}
	// A value from within the walk means that the walk starts too early, and says nothing of the write.
	if earliest == nil || c.isLogged(earliest.stored, result.Alignment.start+1, c.end) {
		return
	}
	fault := s.explainLastWrite(earliest, cmp.Or(s.uniqueMatchesOf(result).first, c.db.Head+1))
	if first := result.First(); first != nil && first.Kind == Departed && !first.At.IsExact() {
		// This says more about the same fault.
		result.Faults, result.FaultCount = result.Faults[1:], result.FaultCount-1
	}
	result.putFirst(fault, nil)
}

func isResultOf(op *request.Op, stored *keyspace.Record) bool {
	if op.Type == request.Delete || stored == nil {
		return op.Type == request.Delete && stored == nil
	}
	return stored.Value == keyspace.FingerprintOf(op.Value) && stored.Lease == 0
}

// showsAfter reports whether some revision after at is the result of op. The walk may have credited that
// revision to a later entry that asks for the same.
func (c *checker) showsAfter(op *request.Op, at int64) bool {
	key := c.db.Table.Intern(op.Key)
	for record := c.db.Last(key, c.db.Head); record != nil && record.Revision > at; record = c.db.Last(key, record.Revision-1) {
		if record.Tombstone && op.Type == request.Delete || !record.Tombstone && isResultOf(op, record) {
			return true
		}
	}
	return false
}

// certainLastWrites yields, from the entry at last down, each plain put or delete that no later entry
// up to last can have undone. An op lasts until the next is yielded.
func (s *anchorSearch) certainLastWrites(last uint64, at int64) iter.Seq2[uint64, *request.Op] {
	return func(yield func(uint64, *request.Op) bool) {
		c := s.c
		isRewritten := make([]bool, c.db.Table.Len())
		var deleted []request.Span
		for index := last; index >= c.log.First && len(deleted) < c.limits.ranges && !c.interrupted(index); index-- {
			if !c.canWrite(index) && c.log.Kind(index) != wal.Unknown {
				continue
			}
			step := c.step(index)
			if step.Kind == wal.Unknown {
				return
			}
			for _, op := range step.Op.Writes() {
				if len(op.End) > 0 {
					deleted = append(deleted, request.Span{Key: slices.Clone(op.Key), End: slices.Clone(op.End)})
					continue
				}
				key := c.db.Table.Intern(op.Key)
				isRewritten = append(isRewritten, make([]bool, max(0, int(key)+1-len(isRewritten)))...)
				isLast := !isRewritten[key] && !slices.ContainsFunc(deleted, func(span request.Span) bool { return span.Contains(op.Key) })
				isRewritten[key] = true
				// A revoke names no key and deletes those with its lease, so a put with a lease is not plain.
				isPlain := op == &step.Op && op.Lease == 0 && !op.IgnoreValue && !op.IgnoreLease
				if isLast && isPlain && !c.model.Predict(step, c.at(at), s.control).MayRefuse() && !yield(index, op) {
					return
				}
			}
		}
	}
}

// explainLastWrite tells a write that is absent from a record that was changed afterwards. latest is
// a revision that is known to come after the entry.
func (s *anchorSearch) explainLastWrite(w *lastWrite, latest int64) Fault {
	fault := Fault{Kind: Skipped, At: proof.AtOrBefore(latest), Entry: s.c.describe(w.index, nil), Count: 1}
	switch {
	case w.stored == nil || fault.Entry.IsDelete || w.stored.Revision < w.newestBefore || s.c.isLogged(w.stored, s.c.log.First, w.index-1):
		// The key is as it was before the entry.
	case w.oldestBefore != 0 && w.oldestBefore < w.stored.Revision && w.size == int(w.stored.Size):
		// The record was written within the log, by no put of that value.
		fault.Kind, fault.At = Altered, proof.At(w.stored.Revision, w.index)
	case w.size == int(w.stored.Size):
		fault.Kind = Departed
	}
	return fault
}

// isLogged reports whether one of the entries first to last asks for a record's key and value.
func (c *checker) isLogged(stored *keyspace.Record, first, last uint64) bool {
	if stored == nil {
		return false
	}
	for _, logged := range c.loggedPuts(first, last) {
		if logged == putOf(stored) {
			return true
		}
	}
	return false
}
