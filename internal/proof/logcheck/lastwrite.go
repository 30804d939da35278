package logcheck

import (
	"cmp"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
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

// lastWrites is a pass over the entries before a walk, from the last one down. If the last entry that
// could touch a key is a plain put or delete, the db must show its result whatever the keys were before.
type lastWrites struct {
	start point
	// keys[i] is the one key that entry start.index-i writes, noKey or severalKeys; and isChecked[i]
	// whether that write was held against the db.
	keys      []keyspace.KeyID
	isChecked []bool
	// isWritten tells by key whether one of those entries names it, and deleted has their ranges.
	isWritten []bool
	deleted   []request.Span
	// wrong is the earliest write that the db lacks, or nil.
	wrong *lastWrite
	// dependsOnLater is set if a record after the start has cleared an entry.
	dependsOnLater bool
}

const (
	noKey = keyspace.KeyID(math.MaxUint32 - iota)
	severalKeys
)

// next is the entry that the pass is to read next.
func (p *lastWrites) next() uint64 { return p.start.index - uint64(len(p.keys)) }

// mayPut reports whether the entry at index may put one of the keys. If it was not read, it may.
func (p *lastWrites) mayPut(index uint64, keys map[keyspace.KeyID]bool) bool {
	if index > p.start.index || index <= p.next() {
		return true
	}
	key := p.keys[p.start.index-index]
	return key == severalKeys || keys[key]
}

// checkLastWrites adds to a walk what the entries before it show.
func (s *anchorSearch) checkLastWrites(result *Result) {
	c, pass := s.c, s.lastWritesBefore(&result.Alignment)
	for _, isChecked := range pass.isChecked {
		if isChecked {
			result.KeysChecked++
		}
	}
	// A value from within the walk means that the walk starts too early, and says nothing of the write.
	if pass.wrong == nil || c.isLogged(pass.wrong.stored, pass.start.index+1, c.end) {
		return
	}
	fault := s.explainLastWrite(pass.wrong, cmp.Or(s.uniqueMatchesOf(result).first, c.db.Head+1))
	if first := result.First(); first != nil && first.Kind == Departed && !first.At.IsExact() {
		// This says more about the same fault.
		result.Faults, result.FaultCount = result.Faults[1:], result.FaultCount-1
	}
	result.putFirst(fault, nil)
}

// lastWritesBefore makes the pass for a walk, unless that was the last one to be made.
func (s *anchorSearch) lastWritesBefore(a *Alignment) *lastWrites {
	c, start := s.c, point{a.start, a.FirstRevision()}
	if s.lastWrites != nil && s.lastWrites.start == start {
		return s.lastWrites
	}
	pass := &lastWrites{start: start}
	// Where nothing can refuse a write, the pass depends on nothing but entries and records.
	isSharable := s.control.IsUnrestricted()
	if isSharable {
		pass = cmp.Or(c.cache.peerLastWrites(start, c.log.First), pass)
	}
	for index := pass.next(); index >= c.log.First && !c.interrupted(index); index-- {
		if len(pass.deleted) >= c.limits.ranges {
			break
		}
		key, isChecked := noKey, false
		if c.canWrite(index) || c.log.Kind(index) == wal.Unknown {
			step := c.step(index)
			if step.Kind == wal.Unknown {
				break
			}
			key, isChecked = s.readLastWrites(pass, step)
		}
		pass.keys, pass.isChecked = append(pass.keys, key), append(pass.isChecked, isChecked)
	}
	s.lastWrites = pass
	if isSharable && c.cache != nil && pass.wrong == nil && !pass.dependsOnLater {
		c.cache.lastWrites = pass
	}
	return pass
}

func (s *anchorSearch) readLastWrites(pass *lastWrites, step *raftlog.Step) (onlyKey keyspace.KeyID, isChecked bool) {
	c, at, onlyKey := s.c, pass.start.revision, noKey
	for _, op := range step.Op.Writes() {
		if len(op.End) > 0 {
			pass.deleted = append(pass.deleted, request.Span{Key: slices.Clone(op.Key), End: slices.Clone(op.End)})
			continue
		}
		key := c.db.Table.Intern(op.Key)
		if onlyKey == noKey {
			onlyKey = key
		} else {
			onlyKey = severalKeys
		}
		holdsKey := func(span request.Span) bool { return span.Contains(op.Key) }
		isLast := !pass.names(key) && !slices.ContainsFunc(pass.deleted, holdsKey)
		pass.isWritten = append(pass.isWritten, make([]bool, max(0, int(key)+1-len(pass.isWritten)))...)
		pass.isWritten[key] = true
		// A revoke names no key and deletes those with its lease, so a put with a lease is not plain.
		isPlain := op == &step.Op && op.Lease == 0 && !op.IgnoreValue && !op.IgnoreLease
		if !isLast || !isPlain || c.model.Predict(step, c.at(at), s.control).MayRefuse() {
			continue
		}
		isChecked = true
		switch stored := c.db.Get(key, at); {
		case isResultOf(op, stored):
			if stored != nil && pass.wrong != nil {
				pass.wrong.newestBefore = max(pass.wrong.newestBefore, stored.Revision)
				pass.wrong.oldestBefore = stored.Revision
			}
		case c.showsAfter(op, at):
			pass.dependsOnLater = true
		default:
			pass.wrong = &lastWrite{index: step.Entry.Index, stored: stored, size: len(op.Value)}
		}
	}
	return onlyKey, isChecked
}

func (p *lastWrites) names(key keyspace.KeyID) bool {
	return int(key) < len(p.isWritten) && p.isWritten[key]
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
	for record := range c.db.NewestFirst(c.db.Table.Intern(op.Key)) {
		if record.Revision <= at {
			break
		}
		if record.Tombstone {
			record = nil
		}
		if isResultOf(op, record) {
			return true
		}
	}
	return false
}

// explainLastWrite tells a write that is absent from a record that was changed afterwards. latest is
// a revision that is known to come after the entry.
func (s *anchorSearch) explainLastWrite(w *lastWrite, latest int64) Fault {
	fault := Fault{Kind: Skipped, At: proof.AtOrBefore(latest), Entry: s.c.describe(w.index, nil), Count: 1}
	switch {
	case w.stored == nil || fault.Entry.IsDelete:
	case w.stored.Revision < w.newestBefore || s.c.isLogged(w.stored, s.c.log.First, w.index-1):
		// The key still has the value from before the entry.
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
