package clock

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var noon = time.Date(2026, 3, 9, 12, 0, 0, 0, time.UTC)

// renewals makes up a cluster in which each place is one node's renewal, or a write without a time. ahead
// holds the error of each node's clock, and last that of the API server's.
func renewals(random *rand.Rand, places int, ahead []time.Duration) (truth []time.Time, x *axis) {
	var anchors []anchor
	now, nodes := noon, len(ahead)-1
	for place := range int64(places) {
		pause := time.Duration(random.Int64N(int64(time.Second)))
		if random.IntN(300) == 0 {
			pause = time.Hour
		}
		now = now.Add(pause)
		if truth = append(truth, now); random.IntN(3) == 0 {
			continue
		}
		// A write can be slow, but its holder does not renew again before it is done.
		node, asked := random.IntN(nodes), now.Add(-time.Duration(random.Int64N(int64(min(pause, 5*time.Second))+1)))
		renewal := notedBefore(place, Host{Kind: Node, Name: fmt.Sprint(node)}, asked.Add(ahead[node]), true)
		renewal.renews = fmt.Sprint(node)
		anchors = append(anchors, notedBefore(place, Host{}, asked.Add(ahead[nodes]).Truncate(time.Second), true), renewal)
	}
	return truth, &axis{
		blocks: (places-1)/blockSize + 1, blockOf: func(place int64) int { return int(place) / blockSize },
		read: func(block int) []anchor {
			return slices.DeleteFunc(slices.Clone(anchors), func(a anchor) bool { return int(a.place)/blockSize != block })
		},
	}
}

func TestOneWrongClockBendsNothingAndIsReported(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		ahead := make([]time.Duration, 4+random.IntN(6))
		wrong, by := random.IntN(len(ahead)), []time.Duration{0, 20 * time.Second, -time.Minute, 9 * time.Hour}[seed%4]
		ahead[wrong] = by
		truth, x := renewals(random, 200+random.IntN(900), ahead)
		known := 0
		for place, at := range truth {
			b := x.at(int64(place))
			if b.IsAfter(at) || b.IsBefore(at.Add(-time.Nanosecond)) {
				t.Fatalf("seed %d: place %d at %s is dated %s to %s", seed, place, at, b.Earliest, b.Latest)
			}
			if b.IsKnown() && b.Time().Sub(at).Abs() < 2*time.Second {
				known++
			}
		}
		skews := x.newWindow(x.blocks-1, farthest*blockSize).skews
		isReported := len(skews) == 1 && (skews[0].Ahead-by).Abs() < 2*time.Second
		if 10*known < 9*len(truth) || by == 0 && len(skews) > 0 || by != 0 && !isReported {
			t.Errorf("seed %d: %d of %d are dated well; host %d is %s ahead, and the skews are %v", seed, known, len(truth), wrong, by, skews)
		}
	}
}

func TestCopiedObjectsGiveNoTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var anchors []anchor
	for place := range int64(200) {
		anchors = append(anchors, notedBefore(place, Host{}, noon.Add(time.Duration(random.IntN(1e6))*time.Second), true))
	}
	if b := givenAxis(anchors).at(100); b.IsKnown() {
		t.Errorf("times in no order gave %v", b)
	}
}

func TestLongestChainAgainstAllSubsets(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	byTime := func(a, b anchor) int { return a.likely.Compare(b.likely) }
	for range 200 {
		anchors := make([]anchor, random.IntN(10))
		for i := range anchors {
			anchors[i] = notedBefore(int64(i), Host{}, noon.Add(time.Duration(random.IntN(6))*time.Second), true)
		}
		longest := 0
		for mask := range 1 << len(anchors) {
			subset := slices.DeleteFunc(slices.Clone(anchors), func(a anchor) bool { return mask>>a.place&1 == 0 })
			if slices.IsSortedFunc(subset, byTime) {
				longest = max(longest, len(subset))
			}
		}
		chain := longestChain(anchors)
		if len(chain) != longest || !slices.IsSortedFunc(chain, byTime) || !slices.IsSortedFunc(chain, byPlace) {
			t.Fatalf("the chain of %v is %v, want %d anchors", anchors, chain, longest)
		}
	}
}
