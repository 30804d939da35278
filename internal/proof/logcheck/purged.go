package logcheck

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/rewind"
)

// reader reduces the log's entries to a script, from the first on and as far as it is asked.
type reader struct {
	script *rewind.Script
	// control is the state after the entry last.
	control *model.ControlState
	last    uint64
	// isAdmitted holds entries that are proved to have written, while the auth revision is open.
	isAdmitted map[uint64]bool
}

// scriptTo returns a script that reaches at least to an entry.
func (s *anchorSearch) scriptTo(last uint64) *rewind.Script {
	c, r := s.c, &s.reader
	if r.script == nil {
		first := max(c.log.First, last-min(last, c.limits.rewound))
		count := int(max(last, first)-first) + 4*c.limits.samples // the tied point is a little further on
		r.script, r.control, r.last = rewind.NewScript(c.db.Table, first, count), s.controlAfter(first-1), first-1
		r.isAdmitted = s.soleWritersOfSurvivors()
	}
	var step *raftlog.Step
	isRefused := func(chosen []*request.Op) model.Truth { return c.model.Refuses(step, chosen, r.control) }
	for ; r.last < last && !c.interrupted(r.last); r.last++ {
		step = c.step(r.last + 1)
		r.script.Add(step, isRefused)
		if r.isAdmitted[r.last+1] {
			r.control.Admit(step)
		}
		s.passControl(r.control, r.last+1)
	}
	return r.script
}

// soleWritersOfSurvivors returns the entries that alone ask for a survivor, if auth changes within the
// log. Each shows that its auth revision was current, which no file records.
func (s *anchorSearch) soleWritersOfSurvivors() map[uint64]bool {
	c := s.c
	if s.control.Auth == nil || !s.control.Auth.IsPartial() {
		return nil
	}
	asker, isSole := map[put]uint64{}, map[uint64]bool{}
	for index, logged := range c.loggedPuts(c.log.First, c.end) {
		if stored := c.db.Get(logged.key, c.db.Compacted); stored != nil && putOf(stored) == logged {
			earlier, isRepeated := asker[logged]
			asker[logged], isSole[earlier], isSole[index] = index, false, !isRepeated
		}
	}
	return isSole
}

// checkCompacted returns a walk with what the entries before it show, whose revisions compaction has erased.
func (s *anchorSearch) checkCompacted(walked *Result) *Result {
	c := s.c
	walk := new(*walked)
	walk.Retained, walk.Faults, walk.Gaps = walked, slices.Clone(walked.Faults), slices.Clone(walked.Gaps)
	if proved := c.twin.proofFor(walked, c.log); proved != nil {
		proved.addTo(walk, c)
		return walk
	}
	end, isTied := s.tiedPoint(walked)
	if !isTied {
		return walked
	}
	keys := keyspace.AtRevision{History: c.db, Revision: end.revision}
	solution := rewind.Solve(c.ctx, s.scriptTo(end.index), end.index, keys, c.limits.rewind)
	var verified *verification
	for course := range solution.Courses() {
		if verified = s.verify(course, solution, end); verified != nil {
			break
		}
	}
	if verified != nil {
		proved := verified.conclude(end)
		if proved.addTo(walk, c); solution.Contradiction == nil {
			walk.rewound = proved
		}
	} else if solution.Contradiction == nil && solution.HasCourses() {
		walk.Gaps = append(walk.Gaps, Gap{Kind: NoStartFound})
	}
	if solution.Contradiction == nil {
		return walk
	}
	fault := s.unexplained(solution, end)
	if verified != nil {
		fault = verified.firstFault(solution.FirstFaults)
	}
	if later := walk.First(); later != nil && later.Kind == Departed && !later.At.IsExact() {
		// This says more about the same fault.
		walk.Faults, walk.FaultCount = walk.Faults[1:], walk.FaultCount-1
	}
	walk.putFirst(fault, nil)
	return walk
}

// tiedPoint returns a point of a walk at which the db is proved to have stood, before any fault of
// the walk. It returns false if there is none, or if no entry lies before the compaction point.
func (s *anchorSearch) tiedPoint(walk *Result) (end point, found bool) {
	c, a := s.c, &walk.Alignment
	hasEarlier := !a.IsEmpty() && a.start >= c.log.First && a.FirstRevision() == c.db.Compacted && c.db.Compacted > 1
	if !hasEarlier || walk.isAmbiguous() {
		return end, false
	}
	tied := s.uniqueMatchesOf(walk).tied
	switch first := walk.First(); {
	case a.Index(tied) != 0:
		return point{a.Index(tied), tied}, true
	case first != nil && first.At.IsExact() && walk.LastGood != nil:
		return point{walk.LastGood.Index, walk.LastGood.Keys.Revision}, true
	}
	isWhole := walk.FaultCount == 0 && c.headIsAnchor && a.End() == c.end && c.end-a.start < c.limits.rewound
	return point{c.end, c.db.Head}, isWhole
}

// unexplained is the fault of a db that no start explains, with no fault or with a few.
func (s *anchorSearch) unexplained(solution *rewind.Solution, end point) Fault {
	fault := Fault{Kind: Departed, At: proof.AtOrBefore(end.revision + 1), Count: 1}
	fault.IsShownByLaterEntries = solution.Contradiction.IsFinal
	if solution.HasRunOut {
		fault.At = proof.Unsearched(fault.At.Revision, proof.ReplayLimit)
	}
	if index := solution.Contradiction.Index; index != 0 {
		fault.Witness = &Witness{Entry: s.c.describe(index, nil)}
	}
	return fault
}

// firstFault returns what all the faults that a course may begin with have in common.
func (v *verification) firstFault(candidates []rewind.Fault) Fault {
	c := v.c
	var fault Fault
	for i, candidate := range candidates {
		other := Fault{Kind: c.kindOf(candidate), At: proof.At(candidate.Revision, candidate.Index)}
		other.Among = raftlog.Run{First: candidate.Index, Last: candidate.Index}
		if i == 0 {
			fault = other
			continue
		}
		fault.Kind = fault.Kind.or(other.Kind)
		fault.At, fault.Among = fault.At.Or(other.At), fault.Among.Joined(other.Among)
	}
	fault.Count, fault.Reproduced = max(v.count, 1), fault.Kind != Departed && fault.Kind != Altered
	if fault.Among.First == fault.Among.Last && fault.Kind != Departed {
		fault.Entry, fault.Among = c.describe(fault.Among.First, v.concerned), raftlog.Run{}
		// A range delete's own key says little of the one that came back.
		if v.concerned == nil && candidates[0].Action == rewind.Unstored {
			fault.Entry.Key = bytes.Clone(c.db.Table.Key(candidates[0].Key))
		}
		if v.erasedInput != 0 {
			fault.At = fault.At.Or(proof.At(v.erasedInput, 0))
		}
	}
	return fault
}

func (c *checker) kindOf(fault rewind.Fault) FaultKind {
	isOfKey := func(r *keyspace.Record) bool { return r.Key == fault.Key || !r.Tombstone }
	switch {
	case fault.Action == rewind.Skipped:
		return Skipped
	case fault.Action != rewind.Unstored:
		return Repeated
	}
	stored := c.db.Revision(fault.Revision)
	isAlone := len(stored) == 1 && isOfKey(stored[0]) && len(c.step(fault.Index).Op.Writes()) == 1
	record := cmp.Or(c.db.Get(fault.Key, c.db.Compacted), &keyspace.Record{})
	if isAlone || record.Revision == fault.Revision {
		return Altered
	}
	return Absent
}
