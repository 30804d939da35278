package keyspace

import (
	"cmp"
	"math"
)

// Without returns the parts of some ranges that lie in none of the others. Both lists are in order.
func Without(ranges, others []Range) (rest []Range) {
	for _, r := range ranges {
		for len(others) > 0 && others[0].Last < r.First {
			others = others[1:]
		}
		isLeft := true
		for i := 0; isLeft && i < len(others) && others[i].First <= r.Last; i++ {
			if others[i].First > r.First {
				rest = append(rest, Range{r.First, others[i].First - 1})
			}
			if isLeft = others[i].Last < r.Last; isLeft {
				r.First = max(r.First, others[i].Last+1)
			}
		}
		if isLeft {
			rest = append(rest, r)
		}
	}
	return rest
}

// Within returns the parts of some ranges, which are in order, that lie in another.
func Within(ranges []Range, outer Range) (parts []Range) {
	for _, r := range ranges {
		if part := (Range{max(r.First, outer.First), min(r.Last, outer.Last)}); part.First <= part.Last {
			parts = append(parts, part)
		}
	}
	return parts
}

// Filled returns the history with some of its unreadable revisions taken from another, as far as isKept
// holds for their records.
func (h *History) Filled(holes []Range, from *History, isKept func(*Record) bool) *History {
	builder, next := NewBuilder(h.Table), int64(0)
	addOwn := func(last int64) {
		for record := range h.Between(next, last) {
			builder.AddInterned(record)
		}
	}
	for _, hole := range holes {
		addOwn(hole.First - 1)
		for record := range from.Between(hole.First, hole.Last) {
			if isKept(record) {
				builder.AddInterned(record)
			}
		}
		next = min(hole.Last, math.MaxInt64-1) + 1
	}
	addOwn(math.MaxInt64)
	return builder.Finish(Bounds{Compacted: h.Compacted, Head: h.Head, Lost: Without(h.Lost, holes)})
}

// Union returns the records of both, which must have none at the same place, with the bounds of the first.
func Union(a, b *History) *History {
	builder := NewBuilder(a.Table)
	for i, j := 0, 0; i < a.Len() || j < b.Len(); {
		if j == b.Len() || i < a.Len() && Order(a.At(i), b.At(j)) < 0 {
			builder.AddInterned(a.At(i))
			i++
		} else {
			builder.AddInterned(b.At(j))
			j++
		}
	}
	return builder.Finish(a.Bounds)
}

// Order compares records by their place in a history.
func Order(a, b *Record) int {
	return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Sub, b.Sub))
}
