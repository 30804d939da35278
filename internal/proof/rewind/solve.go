package rewind

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Limits bound the work. They count steps, so a result never depends on the machine.
type Limits struct {
	// Moves is how many may be tried in all, besides MovesPerEntry for each entry.
	Moves, MovesPerEntry int64
	// Terms is how many single keys the range deletes and revokes may come to.
	Terms int
	// OwnFacts is how many facts a branch keeps to itself before it becomes loose.
	OwnFacts int
	// Near is how many entries, and how many ties, a fault may lie from where it shows in other keys.
	Near int
	// Repeat is the longest run of entries that is tried as applied twice.
	Repeat int
	// Courses is how many are proposed for a replay.
	Courses int
	// Faults is the most that one explanation may have.
	Faults int
}

// Solution is what holds on every course that leads to the db, among those with the fewest faults.
type Solution struct {
	// First is the earliest entry of which it speaks.
	First uint64
	// Contradiction is set if no course without a fault leads to the db.
	Contradiction *Contradiction
	// FirstFaults lists every fault that a course may begin with. It is empty if none explains the db.
	FirstFaults []Fault
	// HasRunOut is set if a limit ended the search.
	HasRunOut bool

	z        *puzzle
	suspects *suspects
	lattice  lattice
	start    *beam
	// tiesAt is that of the explorer which found the lattice.
	tiesAt []int32
}

// Contradiction is the place at which the last course without a fault ends.
type Contradiction struct {
	// Index is the entry that fits none of them, or 0 if what does not fit is the script as a whole.
	Index uint64
	// IsFinal is set if the courses with faults end before the script's start too, so that earlier
	// entries could change nothing.
	IsFinal bool
}

// Fault is one thing that went wrong on a course.
type Fault struct {
	// Action is Skipped or Unstored, or Wrote for entries that were applied twice.
	Action Action
	// Index is the entry concerned; of several that were applied twice, the first. Last is the last of those.
	Index, Last uint64
	// Revision is the first that is not what the log dictates.
	Revision int64
	// Key is the one that is Unstored.
	Key keyspace.KeyID
}

// Solve finds the courses by which a script's entries up to last lead to the keys at end, which must be
// a retained revision with nothing unreadable before it. It takes the script over.
func Solve(ctx context.Context, script *Script, last uint64, end keyspace.AtRevision, limits Limits) *Solution {
	script.entries = slices.DeleteFunc(script.entries, func(e entry) bool { return e.index > last })
	z := newPuzzle(ctx, script, end, limits)
	s := &Solution{z: z, suspects: newSuspects(z)}
	if len(z.entries) == 0 {
		return s
	}
	s.search(0)
	// A course that takes the first entries for copies of earlier ones yields to one that explains them.
	for limit := costOfFault; limit <= Cost(limits.Faults)*costOfFault && !s.HasRunOut; limit = nextLimit(limit) {
		if s.lattice != nil && !s.hasIdleStart() {
			break
		}
		s.search(limit)
	}
	s.conclude()
	return s
}

func nextLimit(limit Cost) Cost {
	if limit <= costOfRun {
		return limit + 1
	}
	return limit + costOfFault
}

// search keeps the courses that it finds within a limit, if there are any.
func (s *Solution) search(limit Cost) {
	z := s.z
	x := z.explore(limit, s.suspects)
	if s.HasRunOut = len(x.branches) > 0 && x.position > 0; s.HasRunOut {
		if limit == 0 {
			s.keepExplored(x)
		}
		return
	}
	s.suspects.addEndOf(x)
	x.dropImpossible()
	l, start := x.lattice.keepReached(x.nodes(), true), x.beam
	if l, start = z.narrow(l, start); len(l) == 0 {
		if start.discard(); limit == 0 {
			s.Contradiction = &Contradiction{}
			if x.position > 0 {
				s.Contradiction.Index = z.entries[x.position-1].index
			}
		}
		return
	}
	// A cheaper course may have been ruled out only on the way forward, so the choice comes last.
	if l, start = z.keepCheapest(l, start); len(l) > 0 {
		s.lattice, s.start, s.tiesAt = l, start, x.tiesAt
	}
}

// keepCheapest narrows a lattice to the courses of one cost. Cheap ones may have seemed possible only by the
// facts that they shared with dearer ones, and then the next cost has its turn. It uses up start.
func (z *puzzle) keepCheapest(l lattice, start *beam) (lattice, *beam) {
	for len(l) > 0 {
		nodes := start.nodes()
		cheapest := slices.MinFunc(nodes, func(a, b node) int { return cmp.Compare(a.cost, b.cost) }).cost
		dearer := slices.DeleteFunc(nodes, func(n node) bool { return n.cost == cheapest })
		if len(dearer) == 0 {
			break
		}
		start.drop(func(on *branch) bool { return on.cost > cheapest })
		cheap, cheapStart := z.narrow(slices.Clone(l).keepReached(start.nodes(), true), start)
		if len(cheap) > 0 {
			return cheap, cheapStart
		}
		cheapStart.discard()
		l, start = z.narrow(z.narrowBackward(l.keepReached(dearer, true), false))
	}
	return l, start
}

