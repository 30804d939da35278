package raftlog

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/wal"
)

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
	for left, right := a.Stretches, b.Stretches; len(left) > 0 && len(right) > 0; {
		x, y := &left[0], &right[0]
		if x.Last <= y.Last {
			left = left[1:]
		}
		if y.Last <= x.Last {
			right = right[1:]
		}
		result.compare(x, y, max(x.First, y.First), min(x.Last, y.Last, a.CommittedTo, b.CommittedTo))
	}
	meet := result.Shared > 0 || a.resumes(b) || b.resumes(a)
	result.Joined = a.ClusterID == b.ClusterID && result.Conflicts == 0 && meet
	return result
}

func (a *Agreement) compare(x, y *wal.Stretch, first, last uint64) {
	if first <= last && x.Same(y) {
		a.Shared += int(last - first + 1)
		return
	}
	for index := first; index <= last; index++ {
		if x.Term == y.Term && isSameEntry(x.Entry(index), y.Entry(index)) {
			a.Shared++
			continue
		}
		a.Conflicts++
		if a.Conflicts == 1 {
			a.FirstConflict = index
		}
		a.LastConflict = index
	}
}

// isSameEntry compares the payloads of two entries. `etcdutl backup` empties those about membership.
func isSameEntry(a, b wal.Entry) bool {
	isEmptied := func(backup, original wal.Kind) bool {
		return backup == wal.Empty && slices.Contains([]wal.Kind{wal.ConfChange, wal.Cluster, wal.V2}, original)
	}
	if a.Fingerprint == b.Fingerprint {
		return true
	}
	return a.Term == b.Term && (isEmptied(a.Kind, b.Kind) || isEmptied(b.Kind, a.Kind))
}

// ConflictsAt reports whether l holds an entry at index, and whether other holds another payload there.
func (l *Log) ConflictsAt(other *Log, index uint64) (held, differs bool) {
	ours, theirs := stretchOf(l.Stretches, index), stretchOf(other.Stretches, index)
	if ours == nil || theirs == nil {
		return ours != nil, false
	}
	return true, !ours.Same(theirs) && !isSameEntry(ours.Entry(index), theirs.Entry(index))
}

// resumes reports whether l has a snapshot of an entry that other holds.
func (l *Log) resumes(other *Log) bool {
	return slices.ContainsFunc(l.Snapshots, func(snapshot wal.Snapshot) bool {
		entry := other.Find(snapshot.Index)
		return entry != nil && entry.Term == snapshot.Term
	})
}
