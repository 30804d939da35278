package clock

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

const (
	// blockSize is how many entries or records are read at a time.
	blockSize = 256
	// A window reaches out from a block until it has enough anchors on each side, or for farthest blocks.
	enough, farthest = 64, 16
	// mostCached bounds the memory of a listing that asks for every place.
	mostCached = 8 * farthest
)

// axis is a member's entries or revisions.
type axis struct {
	// blocks is how many there are; blockOf finds the one nearest to a place, and read gives its anchors.
	blocks  int
	blockOf func(place int64) int
	read    func(block int) []anchor
	// given are the anchors that need no reading, in order of place.
	given []anchor

	anchors map[int][]anchor
	windows map[int]*window
}

// window is the anchors that are believed around one block.
type window struct {
	anchors []anchor
	// earliest[i] is the highest lower bound up to anchor i, and latest[i] the lowest upper bound from it on.
	earliest, latest []time.Time
	skews            []Skew
}

func byPlace(a, b anchor) int { return cmp.Compare(a.place, b.place) }

func (x *axis) anchorsOf(block int) []anchor {
	if _, isRead := x.anchors[block]; !isRead && block < x.blocks {
		if len(x.anchors) == 0 || len(x.anchors) > mostCached {
			x.anchors = map[int][]anchor{}
		}
		x.anchors[block] = x.read(block)
	}
	return x.anchors[block]
}

func (x *axis) windowOf(block int) *window {
	if x.windows[block] == nil {
		if len(x.windows) == 0 || len(x.windows) > mostCached {
			x.windows = map[int]*window{}
		}
		x.windows[block] = x.newWindow(block, enough)
	}
	return x.windows[block]
}

func (x *axis) newWindow(block, wanted int) *window {
	near := slices.Clone(x.anchorsOf(block))
	for _, step := range []int{-1, 1} {
		found := 0
		for away := 1; away <= farthest && found < wanted && block+step*away >= 0; away++ {
			more := x.anchorsOf(block + step*away)
			near, found = append(near, more...), found+len(more)
		}
	}
	first := sort.Search(len(x.given), func(i int) bool { return x.blockOf(x.given[i].place) >= block })
	end := sort.Search(len(x.given), func(i int) bool { return x.blockOf(x.given[i].place) > block })
	near = append(near, x.given[max(first-wanted, 0):min(end+wanted, len(x.given))]...)
	slices.SortStableFunc(near, byPlace)

	w := &window{}
	w.anchors, w.skews = vote(near)
	w.earliest, w.latest = make([]time.Time, len(w.anchors)), make([]time.Time, len(w.anchors))
	var earliest, latest time.Time
	for i, a := range w.anchors {
		earliest = later(earliest, a.Earliest)
		w.earliest[i] = earliest
	}
	for i, a := range slices.Backward(w.anchors) {
		latest = earlier(latest, a.Latest)
		w.latest[i] = latest
	}
	return w
}

// at returns the bounds of the write at a place.
func (x *axis) at(place int64) (b Bounds) {
	w := x.windowOf(x.blockOf(place))
	first := sort.Search(len(w.anchors), func(i int) bool { return w.anchors[i].place >= place })
	end := sort.Search(len(w.anchors), func(i int) bool { return w.anchors[i].place > place })
	if end > 0 {
		b.Earliest = w.earliest[end-1]
	}
	if first < len(w.anchors) {
		b.Latest = w.latest[first]
	}
	switch {
	case !b.IsKnown():
		return b
	case b.Earliest.Sub(b.Latest) > 2*tolerance:
		return Bounds{}
	case b.Earliest.After(b.Latest): // by no more than clocks that agree can differ
		b.Earliest, b.Latest = b.Latest, b.Earliest
	}
	b.likely = w.likely(first, end)
	return b
}

// likely is the latest time that is noted at a place, whose anchors are those from first to end. If there is
// none, it is halfway between the anchors on each side.
func (w *window) likely(first, end int) (likely time.Time) {
	for _, a := range w.anchors[first:end] {
		likely = later(likely, a.likely)
	}
	if !likely.IsZero() && (first == 0 || !likely.Before(w.earliest[first-1].Add(-time.Second))) {
		return likely
	}
	if first == 0 {
		return time.Time{}
	}
	before := later(w.earliest[first-1], w.anchors[first-1].likely)
	for _, a := range w.anchors[end:min(end+enough, len(w.anchors))] {
		if a.IsKnown() {
			return before.Add(max(a.likely.Sub(before), 0) / 2)
		}
	}
	return time.Time{}
}
