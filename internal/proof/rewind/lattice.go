package rewind

import (
	"iter"
	"slices"
)

// edge is one thing that may have happened at one entry.
type edge struct {
	before, after node
	move
	position int32 // of the entry in the script
	// again is the moves with which earlier entries were applied a second time, after this one; or nil.
	again *repetition
}

// repetition is a list of moves, in the order in which they were made.
type repetition struct {
	move
	position int32
	next     *repetition
}

func (e *edge) isFault() bool { return e.action >= Skipped || e.again != nil }

// lattice is the edges of every course that is not ruled out, from the last entry to the first.
type lattice []edge

// backwards yields the edges of each entry, from the last entry to the first.
func (l lattice) backwards() iter.Seq[[]edge] {
	return func(yield func([]edge) bool) {
		for first, end := 0, 0; first < len(l); first = end {
			for end < len(l) && l[end].position == l[first].position {
				end++
			}
			if !yield(l[first:end]) {
				return
			}
		}
	}
}

// forwards yields the edges of each entry, from the first entry to the last.
func (l lattice) forwards() iter.Seq[[]edge] {
	return func(yield func([]edge) bool) {
		for first, end := len(l), len(l); end > 0; end = first {
			for first > 0 && l[first-1].position == l[end-1].position {
				first--
			}
			if !yield(l[first:end]) {
				return
			}
		}
	}
}

// cut marks an edge for removal. No course has revision 0.
func (e *edge) cut()        { e.before.revision = 0 }
func (e *edge) isCut() bool { return e.before.revision == 0 }

// keepReached removes the cut edges, and those to which none leads from one of the nodes at one end.
func (l lattice) keepReached(nodes []node, isForward bool) lattice {
	order, reached := l.backwards(), []node(nil)
	if isForward {
		order = l.forwards()
	}
	var index map[node]bool
	for edges := range order {
		const longestSearch = 32
		if index = nil; len(nodes) > longestSearch {
			index = make(map[node]bool, len(nodes))
			for _, n := range nodes {
				index[n] = true
			}
		}
		for i := range edges {
			from, to := edges[i].ends(isForward)
			if edges[i].isCut() || !index[from] && (index != nil || !slices.Contains(nodes, from)) {
				edges[i].cut()
			} else {
				reached = append(reached, to)
			}
		}
		nodes, reached = reached, nodes[:0]
	}
	return slices.DeleteFunc(l, func(e edge) bool { return e.isCut() })
}

// ends returns the nodes of an edge in the order in which a pass meets them.
func (e *edge) ends(isForward bool) (from, to node) {
	if isForward {
		return e.before, e.after
	}
	return e.after, e.before
}

func (b *beam) nodes() []node {
	nodes := make([]node, len(b.branches))
	for i := range b.branches {
		nodes[i] = b.branches[i].node
	}
	return nodes
}

// isOldRevoke reports whether a path of an entry may delete keys that were leased before the script.
func (z *puzzle) isOldRevoke(position, path int32) bool {
	return z.entries[position].lease != 0 && z.paths[path].sweeps
}

// hasOldRevoke reports whether one of an entry's edges makes such a deletion.
func (z *puzzle) hasOldRevoke(edges []edge) bool {
	return z.isOldRevoke(edges[0].position, edges[0].path) &&
		slices.ContainsFunc(edges, func(e edge) bool { return e.action.makesRevision() })
}

func (z *puzzle) oldLeasesOf(l lattice) (leases []int64) {
	for edges := range l.forwards() {
		if z.hasOldRevoke(edges) {
			leases = append(leases, z.entries[edges[0].position].lease)
		}
	}
	return leases
}

// follow takes a beam along a lattice, and cuts the edges that turn out to be impossible.
func (b *beam) follow(l lattice) {
	order := l.backwards()
	if b.isForward {
		order = l.forwards()
	}
	for edges := range order {
		b.followEntry(edges)
	}
}

func (b *beam) followEntry(edges []edge) {
	isOldRevoke := b.hasOldRevoke(edges)
	for i := range edges {
		if !b.take(&edges[i]) {
			edges[i].cut()
		}
	}
	b.cross(false)
	switch {
	case isOldRevoke && b.isForward:
		b.revokes++
	case isOldRevoke:
		b.revokes--
	}
}

// take tries one edge of a lattice.
func (b *beam) take(e *edge) bool {
	from, to := e.ends(b.isForward)
	at := slices.IndexFunc(b.branches, func(on branch) bool { return on.node == from })
	if at < 0 {
		return false
	}
	d := &b.draft
	d.begin(&b.branches[at])
	if !b.isForward {
		return d.undoAll(e.again) && d.undo(e.move) && b.arrive(d.result(to))
	}
	isPossible := d.redo(e.move)
	for again := e.again; again != nil && isPossible; again = again.next {
		isPossible = d.redo(again.move)
	}
	return isPossible && b.arrive(d.result(to))
}

func (d *draft) undoAll(r *repetition) bool { return r == nil || d.undoAll(r.next) && d.undo(r.move) }

// narrowBackward removes the edges that are impossible by what follows them. It returns the beam at the start.
func (z *puzzle) narrowBackward(l lattice, isPicking bool) (lattice, *beam) {
	b := z.newBeam(z.oldLeasesOf(l))
	b.isPicking = isPicking
	b.follow(l)
	b.dropImpossible()
	return l.keepReached(b.nodes(), true), b
}

// narrowForward removes the edges that are impossible by what precedes them. It uses up b, which
// must have been turned.
func (b *beam) narrowForward(l lattice) lattice {
	defer b.discard()
	b.follow(l)
	b.dropImpossible()
	return l.keepReached(b.nodes(), false)
}
