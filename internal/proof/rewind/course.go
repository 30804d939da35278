package rewind

import (
	"cmp"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Course is one way to the db, from a start that is made up wherever the evidence leaves a choice. It
// is a proposal: only a replay shows whether it is right.
type Course struct {
	// Start holds the keys that the script names, as they were before it. A record whose value is not
	// known has no Source.
	Start keyspace.AtRevision
	// Keys lists those keys, and Invented the ones that stand in for what a sweep has deleted.
	Keys, Invented []keyspace.KeyID
	// Steps has one for each entry that can write.
	Steps []Step
}

// Step is what happened at one entry.
type Step struct {
	Index uint64
	// Revision is the one after it.
	Revision int64
	Action   Action
	// IsProved is set if every course has this action between these revisions.
	IsProved bool
	// HasOneReason is set if they also agree on why.
	HasOneReason bool
	// IsLevelAfter is set if every course has this Revision.
	IsLevelAfter bool
	// Damaged is the key that is Unstored. With KeepsOld it stayed as it was. Otherwise it took the
	// record that the db has, or was lost.
	Damaged  keyspace.KeyID
	KeepsOld bool
	// Again lists the entries that were applied a second time after it.
	Again []Repeated
}

// Repeated is an entry that was applied a second time.
type Repeated struct {
	Index  uint64
	Action Action
}

// Courses yields a few courses, the likeliest first. It may miss one that there is.
func (s *Solution) Courses() iter.Seq[*Course] {
	return func(yield func(*Course) bool) {
		if s.lattice == nil {
			return
		}
		// The facts of the start allow what any course does, which mostly serves for one of them as well.
		blind := s.pickBlindly()
		if on := s.startOf(blind); on != nil && len(s.start.oldLeases) <= 1 {
			if !yield(s.courseOf(blind, s.start, on)) || len(s.lattice) == len(s.z.entries) {
				return
			}
		}
		for attempt := range 1 + s.z.limits.Courses {
			picked := blind
			if attempt > 0 {
				picked = s.pick(attempt - 1)
			}
			l, start := s.z.narrowBackward(picked, true)
			isWanted := len(l) == 0 || yield(s.courseOf(l, start, &start.branches[0]))
			if start.discard(); !isWanted || len(s.lattice) == len(s.z.entries) || s.z.hasRunOut() {
				return
			}
		}
	}
}

// startOf returns the branch at which a course begins, or nil if it is empty.
func (s *Solution) startOf(course lattice) *branch {
	for i := range s.start.branches {
		if on := &s.start.branches[i]; len(course) > 0 && on.node == course[len(course)-1].before {
			return on
		}
	}
	return nil
}

// pickBlindly returns one edge of each entry, without asking whether they go together. They mostly do.
func (s *Solution) pickBlindly() lattice {
	l := make(lattice, 0, len(s.z.entries))
	for edges := range s.lattice.backwards() {
		var best *edge
		for i := range edges {
			isNext := len(l) == 0 || edges[i].after == l[len(l)-1].before
			if isNext && (best == nil || edges[i].action < best.action) {
				best = &edges[i]
			}
		}
		if best == nil {
			return nil
		}
		l = append(l, *best)
	}
	return l
}

// pick returns the edges of one course, or none. Where courses meet it keeps the first, so each attempt
// has its own order.
func (s *Solution) pick(attempt int) lattice {
	l := slices.Clone(s.lattice)
	for edges := range l.forwards() {
		if len(edges) == 1 {
			continue
		}
		// A refusal is the least likely, and is the hardest to stage.
		rank := func(e edge) uint64 {
			if attempt == 0 {
				return uint64(e.action)
			}
			return scramble(uint64(attempt), uint64(e.position), uint64(e.path), uint64(e.action), uint64(e.before.revision))
		}
		slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Compare(rank(a), rank(b)) })
	}
	b := s.start.turned()
	b.isPicking = true
	return b.narrowForward(l)
}

// scramble mixes numbers into one that looks random, and is the same in every run.
func scramble(parts ...uint64) (mixed uint64) {
	for _, part := range parts {
		mixed = (mixed ^ part) * 0x9e3779b97f4a7c15
		mixed ^= mixed >> 29
	}
	return mixed
}

// courseOf turns a lattice with one edge for each entry into a course. It begins at a branch of start.
func (s *Solution) courseOf(l lattice, start *beam, on *branch) *Course {
	z, c := s.z, &Course{Keys: s.z.keys, Steps: make([]Step, 0, len(l))}
	for all := range s.lattice.forwards() {
		e := &l[len(l)-1-len(c.Steps)]
		step := Step{Index: z.entries[e.position].index, Revision: e.after.revision, Action: e.action}
		step.IsLevelAfter = !slices.ContainsFunc(all, func(other edge) bool { return other.after.revision != step.Revision })
		step.IsProved = step.IsLevelAfter && !slices.ContainsFunc(all, func(other edge) bool { return !e.isLike(&other) })
		step.HasOneReason = !slices.ContainsFunc(all, func(other edge) bool { return other.move != e.move })
		if e.action == Unstored {
			step.Damaged, step.KeepsOld = z.keys[e.damaged], e.keepsOld
		}
		for again := e.again; again != nil; again = again.next {
			step.Again = append(step.Again, Repeated{z.entries[again.position].index, again.action})
		}
		c.Steps = append(c.Steps, step)
	}
	c.Start, c.Invented = z.makeUpStart(l, start, on)
	return c
}

// isLike reports whether two edges make the same records. Why an entry made none does not matter.
func (e *edge) isLike(other *edge) bool {
	if e.before.revision != other.before.revision || (e.again == nil) != (other.again == nil) {
		return false
	}
	isIdle := func(e *edge) bool { return e.action == HadNothing || e.action == Refused }
	return e.move == other.move || isIdle(e) && isIdle(other)
}
