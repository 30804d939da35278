package logcheck

import (
	"errors"
	"slices"
	"sync"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/rewind"
)

// Proposal is a start for a purged log, from which a plain replay arrives at the db. Other starts may
// do so too, so a replay from it is true only where Doubts says so.
type Proposal struct {
	// Start holds only the keys that the log names. The db's other keys have not changed since.
	Start *Checkpoint
	// Doubts takes a pass over the entries when it is first called.
	Doubts func() *rewind.Doubts
	// Course is what each entry did in that replay, whether that is proved or not.
	Course Alignment
	// made is what the replay wrote, in one part for each time that a key lost a write.
	made []written
}

// written is the records of a history from a position on.
type written struct {
	history *keyspace.History
	first   int
}

// verification replays a course with the ordinary model, which alone decides whether it is right.
type verification struct {
	*replayer
	course   *rewind.Course
	proposal *Proposal
	// first is the earliest entry that was checked.
	first uint64
	// made is the alignment of the replay.
	made Alignment
	// firstWritten is the position in the keys' history at which the replay's own records begin.
	firstWritten int
	// nextStored is the position of the db's first record that the replay has not reached.
	nextStored int

	isWrong bool
	// mayDiffer is set while an entry is applied of whose records one may be damaged.
	mayDiffer bool
	// count and concerned are the size of the first fault and a record that it concerns, and
	// erasedInput is as in checker.erasedInput.
	count       int64
	concerned   *keyspace.Record
	erasedInput int64
	// hasPassedFault is set once the first fault has ended.
	hasPassedFault bool
}

// verify returns nil unless a course leads to the db's keys at end.
func (s *anchorSearch) verify(course *rewind.Course, solution *rewind.Solution, end point) *verification {
	c, before := s.c, max(course.Steps[0].Index, 1)-1
	if solution.First <= course.Steps[0].Index {
		before = solution.First - 1
	}
	start := &Checkpoint{Origin: Proposed, Index: before, Keys: course.Start, Control: s.controlAfter(before)}
	v := &verification{course: course, first: solution.First, made: alignmentFrom(before, course.Start.Revision)}
	v.proposal = &Proposal{Start: start, Course: outline(start, course, end.index)}
	v.proposal.Doubts = sync.OnceValue(solution.Doubts)
	v.replayer = c.replayerFrom(start, Goal{Index: end.index, Follow: &v.proposal.Course}, reading{})
	v.control.lastAuthChange, v.onWrites = s.lastAuthChange, v.holdAgainstStored
	v.made.reserve(end.index - before)
	v.firstWritten, v.nextStored = course.Start.History.Len(), c.db.Search(course.Start.Revision+1)
	for steps := course.Steps; !v.isDone() && !v.isWrong; {
		var outcome model.Outcome
		if v.index++; len(steps) > 0 && steps[0].Index == v.index {
			outcome, steps = v.take(&steps[0]), steps[1:]
		} else {
			outcome = v.apply(v.index)
		}
		c.settleAuth(&v.control, v.index)
		v.made.add(v.keys.Revision(), outcome)
	}
	// A made-up value cannot be read, so a compare that needs its bytes leaves the course unverified.
	if errors.Is(c.model.Err, keyspace.ErrNoValue) {
		c.model.Err, v.isWrong = nil, true
	}
	if v.isWrong || v.index != end.index || !v.hasKeysOf(end.revision) {
		return nil
	}
	v.keepWritten()
	return v
}

func (v *verification) keepWritten() {
	v.proposal.made = append(v.proposal.made, written{v.keys.History(), v.firstWritten})
}

// outline is the alignment that a course proposes. It settles the refusals that the model leaves open.
func outline(start *Checkpoint, course *rewind.Course, last uint64) Alignment {
	a, revision := alignmentFrom(start.Index, start.Keys.Revision), start.Keys.Revision
	a.reserve(last - start.Index)
	for steps := course.Steps; a.End() < last; {
		outcome := model.NoKeys
		if len(steps) > 0 && steps[0].Index == a.End()+1 {
			if steps[0].Action != rewind.HadNothing && steps[0].Action != rewind.Refused {
				outcome = model.Wrote
			}
			revision, steps = steps[0].Revision, steps[1:]
		}
		a.add(revision, outcome)
	}
	return a
}

// take applies an entry as a step says.
func (v *verification) take(step *rewind.Step) (outcome model.Outcome) {
	before := v.keys.Revision()
	isFault := step.Action == rewind.Skipped || step.Action == rewind.Unstored
	if isFault && v.count == 0 {
		v.noteFirstFault(step)
	}
	var damaged *keyspace.Record
	if v.mayDiffer = step.Action == rewind.Unstored; v.mayDiffer {
		damaged = v.damaged(step)
	}
	if step.Action == rewind.Skipped {
		outcome, v.isWrong = model.Skipped, !v.wouldWrite(step.Index)
	} else {
		outcome = v.apply(step.Index)
	}
	if isIdle := step.Action == rewind.HadNothing || step.Action == rewind.Refused; isIdle && !step.HasOneReason {
		outcome = model.NoKeys
	}
	if v.mayDiffer {
		v.keepWritten()
		v.mayDiffer, v.keys = false, v.keys.With(step.Damaged, damaged)
		v.firstWritten = v.keys.History().Len()
	}
	sound := v.keys.Revision()
	for _, again := range step.Again {
		if again.Action == rewind.Wrote {
			v.apply(again.Index)
		} else if again.Action == rewind.HadNothing && v.wouldWrite(again.Index) {
			v.isWrong = true
		}
	}
	switch {
	case v.hasPassedFault:
	case step.Action == rewind.Skipped:
		v.count++
	case step.Action == rewind.Unstored || len(step.Again) > 0:
		v.count, v.hasPassedFault = max(v.count, v.keys.Revision()-sound, 1), true
	default:
		v.hasPassedFault = v.count > 0 && sound > before
	}
	v.isWrong = v.isWrong || v.keys.Revision() != step.Revision
	return outcome
}

