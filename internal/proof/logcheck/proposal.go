package logcheck

import (
	"errors"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/rewind"
)

// Proposal is a start for a purged log, from which a plain replay arrives at the db. Other starts may
// do so too, so a replay from it is true only where Doubts says so.
type Proposal struct {
	// Start holds only the keys that the log names. The db's other keys have not changed since.
	Start  *Checkpoint
	Doubts *rewind.Doubts
	// Course is what each entry did in that replay, whether that is proved or not.
	Course Alignment
	// writes are the records that the replay made.
	writes []keyspace.Record
}

// verification replays a course with the ordinary model, which alone decides whether it is right.
type verification struct {
	*replayer
	course   *rewind.Course
	proposal *Proposal
	// first is the earliest entry that was checked.
	first uint64
	// made is the alignment of the replay, and survivors how many stored records it has made.
	made      Alignment
	survivors int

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
	v.proposal = &Proposal{Start: start, Doubts: solution.Doubts, Course: outline(start, course, end.index)}
	v.replayer = c.replayerFrom(start, Goal{Index: end.index, Follow: &v.proposal.Course}, reading{})
	v.control.lastAuthChange, v.onWrites = s.lastAuthChange, v.holdAgainstStored
	v.made.reserve(end.index - before)
	v.proposal.writes = make([]keyspace.Record, 0, end.revision-course.Start.Revision)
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
	return v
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
	if v.mayDiffer {
		v.mayDiffer, v.keys = false, v.keys.With(step.Damaged, damaged)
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
	v.proposal.writes = append(v.proposal.writes, writes...)
	for stored := range v.c.db.Between(writes[0].Revision, writes[0].Revision) {
		// A sweep may have deleted keys that nothing else shows, and those shift the records after them.
		isMade := stored.Tombstone || slices.ContainsFunc(writes, func(write keyspace.Record) bool {
			return isSameState(&write, stored)
		})
		if isMade && !stored.Tombstone && stored.Revision <= v.c.db.Compacted {
			v.survivors++
		}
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

// addTo puts the verified entries before a walk, which starts at or before end.
func (v *verification) addTo(walk *Result, end point) {
	a, open := &v.made, uint64(0)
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
	// Where the two overlap, the walk knows more: it had the keys before each entry.
	joint := walk.Alignment.start
	if a.Revision(joint) != walk.Alignment.FirstRevision() {
		joint = end.index
	}
	earlier := *a.Before(joint + 1)
	for len(earlier.unproved) > 0 && earlier.unproved[0].First <= earlier.start+1 {
		earlier = earlier.from(earlier.unproved[0].Last)
	}
	if v.first > earlier.start+1 {
		earlier = earlier.from(min(v.first-1, earlier.End()))
	}
	walk.Alignment = walk.Alignment.from(joint)
	walk.Alignment.prepend(earlier)
	walk.Proposal, walk.CheckedFrom = v.proposal, v.first
	walk.KeysChecked, walk.Matched = v.survivors, walk.Matched+int64(v.survivors)
}
