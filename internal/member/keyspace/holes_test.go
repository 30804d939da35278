package keyspace_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

func TestRangesAgreeWithSetsOfRevisions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	someRanges := func() (ranges []keyspace.Range) {
		for first := random.Int64N(9); first < 40; first += 1 + random.Int64N(9) {
			ranges = append(ranges, keyspace.Range{First: first, Last: first + random.Int64N(9)})
			first = ranges[len(ranges)-1].Last
		}
		return ranges
	}
	revisions := func(ranges ...keyspace.Range) (all []int64) {
		for _, r := range ranges {
			for revision := r.First; revision <= r.Last; revision++ {
				all = append(all, revision)
			}
		}
		return all
	}
	for range 500 {
		a, b := someRanges(), someRanges()
		without := slices.DeleteFunc(revisions(a...), func(r int64) bool { return slices.Contains(revisions(b...), r) })
		within := slices.DeleteFunc(revisions(a...), func(r int64) bool { return !slices.Contains(revisions(b[1]), r) })
		if got := keyspace.Without(a, b); !slices.Equal(revisions(got...), without) {
			t.Fatalf("%v without %v is not %v", a, b, got)
		}
		if got := keyspace.Within(a, b[1]); !slices.Equal(revisions(got...), within) {
			t.Fatalf("%v within %v is not %v", a, b[1], got)
		}
	}
}