func (v *verification) noteFirstFault(step *rewind.Step) {
	c, kind := v.c, Skipped
	writes := c.model.Predict(c.step(step.Index), v.keys.View(), v.control.ControlState).Writes
	at := 0
	if step.Action == rewind.Unstored {
		kind = Altered
		at = slices.IndexFunc(writes, func(write keyspace.Record) bool { return write.Key == step.Damaged })
	}
	if at >= 0 && at < len(writes) && !slices.Contains(v.course.Invented, writes[at].Key) {
		v.concerned = new(writes[at])
	}
	v.erasedInput = c.erasedInput(step.Index, kind, v.keys.View())
}

// damaged returns what will be left of the key that loses a step's write.
func (v *verification) damaged(step *rewind.Step) *keyspace.Record {
	if step.KeepsOld {
		return v.keys.View().Get(step.Damaged)
	}
	if stored := v.c.db.Get(step.Damaged, v.c.db.Compacted); stored != nil && stored.Revision <= step.Revision {
		return stored
	}
	return nil
}

// holdAgainstStored requires every record that the db has of a revision to be among its writes.
func (v *verification) holdAgainstStored(writes []keyspace.Record) {
	for db := v.c.db; v.nextStored < db.Len() && db.At(v.nextStored).Revision <= writes[0].Revision; v.nextStored++ {
		stored := db.At(v.nextStored)
		// A sweep may have deleted keys that nothing else shows, and those shift the records after them.
		isMade := stored.Tombstone || slices.ContainsFunc(writes, func(write keyspace.Record) bool {
			return isSameState(&write, stored)
		})
		// One that an unfinished compaction has left need not show the made-up version of its key.
		isLeftOver := func() bool { return v.c.db.Get(stored.Key, max(v.c.db.Compacted, stored.Revision)) != stored }
		v.isWrong = v.isWrong || !isMade && !v.mayDiffer && !isLeftOver()
	}
}

func isSameState(a, b *keyspace.Record) bool {
	if a == nil || b == nil {
		return a == b
	}
	moved := *a
	moved.Sub = b.Sub
	return moved.Same(b)
}

// hasKeysOf reports whether the replay has the db's keys at a revision.
func (v *verification) hasKeysOf(revision int64) bool {
	db, made := v.c.db, v.keys.View()
	differs := func(key keyspace.KeyID) bool {
		stored := db.Get(key, revision)
		return !isSameState(made.Get(key), stored) && (stored != nil || !db.HasDoubtfulTombstone(key))
	}
	return made.Revision() == revision && !slices.ContainsFunc(v.course.Keys, differs) &&
		!slices.ContainsFunc(v.course.Invented, differs)
}

// rewound is what a verified course proves of the entries from first up to end.
type rewound struct {
	proposal  *Proposal
	alignment Alignment
	first     uint64
	end       point
}

func (v *verification) conclude(end point) *rewound {
	a, open := v.made, uint64(0)
	for i, step := range v.course.Steps {
		if !step.IsProved && open == 0 {
			if open = step.Index; i == 0 {
				open = a.start + 1
			}
		}
		if open != 0 && step.IsLevelAfter {
			a.unproved, open = append(a.unproved, raftlog.Run{First: open, Last: step.Index}), 0
		}
	}
	return &rewound{proposal: v.proposal, alignment: a, first: v.first, end: end}
}

// addTo puts those of the entries that the checker's log has before a walk, which starts at or before end.
func (r *rewound) addTo(walk *Result, c *checker) {
	// Where the two overlap, the walk knows more: it had the keys before each entry.
	joint, first := walk.Alignment.start, max(r.first, c.log.First)
	if r.alignment.Revision(joint) != walk.Alignment.FirstRevision() {
		joint = r.end.index
	}
	earlier := r.alignment.Before(joint + 1)
	start := min(first-1, joint)
	for earlier.IsUnproved(start + 1) {
		start = earlier.UnprovedAround(start + 1).Last
	}
	walk.Alignment = walk.Alignment.from(joint)
	walk.Alignment.prepend(earlier.from(start))
	walk.Proposal, walk.CheckedFrom, walk.KeysChecked = r.proposal, first, 0
	for survivor := range c.db.Between(r.alignment.revisionAfter(first-1)+1, c.db.Compacted) {
		if !survivor.Tombstone {
			walk.KeysChecked++
		}
	}
	walk.Matched += int64(walk.KeysChecked)
}
