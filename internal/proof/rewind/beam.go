package rewind

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// node is where a course stands between two entries.
type node struct {
	revision int64
	// cost is that of the faults after this point.
	cost Cost
	// skips counts, up to two, the skipped writes that directly follow.
	skips uint8
}

// branch is all the courses that arrive at one node, with what holds on each of them.
type branch struct {
	node
	ties int32
	// startRevision is, on the way forward, the highest revision at which one of them began.
	startRevision int64
	// isLoose is set if it has the beam's loose facts.
	isLoose bool
	// own holds the facts that differ from the beam's, in the order of their slots.
	own []slotFact
}

type slotFact struct {
	fact
	slot slot
}

// beam is every branch that is alive between two entries. They share the facts of the one that leads.
type beam struct {
	*puzzle
	facts []fact // by slot
	// loose holds facts that allow more than those. Courses with a fault that has not shown yet gather
	// many, one for each key that it may concern, so they are kept once and not on each branch.
	loose    map[slot]fact
	branches []branch
	// next collects the branches on the other side of an entry.
	next []branch

	isForward bool
	// isPicking is set if one course is wanted. Branches that meet then keep the first.
	isPicking bool
	// oldLeases lists the leases whose revokes may have deleted keys from before the script, and
	// revokes is how many of those lie before the beam.
	oldLeases []int64
	revokes   int32

	draft draft
	spare [][]slotFact
}

// newBeam returns a beam at the script's end, where the keys are the db's.
func (z *puzzle) newBeam(oldLeases []int64) *beam {
	b := &beam{puzzle: z, facts: z.copyFacts(z.stored), oldLeases: oldLeases, revokes: int32(len(oldLeases))}
	for at := range b.facts {
		b.facts[at].revokes = b.revokes
	}
	b.branches, b.loose = []branch{{node: node{revision: z.end}}}, map[slot]fact{}
	b.draft = draft{beam: b, places: make([]int32, len(z.keys))}
	return b
}

// copyFacts reuses the memory of a discarded beam, which is quicker than touching new pages.
func (z *puzzle) copyFacts(facts []fact) (copied []fact) {
	copied, z.discarded = append(z.discarded[:0], facts...), nil
	return copied
}

// discard ends the use of a beam.
func (b *beam) discard() { b.discarded, b.facts = b.facts, nil }

// read returns what a branch knows of a key, where the beam stands.
func (b *beam) read(on *branch, at slot) fact {
	var f fact
	if i, isOwn := findSlot(on.own, at); isOwn {
		f = on.own[i].fact
	} else {
		f = b.shared(on, at)
	}
	if f.revokes != b.revokes {
		b.allowForRevokes(&f)
	}
	if f.isFromStart {
		f.notAfter(on.startRevision)
		f.isFromStart = false
	}
	f.notAfter(on.revision)
	return f
}

// shared returns the beam's fact of a key, for a branch that has none of its own.
func (b *beam) shared(on *branch, at slot) fact {
	if on.isLoose {
		if f, found := b.loose[at]; found {
			return f
		}
	}
	return b.facts[at]
}

