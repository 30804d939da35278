package logcheck

import (
	"iter"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
)

// point is a revision that the db may have stood at after an entry.
type point struct {
	index    uint64
	revision int64
}

// backward searches for every point from which the log leads to a given one without a fault.
//
// Forward there is one way: the keys decide what an entry does. Backward there can be several, since
// an entry may have written the revision, or have had nothing to write at it.
type backward struct {
	c       *checker
	control *model.ControlState
	// floor is the lowest index and the lowest revision to go back to.
	floor point
	// isWorthFollowing, if set, prunes the search.
	isWorthFollowing func(point) bool
	hasRunOut        bool
}

// from yields the points, depth first. It first tries that an entry wrote, which is usually so.
func (b *backward) from(end point) iter.Seq[point] {
	return func(yield func(point) bool) {
		seen := map[point]bool{}
		for stack := []point{end}; len(stack) > 0 && b.c.ctx.Err() == nil; {
			p := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			if seen[p] || b.isWorthFollowing != nil && !b.isWorthFollowing(p) {
				continue
			}
			if b.hasRunOut = len(seen) >= b.c.limits.points; b.hasRunOut || !yield(p) {
				return
			}
			seen[p] = true
			if p.index <= b.floor.index || p.revision < b.floor.revision {
				continue
			}
			if !b.c.canWrite(p.index) || !b.c.predict(p.index, p.revision, b.control).MustWrite() {
				stack = append(stack, point{p.index - 1, p.revision})
			}
			if p.revision > b.floor.revision && b.c.yields(p.index, p.revision, b.control) {
				stack = append(stack, point{p.index - 1, p.revision - 1})
			}
		}
	}
}
