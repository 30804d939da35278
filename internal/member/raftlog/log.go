package raftlog

import (
	"errors"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Log is one member's WAL with what its db adds to it.
type Log struct {
	*wal.Log
	// CommittedTo is the last index known to be committed.
	CommittedTo uint64
	// RestoredAt is the index of the snapshot that `snapshot restore` wrote, or 0. Such a log
	// starts at index 1 although its db did not start empty.
	RestoredAt uint64

	source uint16
}

// NewLog wraps a WAL. applied and term come from the db, and are 0 where unknown.
func NewLog(log *wal.Log, applied, term uint64, table *keyspace.KeyTable) *Log {
	l := &Log{Log: log, CommittedTo: log.Committed}
	// A change of the commit index alone is not flushed, so the db often knows of a later one.
	if entry := log.Find(applied); entry != nil && (term == 0 || term == entry.Term) {
		l.CommittedTo = max(l.CommittedTo, applied)
	}
	for _, snapshot := range log.Snapshots {
		if snapshot.Term == 1 && !snapshot.Received && l.CountOf(wal.ConfChange, 1, snapshot.Index) == snapshot.Index {
			l.RestoredAt = snapshot.Index
		}
	}
	l.source = table.Values.AddSource(l.valueOf)
	return l
}

func (l *Log) valueOf(record *keyspace.Record) ([]byte, error) {
	if entry := l.Find(uint64(record.Offset)); entry != nil {
		payload, err := l.NewReader().Payload(entry)
		if err != nil {
			return nil, err
		}
		decoded := request.Decode(entry.Kind, payload)
		for _, op := range decoded.Op.Writes() {
			if keyspace.FingerprintOf(op.Value) == record.Value {
				return op.Value, nil
			}
		}
	}
	return nil, errors.New("the log no longer holds a value that it held")
}

// HasPayloads is false for the log of a digest.
func (l *Log) HasPayloads() bool { return len(l.Segments) > 0 }

// Last is the highest index that the log accounts for, by an entry or a snapshot.
func (l *Log) Last() uint64 {
	last := uint64(0)
	if n := len(l.Stretches); n > 0 {
		last = l.Stretches[n-1].Last
	}
	for _, snapshot := range l.Snapshots {
		last = max(last, snapshot.Index)
	}
	return last
}

// First is the index of the first entry, or 0.
func (l *Log) First() uint64 {
	if len(l.Stretches) == 0 {
		return 0
	}
	return l.Stretches[0].First
}

// Run is the entries First to Last, without a gap.
type Run struct{ First, Last uint64 }

// Holds reports whether index is one of the entries.
func (r Run) Holds(index uint64) bool { return r.First <= index && index <= r.Last && index > 0 }

// Joined returns the shortest run that holds both.
func (r Run) Joined(other Run) Run { return Run{min(r.First, other.First), max(r.Last, other.Last)} }

// Runs splits the entries up to last at the gaps.
func (l *Log) Runs(last uint64) []Run {
	var runs []Run
	for i := 0; i < len(l.Stretches) && l.Stretches[i].First <= last; i++ {
		s := &l.Stretches[i]
		if len(runs) == 0 || runs[len(runs)-1].Last+1 != s.First {
			runs = append(runs, Run{First: s.First})
		}
		runs[len(runs)-1].Last = min(s.Last, last)
	}
	return runs
}

// Count is the number of entries after index after, up to last.
func (l *Log) Count(after, last uint64) (count uint64) {
	for _, run := range l.Runs(last) {
		count += max(run.Last, after) - max(run.First-1, after)
	}
	return count
}

// Covers reports whether the log holds every entry after index after, up to last.
func (l *Log) Covers(after, last uint64) bool {
	return last <= after || l.Count(after, last) == last-after
}

// CountOf is the number of entries of a kind from first to last.
func (l *Log) CountOf(kind wal.Kind, first, last uint64) (count uint64) {
	for range l.Between(first, last, kind) {
		count++
	}
	return count
}

// FirstOf returns the index of the first entry of one of the kinds from first to last, or 0.
func (l *Log) FirstOf(first, last uint64, kinds ...wal.Kind) uint64 {
	for entry := range l.Between(first, last, kinds...) {
		return entry.Index
	}
	return 0
}
