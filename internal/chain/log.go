// Package chain turns WALs into unbroken runs of committed entries, borrowing from a peer's log
// where a member's own has a gap, and finds where two logs contradict each other.
//
// Only entries known to be committed take part: tails and overwritten entries prove nothing.
package chain

import (
	"errors"
	"slices"
	"sort"

	"github.com/etcd-forensics/etcd-forensics/internal/history"
	"github.com/etcd-forensics/etcd-forensics/internal/request"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Log is one member's WAL with what its db adds to it.
type Log struct {
	*wal.Log
	// Trusted is the last index known to be committed.
	Trusted uint64
	// RestoredAt is the index of the snapshot that `snapshot restore` wrote, or 0. Such a log
	// starts at index 1 although its db did not start empty.
	RestoredAt uint64

	source uint16
}

// NewLog wraps a WAL. applied and term come from the db, and are 0 where unknown.
func NewLog(log *wal.Log, applied, term uint64, catalog *history.Catalog) *Log {
	l := &Log{Log: log, Trusted: log.Committed}
	// A change of the commit index alone is not flushed, so the db often knows of a later one.
	if entry := log.Find(applied); entry != nil && (term == 0 || term == entry.Term) {
		l.Trusted = max(l.Trusted, applied)
	}
	for _, snapshot := range log.Snapshots {
		founding := log.Between(1, snapshot.Index)
		if snapshot.Term == 1 && uint64(len(founding)) == snapshot.Index && !snapshot.Received &&
			!slices.ContainsFunc(founding, func(e wal.Entry) bool { return e.Kind != wal.ConfChange }) {
			l.RestoredAt = snapshot.Index
		}
	}
	l.source = catalog.AddSource(l.valueOf)
	return l
}

func (l *Log) valueOf(record *history.Record) ([]byte, error) {
	if entry := l.Find(uint64(record.Offset)); entry != nil {
		payload, err := l.NewReader().Payload(entry)
		if err != nil {
			return nil, err
		}
		decoded := request.Decode(entry.Kind, payload)
		for _, op := range decoded.Op.Writes() {
			if history.SumOf(op.Value) == record.Value {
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
	if n := len(l.Entries); n > 0 {
		last = l.Entries[n-1].Index
	}
	for _, snapshot := range l.Snapshots {
		last = max(last, snapshot.Index)
	}
	return last
}

// Runs splits the committed entries at the gaps.
func (l *Log) Runs() [][]wal.Entry {
	var runs [][]wal.Entry
	for rest := l.Between(0, l.Trusted); len(rest) > 0; {
		n := sort.Search(len(rest), func(i int) bool { return rest[i].Index != rest[0].Index+uint64(i) })
		runs, rest = append(runs, rest[:n]), rest[n:]
	}
	return runs
}

// Agreement is how the committed entries of two logs relate.
type Agreement struct {
	Shared int // equal entries
	// Conflicts counts the indexes at which they differ, from FirstConflict to LastConflict.
	Conflicts                   int
	FirstConflict, LastConflict uint64
	// Joined is set if the logs are parts of one log, so that one can fill the other's gaps.
	Joined bool
}

// Agree compares two logs by term and payload: after a wiped disk or a forced new cluster,
// different entries can share both index and term.
func Agree(a, b *Log) Agreement {
	var result Agreement
	left, right := a.Between(0, a.Trusted), b.Between(0, b.Trusted)
	for len(left) > 0 && len(right) > 0 {
		x, y := &left[0], &right[0]
		if x.Index <= y.Index {
			left = left[1:]
		}
		if y.Index <= x.Index {
			right = right[1:]
		}
		switch {
		case x.Index != y.Index:
		case x.Term == y.Term && x.Fingerprint == y.Fingerprint:
			result.Shared++
		default:
			if result.Conflicts++; result.Conflicts == 1 {
				result.FirstConflict = x.Index
			}
			result.LastConflict = x.Index
		}
	}
	result.Joined = a.ClusterID == b.ClusterID && result.Conflicts == 0 && (result.Shared > 0 || a.resumes(b) || b.resumes(a))
	return result
}

// resumes reports whether l has a snapshot of an entry that other holds.
func (l *Log) resumes(other *Log) bool {
	return slices.ContainsFunc(l.Snapshots, func(snapshot wal.Snapshot) bool {
		entry := other.Find(snapshot.Index)
		return entry != nil && entry.Term == snapshot.Term
	})
}