func findSlot(facts []slotFact, at slot) (position int, found bool) {
	low, high := 0, len(facts)
	for low < high {
		if middle := (low + high) / 2; facts[middle].slot < at {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(facts) && facts[low].slot == at
}

// allowForRevokes carries a fact across revokes of old leases. Those name no keys, so the key may
// have been one of theirs.
func (b *beam) allowForRevokes(f *fact) {
	const longestSearch = 64
	passed := b.oldLeases[min(f.revokes, b.revokes):max(f.revokes, b.revokes)]
	switch {
	case b.isForward && f.mayHold && f.lease != only(0):
		f.mayLack = f.mayLack || len(passed) > longestSearch || slices.ContainsFunc(passed, f.lease.has)
	case !b.isForward && f.mayLack:
		leased := present
		if leased.lease = anyNumber.without(0); len(passed) == 1 || b.isPicking {
			leased.lease = only(passed[len(passed)-1])
		}
		*f = f.or(leased)
	}
	f.revokes = b.revokes
}

func (b *beam) newFacts() []slotFact {
	if n := len(b.spare); n > 0 {
		facts := b.spare[n-1]
		b.spare = b.spare[:n-1]
		return facts[:0]
	}
	return nil
}

func (b *beam) release(facts []slotFact) {
	if cap(facts) > 0 {
		b.spare = append(b.spare, facts)
	}
}

// eachSlot visits the slots of two lists in order. A fact is nil where its list lacks the slot.
func eachSlot(a, b []slotFact, visit func(at slot, inA, inB *fact)) {
	for i, j := 0, 0; i < len(a) || j < len(b); {
		switch {
		case j == len(b) || i < len(a) && a[i].slot < b[j].slot:
			visit(a[i].slot, &a[i].fact, nil)
			i++
		case i == len(a) || b[j].slot < a[i].slot:
			visit(b[j].slot, nil, &b[j].fact)
			j++
		default:
			visit(a[i].slot, &a[i].fact, &b[j].fact)
			i, j = i+1, j+1
		}
	}
}

// arrive adds a branch on the other side of the entry, and reports whether it counts.
func (b *beam) arrive(arrival branch) bool {
	for i := len(b.next) - 1; i >= 0; i-- {
		if b.next[i].node == arrival.node {
			if !b.isPicking {
				b.join(&b.next[i], &arrival)
			}
			b.release(arrival.own)
			return !b.isPicking
		}
	}
	b.budget -= int64(len(b.next) / 64)
	b.next = append(b.next, arrival)
	return true
}

// join widens a branch to what holds on another at the same node too.
func (b *beam) join(into, other *branch) {
	joined := b.newFacts()
	eachSlot(into.own, other.own, func(at slot, _, _ *fact) {
		joined = append(joined, slotFact{b.read(into, at).or(b.read(other, at)), at})
	})
	b.release(into.own)
	into.own, into.ties, into.isLoose = joined, max(into.ties, other.ties), into.isLoose || other.isLoose
	into.startRevision = max(into.startRevision, other.startRevision)
}

// cross moves the beam to the other side of the entry. With dismisses, it drops the branches that are
// decisively behind in ties.
func (b *beam) cross(dismisses bool) {
	for i := range b.branches {
		b.release(b.branches[i].own)
	}
	b.branches, b.next = b.next, b.branches[:0]
	if len(b.branches) == 0 {
		return
	}
	leader := 0
	for i := range b.branches {
		if cmp.Or(cmp.Compare(b.branches[i].ties, b.branches[leader].ties),
			cmp.Compare(b.branches[leader].cost, b.branches[i].cost)) > 0 {
			leader = i
		}
	}
	b.branches[0], b.branches[leader] = b.branches[leader], b.branches[0]
	if most := b.branches[0].ties; dismisses {
		b.drop(func(other *branch) bool { return most-other.ties >= decisiveTies })
	}
	b.shareFactsOf(&b.branches[0])
	for i := range b.branches {
		if len(b.branches[i].own) > b.limits.OwnFacts {
			b.loosen(&b.branches[i])
		}
	}
}

// drop removes the branches for which isDropped holds.
func (b *beam) drop(isDropped func(*branch) bool) {
	kept := b.branches[:0]
	for i := range b.branches {
		if isDropped(&b.branches[i]) {
			b.release(b.branches[i].own)
		} else {
			kept = append(kept, b.branches[i])
		}
	}
	b.branches = kept
}

// shareFactsOf makes the leader's facts the beam's. The others keep what they had.
func (b *beam) shareFactsOf(leader *branch) {
	if len(leader.own) == 0 {
		return
	}
	for i := 1; i < len(b.branches); i++ {
		other, own := &b.branches[i], b.newFacts()
		eachSlot(other.own, leader.own, func(at slot, theirs, leaders *fact) {
			if theirs == nil {
				own = append(own, slotFact{b.shared(other, at), at})
			} else {
				own = append(own, slotFact{*theirs, at})
			}
			if leaders != nil && own[len(own)-1].fact == *leaders {
				own = own[:len(own)-1]
			}
		})
		b.release(other.own)
		other.own = own
	}
	for i := range leader.own {
		b.facts[leader.own[i].slot] = leader.own[i].fact
		delete(b.loose, leader.own[i].slot)
	}
	leader.own = leader.own[:0]
}

// loosen moves to the beam those facts of a branch that allow all that the leader's do. Every loose
// branch gets them, which may allow it too much, and never too little.
func (b *beam) loosen(on *branch) {
	// These two read the beam's facts, as of no revision in particular.
	tight := &branch{node: node{revision: math.MaxInt64}, startRevision: math.MaxInt64}
	loose := &branch{node: tight.node, startRevision: math.MaxInt64, isLoose: true}
	var kept []slotFact
	for _, own := range on.own {
		f, leaders := b.read(on, own.slot), b.read(tight, own.slot)
		if leaders.notAfter(on.revision); f.or(leaders) == f {
			b.loose[own.slot], on.isLoose = f.or(b.read(loose, own.slot)), true
		} else {
			kept = append(kept, own)
		}
	}
	on.own = append(on.own[:0], kept...)
	b.budget -= int64(len(kept))
}

// dropImpossible removes the branches on which some key has no state; at the script's end, not the db's.
func (b *beam) dropImpossible() {
	b.drop(func(on *branch) bool {
		b.budget -= int64(len(b.facts) / 8)
		for at := range slot(len(b.facts)) {
			f := b.read(on, at)
			if b.isForward {
				b.requireStored(&f, at, b.end)
			}
			if f.isImpossible() {
				return true
			}
		}
		return false
	})
}

// turned returns a beam that goes forward from the script's start, at which b must stand.
func (b *beam) turned() *beam {
	forward := &beam{puzzle: b.puzzle, facts: b.copyFacts(b.facts), oldLeases: b.oldLeases, isForward: true}
	forward.draft = draft{beam: forward, places: b.draft.places}
	fromStart := func(f *fact) {
		if f.revokes != 0 {
			b.allowForRevokes(f)
		}
		f.isFromStart = true
	}
	for at := range forward.facts {
		fromStart(&forward.facts[at])
	}
	forward.loose = maps.Clone(b.loose)
	for at, f := range b.loose {
		fromStart(&f)
		forward.loose[at] = f
	}
	for _, start := range b.branches {
		start.own, start.startRevision = slices.Clone(start.own), start.revision
		for i := range start.own {
			fromStart(&start.own[i].fact)
		}
		forward.branches = append(forward.branches, start)
	}
	return forward
}

// draft is the facts that one move changes on a branch, while it is not yet known to be possible.
type draft struct {
	*beam
	on       *branch
	revision int64
	ties     int32
	changes  []slotFact
	// places holds, by slot, a position in changes. It is stale unless the change there has that slot.
	places []int32
}

func (d *draft) begin(on *branch) {
	d.on, d.revision, d.ties, d.changes = on, on.revision, on.ties, d.changes[:0]
	d.budget--
}

func (d *draft) changeOf(at slot) *slotFact {
	if place := int(d.places[at]); place < len(d.changes) && d.changes[place].slot == at {
		return &d.changes[place]
	}
	return nil
}

func (d *draft) get(at slot) (f fact) {
	if change := d.changeOf(at); change != nil {
		f = change.fact
	} else {
		f = d.read(d.on, at)
	}
	f.notAfter(d.revision)
	return f
}

// set reports whether the key can be in such a state at all.
func (d *draft) set(at slot, f fact) bool {
	f.revokes = d.revokes
	if change := d.changeOf(at); change != nil {
		change.fact = f
	} else if !f.isImpossible() {
		d.places[at], d.changes = int32(len(d.changes)), append(d.changes, slotFact{f, at})
	}
	return !f.isImpossible()
}

// result returns the branch with the changes made.
func (d *draft) result(at node) branch {
	if len(d.changes) > 1 {
		slices.SortFunc(d.changes, func(a, b slotFact) int { return cmp.Compare(a.slot, b.slot) })
	}
	own := d.newFacts()
	eachSlot(d.on.own, d.changes, func(at slot, old, changed *fact) {
		own = append(own, slotFact{*cmp.Or(changed, old), at})
	})
	d.budget -= int64(len(own) / 8)
	return branch{node: at, ties: d.ties, startRevision: d.on.startRevision, isLoose: d.on.isLoose, own: own}
}
