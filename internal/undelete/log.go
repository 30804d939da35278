package undelete

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// sweep is an entry that may have deleted keys without naming them: a range, or those of a lease.
type sweep struct {
	span     request.Span
	lease    int64
	index    uint64
	revision int64
}

// readLog adds to the trails the entries that may have written, and whose records no layer is sure to have.
func (s *scene) readLog() (sweeps []sweep) {
	for index := s.entries.First; index <= s.entries.Last && s.logger != nil && s.ctx.Err() == nil; index++ {
		outcome, revision := s.outcomeOf(index)
		isSettled := outcome != model.NotKnown && (revision == 0 || s.isWhole(revision))
		if isSettled || !request.CanWrite(s.entries.Kind(index)) {
			continue
		}
		step := s.cursor.StepAt(s.entries, index)
		if step.Kind == wal.LeaseRevoke {
			sweeps = append(sweeps, sweep{lease: step.Lease, index: index, revision: revision})
		}
		ops := step.Op.Writes()
		for _, op := range ops {
			switch {
			case len(op.End) > 0:
				span := request.Span{Key: bytes.Clone(op.Key), End: bytes.Clone(op.End)}
				sweeps = append(sweeps, sweep{span: span, index: index, revision: revision})
			case s.wants(op.Key) && !op.IgnoreValue:
				s.log(step, op, revision, revision != 0 && len(ops) == 1)
			}
		}
	}
	return sweeps
}

func (s *scene) log(step *raftlog.Step, op *request.Op, revision int64, isProved bool) {
	key, index := s.in.Table.Intern(op.Key), step.Entry.Index
	if index <= s.index && s.isLive(key) {
		return
	}
	_, guard := step.Op.Guard()
	w := write{from: FromLog, member: s.logger, index: index, guard: guard, isOpen: !isProved}
	w.Record = keyspace.Record{Key: key, Revision: revision, Tombstone: op.Type == request.Delete}
	if !w.Tombstone {
		w.Value, w.Size, w.Lease = keyspace.FingerprintOf(op.Value), uint32(len(op.Value)), op.Lease
		w.Source, w.Offset = step.Source, int64(index)
	}
	t := s.trailOf(key)
	// Of two that require the same revision, the second comes too late.
	if n := len(t.logged); n > 0 && w.isOpen && w.guard != 0 && w.guard <= t.logged[n-1].guard {
		return
	}
	t.logged = append(t.logged[max(len(t.logged)-longestTrail, 0):], w)
}

// applySweeps adds each sweep to the trails of the keys in its reach, and returns those of ranges that are wanted.
func (s *scene) applySweeps(sweeps []sweep) (ofRanges []uint64) {
	table := s.in.Table
	var byLease map[int64][]keyspace.KeyID
	var sorted []keyspace.KeyID
	if len(sweeps) > 0 {
		s.addLiveKeysIfSwept(sweeps[len(sweeps)-1])
		sorted, byLease = slices.Collect(maps.Keys(s.trails)), map[int64][]keyspace.KeyID{}
		table.Sort(sorted)
	}
	for _, key := range sorted {
		if last := s.trails[key].lastPut(); last != nil && last.Lease != 0 {
			byLease[last.Lease] = append(byLease[last.Lease], key)
		}
	}
	for _, w := range sweeps {
		reached := byLease[w.lease]
		if w.lease == 0 {
			first, _ := slices.BinarySearchFunc(sorted, w.span.Key, func(key keyspace.KeyID, start []byte) int {
				return bytes.Compare(table.Key(key), start)
			})
			end := first
			for end < len(sorted) && w.span.Contains(table.Key(sorted[end])) {
				end++
			}
			if reached = sorted[first:end]; s.Keys == nil || s.Keys.Overlaps(w.span) {
				ofRanges = append(ofRanges, w.index)
			}
		}
		for _, key := range reached {
			s.trails[key].sweep(write{Record: keyspace.Record{Key: key, Revision: w.revision, Tombstone: true}, index: w.index, isOpen: true})
		}
	}
	return slices.Compact(ofRanges)
}

// addLiveKeysIfSwept gives a trail to every live key, if the last sweep is one that could not be replayed.
func (s *scene) addLiveKeysIfSwept(last sweep) {
	if last.index <= s.index {
		return
	}
	for record := range s.present.Live(s.present.Head) {
		if s.wants(s.in.Table.Key(record.Key)) {
			s.trailOf(record.Key).store(write{Record: *record, from: s.layers[0].from, member: s.member})
		}
	}
}

func (t *trail) lastPut() *write {
	for _, writes := range [][]write{t.logged, t.stored} {
		for i := range slices.Backward(writes) {
			if !writes[i].Tombstone {
				return &writes[i]
			}
		}
	}
	return nil
}

// sweep adds a deletion, unless it would only follow another.
func (t *trail) sweep(w write) {
	at, _ := slices.BinarySearchFunc(t.logged, w.index, func(other write, index uint64) int { return cmp.Compare(other.index, index) })
	isBeforeLastRecord := w.Revision != 0 && len(t.stored) > 0 && w.Revision <= t.stored[len(t.stored)-1].Revision
	if hasValue := at > 0 && !t.logged[at-1].Tombstone || at == 0 && len(t.stored) > 0; hasValue && !isBeforeLastRecord {
		t.logged = slices.Insert(t.logged, at, w)
	}
}
