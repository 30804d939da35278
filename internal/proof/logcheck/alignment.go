package logcheck

import (
	"slices"
	"sort"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// Alignment ties a member's revisions to raft indexes. The zero value knows nothing.
type Alignment struct {
	start uint64
	// revisions[i] is the revision after entry start+i, and outcomes[i] what that entry did.
	revisions []int64
	outcomes  []model.Outcome
	// unproved holds, in order, the runs of entries on which explanations that fit the db disagree.
	// The slices hold one of those explanations, which no exported method gives away.
	unproved []raftlog.Run
}

// NewAlignment returns the alignment in which revisions[i] and outcomes[i] belong to entry start+i.
func NewAlignment(start uint64, revisions []int64, outcomes []model.Outcome, unproved ...raftlog.Run) Alignment {
	return Alignment{start, revisions, outcomes, unproved}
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

// Unproved returns the runs of entries whose outcome is not proved. The revisions before and after each are.
func (a *Alignment) Unproved() []raftlog.Run { return a.unproved }

// UnprovedAround returns the one of those that holds index. First is 0 if none does.
func (a *Alignment) UnprovedAround(index uint64) raftlog.Run {
	at := sort.Search(len(a.unproved), func(i int) bool { return a.unproved[i].Last >= index })
	if at == len(a.unproved) || !a.unproved[at].Holds(index) {
		return raftlog.Run{}
	}
	return a.unproved[at]
}

// IsUnproved reports whether explanations that fit the db disagree on what the entry at index did.
func (a *Alignment) IsUnproved(index uint64) bool { return a.UnprovedAround(index).First != 0 }

// Revision returns the revision after the entry at index, or 0 if that is not proved.
func (a *Alignment) Revision(index uint64) int64 {
	if run := a.UnprovedAround(index); run.First != 0 && index != run.Last {
		return 0
	}
	return a.revisionAfter(index)
}

// Outcome returns what the entry at index did, or NotKnown if that is not proved.
func (a *Alignment) Outcome(index uint64) model.Outcome {
	if a.IsUnproved(index) {
		return model.NotKnown
	}
	return a.outcomeOf(index)
}

// Index returns the entry that brought the member to a revision, or 0 if that is not proved.
func (a *Alignment) Index(revision int64) uint64 {
	if index := a.writerOf(revision); !a.IsUnproved(index) {
		return index
	}
	return 0
}

// CandidatesFor returns the unproved entries of which one made a revision. First is 0 if there are none.
func (a *Alignment) CandidatesFor(revision int64) raftlog.Run {
	return a.UnprovedAround(a.writerOf(revision))
}

// Before returns the part that concerns the entries before index.
func (a *Alignment) Before(index uint64) *Alignment {
	count := min(max(index, a.start)-a.start, uint64(len(a.revisions)))
	unproved := slices.DeleteFunc(slices.Clone(a.unproved), func(run raftlog.Run) bool { return run.First >= index })
	return &Alignment{a.start, a.revisions[:count], a.outcomes[:count], unproved}
}

// withoutIdle returns a copy that keeps only the writes and the refusals among the outcomes.
func (a *Alignment) withoutIdle() *Alignment {
	kept := *a
	kept.outcomes = slices.Clone(a.outcomes)
	for i, outcome := range kept.outcomes {
		if outcome != model.Wrote && !outcome.IsRefusal() {
			kept.outcomes[i] = model.NotKnown
		}
	}
	return &kept
}

// from returns the part that concerns the entries after index.
func (a *Alignment) from(index uint64) Alignment {
	later := Alignment{index, slices.Clone(a.revisions[index-a.start:]), slices.Clone(a.outcomes[index-a.start:]), nil}
	later.outcomes[0] = model.NotKnown
	for _, run := range a.unproved {
		if run.First > index {
			later.unproved = append(later.unproved, run)
		}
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

// leaveOut marks a run of entries as unproved. One that overlaps others becomes one with them.
func (a *Alignment) leaveOut(run raftlog.Run) {
	if run.First == 0 {
		return
	}
	first := sort.Search(len(a.unproved), func(i int) bool { return a.unproved[i].Last >= run.First })
	end := first
	for ; end < len(a.unproved) && a.unproved[end].First <= run.Last; end++ {
		run = run.Joined(a.unproved[end])
	}
	a.unproved = slices.Replace(a.unproved, first, end, run)
}

// prepend puts in front an alignment that ends where a starts.
func (a *Alignment) prepend(earlier Alignment) {
	last := len(earlier.revisions) - 1
	a.start, a.outcomes[0] = earlier.start, earlier.outcomes[last]
	a.unproved = slices.Insert(a.unproved, 0, earlier.unproved...)
	a.revisions = slices.Insert(a.revisions, 0, earlier.revisions[:last]...)
	a.outcomes = slices.Insert(a.outcomes, 0, earlier.outcomes[:last]...)
}
