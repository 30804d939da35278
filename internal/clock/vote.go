package clock

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

const (
	// longestWrite is etcd's default request timeout: a write is done this soon after it was asked for, or fails.
	longestWrite = 7 * time.Second
	// tolerance is how far two clocks may differ and still count as agreeing.
	tolerance = 2 * time.Second
)

// Host is one whose clock gives anchors.
type Host struct {
	Kind HostKind
	// Name is that of a node or of a Lease's holder. Member is set for the other kinds, where it is known.
	Name   string
	Member uint64
}

// HostKind says how a Host shows in the evidence.
type HostKind int

// The kinds.
const (
	APIServer  HostKind = iota // Member is the low 16 bits of the one that it sent its writes to
	EtcdServer                 // in its log or its files
	Node
	Holder  // of a Lease that is no node's. Nothing shows on which host it runs
	Sidecar // Gardener's, which writes the deltas
)

// anchor says that the write at a place happened within Bounds. Its likely time is the one that the host noted.
type anchor struct {
	Bounds
	place int64
	host  Host
	// renews is the Lease whose renewal this is, by holder and key.
	renews string
}

// Skew is a clock that disagrees with most others.
type Skew struct {
	Host
	// Ahead is negative for a clock that is behind.
	Ahead time.Duration
}

// vote returns, of anchors in order of place, those that can be believed.
func vote(anchors []anchor) (believed []anchor, skews []Skew) {
	offsets, counts := offsetsOf(anchors)
	usual := commonest(offsets)
	for host, offset := range offsets {
		// One or two late stamps are more likely slow writes.
		_, isNodeToo := offsets[Host{Kind: Node, Name: host.Name}]
		if (offset-usual).Abs() > tolerance && counts[host] >= 3 && (host.Kind != Holder || !isNodeToo) {
			skews = append(skews, Skew{host, offset - usual})
		}
	}
	believed = slices.DeleteFunc(slices.Clone(anchors), func(a anchor) bool {
		offset, isMeasured := offsets[a.host]
		return isMeasured && (offset-usual).Abs() > tolerance
	})
	chain := longestChain(believed)
	closed, stray := 0, 0
	believed = slices.DeleteFunc(believed, func(a anchor) bool {
		before, after := neighbours(chain, a)
		isLate := after != nil && a.Earliest.After(after.Latest.Add(tolerance))
		isEarly := before != nil && a.IsBefore(before.likely.Add(-tolerance))
		isStray := isLate || isEarly || a.IsKnown() && distance(a, before, after).Abs() > tolerance
		if a.IsKnown() {
			closed++
		}
		if a.IsKnown() && isStray {
			stray++
		}
		return isStray
	})
	// Objects that were copied from elsewhere keep their old times, and some are in order by chance.
	if 2*stray > closed {
		return nil, nil
	}
	return withRenewals(believed), skews
}

// offsetsOf measures each host's clock against the longest chain, and counts the anchors that it went by.
func offsetsOf(anchors []anchor) (offsets map[Host]time.Duration, counts map[Host]int) {
	chain, samples, last := longestChain(anchors), map[Host][]time.Duration{}, map[Host]time.Time{}
	for _, a := range anchors {
		if !a.IsKnown() || a.likely.Equal(last[a.host]) {
			continue
		}
		// At either end of the chain, a distance of 0 shows nothing.
		before, after := neighbours(chain, a)
		if off := distance(a, before, after); off != 0 || before != nil && after != nil {
			samples[a.host], last[a.host] = append(samples[a.host], off), a.likely
		}
	}
	offsets, counts = map[Host]time.Duration{}, map[Host]int{}
	for host, all := range samples {
		slices.Sort(all)
		offsets[host], counts[host] = all[len(all)/2], len(all)
	}
	return offsets, counts
}

// commonest returns the offset that most hosts agree with. Each has one vote, however often it writes. A tie
// goes to the servers, and only then to the holders, since all of those can run on one node.
func commonest(offsets map[Host]time.Duration) (best time.Duration) {
	var hosts, servers, holders []time.Duration
	for host, offset := range offsets {
		switch host.Kind {
		case Holder:
			holders = append(holders, offset)
		case Node:
			hosts = append(hosts, offset)
		default:
			hosts, servers = append(hosts, offset), append(servers, offset)
		}
	}
	voters := [][]time.Duration{hosts, servers, holders}
	for _, sorted := range voters {
		slices.Sort(sorted)
	}
	var most []int
	for _, offset := range slices.Concat(hosts, holders) {
		var votes []int
		for _, sorted := range voters {
			first, _ := slices.BinarySearch(sorted, offset-tolerance)
			end, _ := slices.BinarySearch(sorted, offset+tolerance+1)
			votes = append(votes, end-first)
		}
		if cmp.Or(slices.Compare(votes, most), cmp.Compare(best.Abs(), offset.Abs())) > 0 {
			best, most = offset, votes
		}
	}
	return best
}

// longestChain returns as many of the anchors with two bounds as can have their times in order.
func longestChain(anchors []anchor) []anchor {
	// ends[n] is the anchor with the earliest time that ends a chain of n+1.
	var ends []int
	previous := make([]int, len(anchors))
	for i, a := range anchors {
		if !a.IsKnown() {
			continue
		}
		length := sort.Search(len(ends), func(n int) bool { return anchors[ends[n]].likely.After(a.likely) })
		if length > 0 {
			previous[i] = ends[length-1]
		}
		if length == len(ends) {
			ends = append(ends, i)
		}
		ends[length] = i
	}
	chain := make([]anchor, len(ends))
	for n := len(ends) - 1; n >= 0; n-- {
		chain[n] = anchors[ends[n]]
		if n > 0 {
			ends[n-1] = previous[ends[n]]
		}
	}
	return chain
}

// neighbours returns the nearest others in the chain at or before, and at or after, the place of a.
func neighbours(chain []anchor, a anchor) (before, after *anchor) {
	first, _ := slices.BinarySearchFunc(chain, a.place, func(c anchor, place int64) int { return cmp.Compare(c.place, place) })
	if first > 0 {
		before = &chain[first-1]
	}
	for i := first; i < len(chain) && after == nil; i++ {
		if chain[i] != a {
			after = &chain[i]
		}
	}
	if after != nil && after.place == a.place {
		before = after
	}
	return before, after
}

// distance is how far the time of a lies outside those of its neighbours.
func distance(a anchor, before, after *anchor) time.Duration {
	end := func(of *anchor) time.Time { return of.likely.Add(cutOff(of.likely)) }
	switch {
	case before != nil && end(&a).Before(before.likely):
		return end(&a).Sub(before.likely)
	case after != nil && a.likely.After(end(after)):
		return a.likely.Sub(end(after))
	}
	return 0
}

// withRenewals tightens the bounds: a holder renews its Lease again only when the last renewal is done.
func withRenewals(anchors []anchor) []anchor {
	next := map[string]time.Time{}
	for i, a := range slices.Backward(anchors) {
		if a.renews == "" {
			continue
		}
		if next[a.renews].After(a.Earliest) {
			anchors[i].Latest = earlier(a.Latest, next[a.renews])
		}
		next[a.renews] = a.Earliest
	}
	return anchors
}