// keepExplored shortens the script to the entries that a pass has got through, and solves that.
func (s *Solution) keepExplored(x *explorer) {
	z := s.z
	if z.ctx.Err() != nil || int(x.position) == len(z.entries) {
		return
	}
	// The courses were too many where the pass ended, so it keeps the half of its way that came first.
	first := (int(x.position) + len(z.entries)) / 2
	z.First, z.entries = z.entries[first].index, z.entries[first:]
	z.budget = z.limits.Moves/2 + z.limits.MovesPerEntry*int64(len(z.entries))
	z.limits.Moves /= 2
	s.search(0)
	s.HasRunOut = true
}

// narrow goes forward and back until no more edges are ruled out. It uses up a beam that stands at the start.
func (z *puzzle) narrow(l lattice, start *beam) (lattice, *beam) {
	const mostRounds = 4
	for round := 0; len(l) > 0; round++ {
		if !slices.Equal(start.oldLeases, z.oldLeasesOf(l)) || round > 0 {
			start.discard()
			l, start = z.narrowBackward(l, false)
		}
		before := len(l)
		if round == mostRounds || before == 0 {
			break
		}
		if l = start.turned().narrowForward(l); len(l) == before {
			break
		}
	}
	return l, start
}

// hasIdleStart reports whether the courses leave a decisive number of ties unused, before they have used as many.
func (s *Solution) hasIdleStart() bool {
	_, unused := s.idleStart()
	return unused >= decisiveTies
}

// idleStart adds up the ties of the first entries that wrote on no course, and returns the entry after them.
// It does not stop at one that may have written: any deletion fits a revision of which nothing is left.
func (s *Solution) idleStart() (index uint64, ties int) {
	for edges := range s.lattice.forwards() {
		at := edges[0].position
		if s.tiesAt[0]-s.tiesAt[at] >= decisiveTies {
			break
		}
		e := s.z.entries[at]
		unused := int(slices.Max(s.z.ties[e.firstPath:e.end]))
		if unused > 0 && !slices.ContainsFunc(edges, func(e edge) bool { return e.action.makesRevision() }) {
			index, ties = e.index+1, ties+unused
		}
	}
	return index, ties
}

func (s *Solution) conclude() {
	if s.First = s.z.First; s.lattice == nil {
		if s.Contradiction != nil {
			s.Contradiction.IsFinal = s.HasRunOut || !s.suspects.isEveryEntry
		}
		return
	}
	isFaulty := s.start.branches[0].cost > 0
	if isFaulty {
		s.Contradiction = cmp.Or(s.Contradiction, &Contradiction{})
	}
	first, unused := s.idleStart()
	if unused >= decisiveTies {
		s.First = first // more faults than were tried could explain those entries, so nothing is said of them
	}
	s.FirstFaults = s.firstFaults()
	// Any db can be explained by saying that the member wrote nothing until some entry.
	isLarge := s.start.branches[0].cost > costOfFault
	if isFaulty && unused >= decisiveTies || isLarge && s.mayBeginWithSkip() {
		s.lattice, s.FirstFaults = nil, nil
	}
}

// HasCourses reports whether any course is left. None need pass a replay.
func (s *Solution) HasCourses() bool { return s.lattice != nil }

// firstFaults lists the faulty edges to which a way without a fault leads.
func (s *Solution) firstFaults() (faults []Fault) {
	if s.Contradiction == nil {
		return nil
	}
	isSound, next := map[node]bool{}, map[node]bool{}
	for _, start := range s.start.nodes() {
		isSound[start] = true
	}
	for edges := range s.lattice.forwards() {
		for i := range edges {
			switch e := &edges[i]; {
			case !isSound[e.before]:
			case e.isFault():
				faults = append(faults, s.z.faultOf(e))
			default:
				next[e.after] = true
			}
		}
		if clear(isSound); len(next) == 0 {
			break
		}
		isSound, next = next, isSound
	}
	return faults
}

func (z *puzzle) faultOf(e *edge) Fault {
	index := z.entries[e.position].index
	fault := Fault{Action: e.action, Index: index, Last: index, Revision: e.before.revision + 1}
	switch {
	case e.again != nil:
		if fault.Action, fault.Index = Wrote, z.entries[e.again.position].index; e.action == Wrote {
			fault.Revision++
		}
	case e.action == Unstored:
		fault.Key = z.keys[e.damaged]
	}
	return fault
}

// mayBeginWithSkip reports whether on some course a write is skipped before any that ties the log to the db.
func (s *Solution) mayBeginWithSkip() bool {
	for edges := range s.lattice.forwards() {
		isTie := func(e edge) bool { return e.action.makesRevision() && s.z.ties[e.path] > 0 }
		if slices.ContainsFunc(edges, func(e edge) bool { return e.action == Skipped }) {
			return true
		}
		if !slices.ContainsFunc(edges, func(e edge) bool { return !isTie(e) }) {
			return false
		}
	}
	return false
}
