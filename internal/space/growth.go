package space

import (
	"cmp"
	"slices"
)

// Point is the live bytes in the keys that had been created by a revision. Keys that have been deleted since are
// not known, so it shows how today's data came about, and not the size that the db had.
type Point struct {
	Revision int64
	// Bytes has an item for each of the groups that were asked for, and a last one for all others.
	Bytes []int64
}

// Growth returns points at even steps of revisions and at even steps of bytes, so that a burst is not missed.
func (a *Account) Growth(groups []*Group) (points []Point) {
	const steps = 24
	type creation struct {
		revision int64
		size     uint32
		column   int32
	}
	keys, total := a.DB.History, int64(0)
	creations := make([]creation, 0, keys.CountLive(keys.Head))
	for i, isLive := range a.isLive {
		if record := keys.At(i); isLive {
			column := slices.Index(groups, a.groupOf[i])
			if column < 0 {
				column = len(groups)
			}
			size := rowSize(record, len(keys.KeyOf(record)))
			creations, total = append(creations, creation{min(max(record.Create, 1), keys.Head), uint32(size), int32(column)}), total+size
		}
	}
	slices.SortFunc(creations, func(a, b creation) int { return cmp.Compare(a.revision, b.revision) })
	sums, sum, noted := make([]int64, len(groups)+1), int64(0), int64(0)
	note := func(revision int64) {
		if len(points) == 0 || points[len(points)-1].Revision < revision {
			points, noted = append(points, Point{revision, slices.Clone(sums)}), sum
		}
	}
	for i, c := range creations {
		sums[c.column], sum = sums[c.column]+int64(c.size), sum+int64(c.size)
		if i+1 == len(creations) {
			note(c.revision)
			note(keys.Head)
			break
		}
		next, stride := creations[i+1].revision, max((keys.Head-creations[0].revision)/steps, 1)
		if next != c.revision && (len(points) == 0 || (sum-noted)*steps >= total || next-points[len(points)-1].Revision >= stride) {
			if note(c.revision); next-c.revision > stride {
				note(next - 1)
			}
		}
	}
	return points
}
