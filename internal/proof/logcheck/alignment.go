package logcheck

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// Alignment ties a member's revisions to raft indexes. The zero value knows nothing.
type Alignment struct {
	start uint64
	// revisions[i] is the revision after entry start+i, and outcomes[i] what that entry did.
	revisions []int64
	outcomes  []model.Outcome
	// unproved holds the entries on which explanations that fit the db disagree, if there are any.
	// The slices hold one of those explanations, which no exported method gives away.
	unproved raftlog.Run
}

// NewAlignment returns the alignment in which revisions[i] and outcomes[i] belong to entry start+i.
func NewAlignment(start uint64, revisions []int64, outcomes []model.Outcome) Alignment {
	return Alignment{start: start, revisions: revisions, outcomes: outcomes}
}

func alignmentFrom(index uint64, revision int64) Alignment {
	return NewAlignment(index, []int64{revision}, []model.Outcome{model.NotKnown})
}

// IsEmpty reports whether nothing is known.
func (a *Alignment) IsEmpty() bool { return len(a.revisions) == 0 }

// Start is the index after which it begins.
func (a *Alignment) Start() uint64 { return a.start }

// End is the last index that it holds.
func (a *Alignment) End() uint64 { return a.start + uint64(max(len(a.revisions), 1)) - 1 }

// FirstRevision is the revision at Start, or 0 if it is empty.
func (a *Alignment) FirstRevision() int64 { return a.revisionAfter(a.start) }

// Unproved returns the entries between Start and End whose outcome is not proved; First is 0 if none.
func (a *Alignment) Unproved() raftlog.Run { return a.unproved }

// Revision returns the revision after the entry at index, or 0 if that is not proved.
func (a *Alignment) Revision(index uint64) int64 {
	if a.unproved.Holds(index) && index != a.unproved.Last {
		return 0
	}
	return a.revisionAfter(index)
}

// Outcome returns what the entry at index did, or NotKnown if that is not proved.
func (a *Alignment) Outcome(index uint64) model.Outcome {
	if a.unproved.Holds(index) {
		return model.NotKnown
	}
	return a.outcomeOf(index)
}

// Index returns the entry that brought the member to a revision, or 0 if that is not proved.
func (a *Alignment) Index(revision int64) uint64 {
	if index := a.writerOf(revision); !a.unproved.Holds(index) {
		return index
	}
	return 0
}

// Before returns the part that concerns the entries before index.
func (a *Alignment) Before(index uint64) *Alignment {
	count := min(max(index, a.start)-a.start, uint64(len(a.revisions)))
	return &Alignment{a.start, a.revisions[:count], a.outcomes[:count], a.unproved}
}

// from returns the part that concerns the entries after index.
func (a *Alignment) from(index uint64) Alignment {
	later := Alignment{index, a.revisions[index-a.start:], slices.Clone(a.outcomes[index-a.start:]), raftlog.Run{}}
	later.outcomes[0] = model.NotKnown
	if a.unproved.First > index {
		later.unproved = a.unproved
	}
	return later
}

func (a *Alignment) revisionAfter(index uint64) int64 {
	if index-a.start >= uint64(len(a.revisions)) {
		return 0
	}
	return a.revisions[index-a.start]
}

func (a *Alignment) outcomeOf(index uint64) model.Outcome {
	if index-a.start >= uint64(len(a.outcomes)) {
		return model.NotKnown
	}
	return a.outcomes[index-a.start]
}

func (a *Alignment) writerOf(revision int64) uint64 {
	at, _ := slices.BinarySearch(a.revisions, revision)
	if at == 0 || at == len(a.revisions) {
		return 0
	}
	return a.start + uint64(at)
}

func (a *Alignment) reserve(entries uint64) {
	a.revisions, a.outcomes = slices.Grow(a.revisions, int(entries)), slices.Grow(a.outcomes, int(entries))
}

func (a *Alignment) add(revision int64, outcome model.Outcome) {
	a.revisions, a.outcomes = append(a.revisions, revision), append(a.outcomes, outcome)
}

// leaveOut marks a run of entries as unproved, with whatever lies between it and an earlier such run.
func (a *Alignment) leaveOut(run raftlog.Run) {
	if run.First != 0 {
		a.unproved = cmp.Or(a.unproved, run).Joined(run)
	}
}

// prepend puts in front an alignment that ends where a starts.
func (a *Alignment) prepend(earlier Alignment) {
	last := len(earlier.revisions) - 1
	a.start, a.outcomes[0] = earlier.start, earlier.outcomes[last]
	a.revisions = slices.Insert(a.revisions, 0, earlier.revisions[:last]...)
	a.outcomes = slices.Insert(a.outcomes, 0, earlier.outcomes[:last]...)
}
