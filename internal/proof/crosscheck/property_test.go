package crosscheck_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/toy"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

var seeds = flag.Uint64("seeds", 1500, "how many clusters each property test invents")

// cluster is invented members, and the truth about them. Only the first can have a fault.
type cluster struct {
	name   string
	fault  toy.Fault
	stores []*toy.Store
	// revision and index are where the first member departs from the log, or 0.
	revision int64
	index    uint64
	*crosscheck.Comparison
}

// eachCluster invents two or three members that lag, and whose logs are whole, purged or absent.
func eachCluster(t *testing.T, hasFault bool, test func(cluster)) {
	for seed := range *seeds {
		random := rand.New(rand.NewPCG(seed, 1))
		traffic := toy.RandomTraffic(random)
		log, table := toy.NewLog(random, traffic), keyspace.NewKeyTable()
		var c cluster
		if faults := log.Faults(1); hasFault && len(faults) > 0 {
			c.fault = faults[random.IntN(len(faults))]
		}
		c.name = fmt.Sprintf("seed %d, %+v, %+v", seed, traffic, c.fault)
		var checked []crosscheck.Checked
		for i := range 2 + random.IntN(2) {
			applied := log.Last() - random.Uint64N(2)*random.Uint64N(log.Last()/2)
			store := log.Apply(applied)
			if i == 0 {
				sound := store
				store = log.Apply(applied, c.fault)
				c.revision, c.index = sound.Departure(store)
			}
			first := []uint64{0, 1, 2 + random.Uint64N(applied-2), 2 + random.Uint64N(applied-2)}[random.IntN(4)]
			c.name += fmt.Sprintf(", m%d at %d with a WAL from %d", i, applied, first)
			c.stores, checked = append(
				c.stores,
				store,
			), append(
				checked,
				check(t, store.Member(t, fmt.Sprint("m", i), first, table)),
			)
		}
		var err error
		if c.Comparison, err = crosscheck.Compare(
			t.Context(),
			checked,
			crosscheck.Options{NoCache: seed%2 == 0},
		); err != nil {
			t.Fatal(c.name, err)
		}
		test(c)
	}
}

func check(t *testing.T, m *member.Member) crosscheck.Checked {
	t.Helper()
	if m.Log == nil {
		return crosscheck.Checked{Member: m}
	}
	own, err := logcheck.Check(t.Context(), m, logcheck.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return crosscheck.Checked{Member: m, Own: own}
}

func TestSoundMembersNeverDisagree(t *testing.T) {
	t.Parallel()
	linked := uint64(0)
	eachCluster(t, false, func(c cluster) {
		if c.First != nil || len(c.Groups) != 1 || slices.ContainsFunc(c.Members, c.IsWrong) {
			t.Errorf("%s: they part at %+v, into %d groups", c.name, c.First, len(c.Groups))
		}
		if len(c.LinkedTo(c.Members[0])) == len(c.Members) {
			linked++
		}
	})
	if linked*10 < *seeds*8 {
		t.Errorf("only %d of %d clusters are shown to hold one history", linked, *seeds)
	}
}

func TestAnExactAnswerIsTheTruthAndABoundContainsIt(t *testing.T) {
	t.Parallel()
	found, exact, named := 0, 0, 0
	eachCluster(t, true, func(c cluster) {
		if slices.ContainsFunc(c.Members[1:], c.IsWrong) {
			t.Errorf("%s: a sound member is blamed: %+v", c.name, c.Where(c.IsWrong)[0].Blame)
		}
		first := c.First
		if first == nil {
			return
		}
		if c.revision < first.Earliest || c.revision > first.Revision || c.revision == 0 {
			t.Errorf("%s: it departs at revision %d, and the answer is %+v", c.name, c.revision, *first)
		} else if first.Index != 0 && first.Index != c.fault.First && first.Index != c.index {
			t.Errorf("%s: the answer is %+v", c.name, *first)
		}
		found++
		if first.IsExact() {
			exact++
		}
		if c.Members[0].Blame != nil {
			named++
		}
	})
	t.Logf("%d divergences found, %d exact, %d with the member", found, exact, named)
	if exact*2 < found || named*2 < found {
		t.Errorf("of %d divergences, only %d are exact and %d name the member", found, exact, named)
	}
}

// The twin compares the stores as they are. At one index, dbs that differ must never pass for one history.
func TestDifferentDBsAtOneIndexAreNeverLinked(t *testing.T) {
	t.Parallel()
	eachCluster(t, true, func(c cluster) {
		for i, peer := range c.Members[1:] {
			differ := peer.Applied() == c.Members[0].Applied() && !c.stores[0].HasSameDB(c.stores[i+1])
			if differ && !c.Pair(c.Members[0], peer).Disagrees() {
				t.Errorf("%s: m0 and %s have different dbs, and do not disagree", c.name, peer.Name)
			}
		}
	})
}

func TestPairsAreFoundByPosition(t *testing.T) {
	log, table := toy.NewLog(rand.New(rand.NewPCG(1, 1)), toy.Traffic{Entries: 10, Keys: 2}), keyspace.NewKeyTable()
	var checked []crosscheck.Checked
	for i := range 6 {
		checked = append(checked, check(t, log.Apply(10).Member(t, fmt.Sprint(i), 1, table)))
	}
	c, err := crosscheck.Compare(t.Context(), checked, crosscheck.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range c.Members {
		for _, b := range c.Members {
			if pair := c.Pair(a, b); a == b && pair != nil || a != b && (!pair.Has(a) || pair.Other(a) != b) {
				t.Errorf("the pair of %s and %s is %+v", a.Name, b.Name, pair)
			}
		}
	}
}
