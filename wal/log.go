package wal

import (
	"errors"
	"io"
	"iter"
	"slices"
	"sort"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// Segment is one .wal file.
//
// If File also has a method NextData(offset int64) int64, which returns the first position at or
// after offset that is not in a hole, preallocated space is passed over without being read.
type Segment struct {
	Name string
	File io.ReaderAt
	Size int64
}

// Entry is a raft entry and where it lies.
type Entry struct {
	Index, Term uint64
	// Fingerprint is equal for entries with equal payloads. It is not keyed: do not publish it.
	Fingerprint [16]byte
	Offset      int64  // of its frame
	Size        uint32 // of its frame
	Segment     uint16 // position in Log.Segments
	Kind        Kind
}

// HardState is raft's persistent vote and commit position.
type HardState struct{ Term, Vote, Commit uint64 }

// Snapshot is the log's record of a raft snapshot.
type Snapshot struct {
	Index, Term      uint64
	Voters, Learners []uint64 // etcd 3.5 and later
	// Received is set if the snapshot replaced the log before it: it came from the leader.
	Received bool
}

// DamageKind tells an ordinary crash from the loss of data.
type DamageKind string

// The kinds of damage.
const (
	TornTail DamageKind = "torn-tail" // the last write never finished; etcd cuts it off at start
	Corrupt  DamageKind = "corrupt"
	Gap      DamageKind = "gap" // segments or entries are absent, and no snapshot explains it
)

// Damage is a part of the log that could not be used.
type Damage struct {
	Kind    DamageKind
	Segment int
	Offset  int64
	Reason  string // a clause in plain words that never quotes file content
	// After and Before are the indexes of the readable entries around it; 0 if there is none.
	After, Before uint64
}

// Log is an indexed WAL.
type Log struct {
	MemberID, ClusterID uint64
	Segments            []Segment `json:"-"`
	// Stretches are the effective log in index order. Snapshots and damage leave gaps between them.
	Stretches []Stretch `json:"-"`
	// Overwritten holds entries that a later leader or a snapshot replaced, in file order.
	Overwritten []Entry `json:"-"`
	// HardState is the last one written. Its Commit can trail what the member had applied.
	HardState HardState
	// Committed is the highest index up to which entries are known to be committed.
	Committed uint64
	Snapshots []Snapshot
	Damage    []Damage

	owned []io.Closer // the files that OpenFS opened
}

// Find returns the entry of the effective log with the given index, or nil.
func (l *Log) Find(index uint64) *Entry {
	if at := l.search(index); at < len(l.Stretches) && l.Stretches[at].First <= index {
		return new(l.Stretches[at].Entry(index))
	}
	return nil
}

// Between yields the entries of the effective log with first <= Index <= last. If kinds are
// given it yields only those, and passes quickly over the rest.
func (l *Log) Between(first, last uint64, kinds ...Kind) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		wanted := kindSetOf(kinds)
		for at := l.search(first); at < len(l.Stretches) && l.Stretches[at].First <= last; at++ {
			s := &l.Stretches[at]
			for index := max(first, s.First); index <= min(last, s.Last) && s.kindSet&wanted != 0; index++ {
				if (len(kinds) == 0 || slices.Contains(kinds, s.Kind(index))) && !yield(s.Entry(index)) {
					return
				}
			}
		}
	}
}

// search returns the position of the first stretch that ends at or after index.
func (l *Log) search(index uint64) int {
	return sort.Search(len(l.Stretches), func(i int) bool { return l.Stretches[i].Last >= index })
}

// Reader fetches payloads. It is fastest in index order, up or down, and is not safe for
// concurrent use.
type Reader struct {
	log     *Log
	segment int
	window  *readahead.Reader
}

// NewReader returns a Reader for the log's entries.
func (l *Log) NewReader() *Reader { return &Reader{log: l} }

// ErrChanged means that a file no longer holds what [Open] found in it.
var ErrChanged = errors.New("a WAL file changed while it was being read; work on a copy of a stopped member")

// Payload returns the entry's data, which can hold values and passwords. It lasts until the next call.
func (r *Reader) Payload(entry *Entry) ([]byte, error) {
	if int(entry.Segment) >= len(r.log.Segments) {
		return nil, ErrChanged
	}
	if r.window == nil || r.segment != int(entry.Segment) {
		segment := r.log.Segments[entry.Segment]
		r.segment, r.window = int(entry.Segment), readahead.New(segment.File, segment.Size)
	}
	frame, err := r.window.Slice(entry.Offset, int64(entry.Size))
	if err != nil {
		return nil, errors.Join(ErrChanged, err)
	}
	var stored record
	var decoded rawEntry
	if stored.parse(frame) != int64(len(frame)) || !decoded.parse(stored.data) || decoded.index != entry.Index {
		return nil, ErrChanged
	}
	return decoded.payload, nil
}
