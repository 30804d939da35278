package logcheck_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/toy"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// requireTruePast fails if a key is said to have had another state than it had. It counts the known ones.
func requireTruePast(t *testing.T, c agedTrial) (known, all int) {
	t.Helper()
	db := c.member.DB.History
	past := logcheck.PastOf(db, c.result)
	for revision := int64(1); past != nil && revision <= past.To; revision++ {
		keys := past.KeysAt(revision)
		if keys == nil {
			continue
		}
		truth := c.faulty.KeysAt(revision)
		for n := range c.traffic.Keys {
			name := fmt.Sprint("k", n)
			key, want := db.Table.Intern([]byte(name)), truth[name]
			if all++; !keys.IsKnown(key) {
				continue
			}
			var got toy.Key
			if record := keys.Known.History.Get(key, revision); record != nil {
				got = toy.Key{Revision: record.Revision, Create: record.Create, Version: record.Version, Lease: record.Lease}
				if record.Value == keyspace.FingerprintOf([]byte(want.Value)) {
					got.Value = want.Value
				}
				if record.Version == 0 {
					want.Create, want.Version = 0, 0
				}
			}
			if known++; got != want {
				t.Errorf("%s: %s at revision %d is given as %+v, and was %+v", c.name, name, revision, got, want)
				return known, all
			}
		}
	}
	return known, all
}

func TestThePastIsToldTruly(t *testing.T) {
	t.Parallel()
	known, all := 0, 0
	eachAgedTrial(t, 0, 1, func(c agedTrial) {
		if c.traffic.Values == 0 {
			some, of := requireTruePast(t, c)
			known, all = known+some, all+of
		}
	})
	if t.Logf("%d of %d states of a key are known", known, all); known*2 < all || all == 0 {
		t.Error("that is too few")
	}
}

// The naive twin of the search tries starts at random: the same entries, after other earlier ones. What is
// called proved must hold on each that gives the same db.
func TestWhatIsProvedHoldsForEveryStart(t *testing.T) {
	t.Parallel()
	rivals, proved := 0, 0
	for seed := range *seeds / 4 {
		random := rand.New(rand.NewPCG(seed, 7))
		c := agedTrial{traffic: toy.Traffic{
			Entries: 14, Keys: 2, Guarded: []float64{0.5, 1}[random.IntN(2)], IsVaried: seed%3 == 0, Compacts: true,
		}}
		c.log, c.first, c.name = toy.NewLog(random, c.traffic), 6, fmt.Sprint("seed ", seed)
		c.sound = c.log.Apply(c.log.Last())
		c.member = c.sound.Member(t, "m", c.first, keyspace.NewKeyTable())
		var err error
		if c.result, err = logcheck.Check(t.Context(), c.member, logcheck.Options{}); err != nil || !c.result.IsClean() {
			t.Fatal(c.name, err, c.result.Faults)
		}
		for range 150 {
			other := slices.Concat(toy.NewLog(random, c.traffic)[:c.first-1], c.log[c.first-1:])
			if c.faulty = other.Apply(other.Last()); c.faulty.HasSameDB(c.sound) {
				rivals, proved = rivals+1, proved+requireTrueAlignment(t, c)
				requireTruePast(t, c)
			}
		}
	}
	if t.Logf("%d other starts give the same db, and bear out %d outcomes", rivals, proved); proved < int(*seeds/4) {
		t.Error("that is too few")
	}
}
