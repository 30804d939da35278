package logcheck_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/toy"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

var firstSeed = flag.Uint64("first-seed", 0, "the seed at which the aged property tests begin")

// agedTrial is a member whose log is purged and whose db is compacted.
type agedTrial struct {
	trial
	traffic toy.Traffic
	faults  []toy.Fault
	member  *member.Member
	result  *logcheck.Result
}

// lastCompacted is the last entry before the retained history.
func (c agedTrial) lastCompacted() (index uint64) {
	for index = c.first - 1; index < c.log.Last() && c.faulty.RevisionAfter(index) < c.faulty.Compacted(); {
		index++
	}
	return index
}

// eachAgedTrial invents members with so many faults, all in the log and below the compaction point.
func eachAgedTrial(t *testing.T, faults, longest int, test func(agedTrial)) {
	for seed := *firstSeed; seed < *seeds; seed++ {
		random := rand.New(rand.NewPCG(seed, uint64(10*faults+longest)))
		c := agedTrial{traffic: toy.Traffic{
			Entries: 40 + random.IntN(80), Keys: 1 + random.IntN(40), Values: []int{0, 0, 0, 3}[random.IntN(4)],
			Guarded: []float64{0, 0.5, 1, 1}[random.IntN(4)], IsVaried: random.IntN(3) == 0, Compacts: true,
		}}
		c.log = toy.NewLog(random, c.traffic)
		c.first, c.sound = 2+random.Uint64N(c.log.Last()/3), c.log.Apply(c.log.Last())
		all := c.log.Faults(longest)
		for _, f := range all {
			if f.Kind == toy.Alter {
				all = append(all, toy.Fault{Kind: toy.Lose, First: f.First, Last: f.Last})
			}
		}
		all = slices.DeleteFunc(all, func(f toy.Fault) bool {
			return f.First < c.first || c.sound.RevisionAfter(f.Last) > c.sound.Compacted()-int64(2*longest)
		})
		for len(c.faults) < faults && len(all) > 0 {
			c.faults = append(c.faults, all[random.IntN(len(all))])
		}
		c.faulty = c.log.Apply(c.log.Last(), c.faults...)
		if len(c.faults) < faults || c.faulty.Compacted() != c.sound.Compacted() || c.sound.Compacted() == 0 {
			continue
		}
		c.name = fmt.Sprintf("seed %d, %+v, %+v, WAL from %d", seed, c.traffic, c.faults, c.first)
		c.member = c.faulty.Member(t, "m", c.first, keyspace.NewKeyTable())
		var err error
		if c.result, err = logcheck.Check(t.Context(), c.member, logcheck.Options{}); err != nil {
			t.Fatal(c.name, err)
		}
		test(c)
	}
}

// requireTrueAlignment fails if the check gives a compacted entry another revision or outcome than it had.
func requireTrueAlignment(t *testing.T, c agedTrial) (proved int) {
	t.Helper()
	a := &c.result.Alignment
	for index := c.first; index <= c.lastCompacted(); index++ {
		want := c.faulty.RevisionAfter(index)
		if got := a.Revision(index); got != 0 && got != want {
			t.Errorf("%s: revision %d after entry %d, want %d", c.name, got, index, want)
			return 0
		}
		if outcome := a.Outcome(index); outcome != model.NotKnown {
			if proved++; (outcome == model.Wrote) != (want > c.faulty.RevisionAfter(index-1)) {
				t.Errorf("%s: entry %d is given the outcome %q", c.name, index, outcome)
			}
		}
	}
	return proved
}

func TestASoundAgedMemberIsAlignedTruly(t *testing.T) {
	t.Parallel()
	members, verified, entries, proved := 0, 0, 0, 0
	eachAgedTrial(t, 0, 1, func(c agedTrial) {
		if !c.result.IsClean() {
			t.Errorf("%s: %+v", c.name, c.result.Faults)
			return
		}
		if members++; c.result.Proposal != nil {
			verified++
		}
		if c.traffic.Values == 0 { // with few values, even retained revisions can be matched in several ways
			entries, proved = entries+int(c.lastCompacted()+1-c.first), proved+requireTrueAlignment(t, c)
		}
	})
	t.Logf("%d of %d have a verified start; %d of %d entries have an outcome", verified, members, proved, entries)
	if verified*10 < members*9 || proved*2 < entries {
		t.Error("that is too few")
	}
}

func TestACompactedFaultIsPlacedTruly(t *testing.T) {
	t.Parallel()
	visible, found, exact := 0, 0, 0
	eachAgedTrial(t, 1, 1, func(c agedTrial) {
		if c.faulty.HasSameDB(c.sound) {
			return
		}
		requireTrue(t, c.trial, c.faults[0], c.result)
		visible++
		if fault := c.result.First(); fault != nil {
			if found++; fault.At.IsExact() {
				exact++
			}
			if c.traffic.Values == 0 {
				requireTrueAlignment(t, c)
			}
		}
	})
	t.Logf("%d faults change the db; the member alone shows %d, and %d exactly", visible, found, exact)
	if found*2 < visible || exact*4 < visible {
		t.Error("that is too few")
	}
}

// A larger fault is taken for a smaller one that gives the same db from another start. That is rare.
func TestLargerCompactedFaultsAreSeldomMisplaced(t *testing.T) {
	t.Parallel()
	for _, size := range []struct{ faults, longest int }{{1, 6}, {2, 1}} {
		found, misplaced := 0, 0
		eachAgedTrial(t, size.faults, size.longest, func(c agedTrial) {
			fault := c.result.First()
			if fault == nil {
				return
			}
			found++
			isAt := func(f toy.Fault) bool {
				revision, _ := c.sound.Departure(c.log.Apply(c.log.Last(), f))
				return fault.At.Earliest <= revision+int64(size.longest) && revision <= fault.At.Revision+int64(size.longest)
			}
			if !slices.ContainsFunc(c.faults, isAt) {
				misplaced++
				t.Logf("%s: %+v", c.name, *fault)
			}
		})
		t.Logf("%+v: %d are found, and %d of them placed at none of the faults", size, found, misplaced)
		if misplaced*20 > found {
			t.Error("that is too many")
		}
	}
}
