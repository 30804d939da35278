package keyspace_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// store applies seeded writes but one, stops at a revision, and compacts as far as it gets.
func store(table *keyspace.KeyTable, seed uint64, skipped, head, compacted, erasedTo int64) *keyspace.History {
	random, overlay := rand.New(rand.NewPCG(seed, 0)), keyspace.NewOverlay(keyspace.AtRevision{
		History: keyspace.Empty(table), Revision: 1,
	})
	for n := int64(1); overlay.Revision() < head; n++ {
		record := keyspace.Record{Key: table.Intern(fmt.Append(nil, random.IntN(8))), Revision: overlay.Revision() + 1}
		deletes, old := random.IntN(4) == 0, overlay.View().Get(record.Key)
		if record.Tombstone = deletes && old != nil; !record.Tombstone {
			record.Value, record.Create, record.Version = keyspace.FingerprintOf(fmt.Append(nil, n)), record.Revision, 1
			if old != nil {
				record.Create, record.Version = old.Create, old.Version+1
			}
		}
		if n != skipped {
			overlay.Append([]keyspace.Record{record})
		}
	}
	whole, kept := overlay.History(), keyspace.NewBuilder(table)
	for i := range whole.Len() {
		if whole.At(i).Revision > erasedTo || whole.IsLive(i, compacted) {
			kept.AddInterned(whole.At(i))
		}
	}
	return kept.Finish(keyspace.Bounds{Compacted: compacted, Head: head})
}

// Lag, compaction points and unfinished compactions must never show, and a bound must never be too low.
func TestCompareUnderLagAndCompaction(t *testing.T) {
	found := 0
	for seed := range uint64(600) {
		random, table := rand.New(rand.NewPCG(seed, 1)), keyspace.NewKeyTable()
		member := func(skipped int64) *keyspace.History {
			head := 2 + random.Int64N(80)
			compacted := 1 + random.Int64N(head)
			return store(table, seed, skipped, head, compacted, random.Int64N(compacted+1))
		}
		healthy, skipped := member(0), 1+random.Int64N(30)
		if overlap := keyspace.Compare(healthy, member(0)); overlap.Differs != 0 || healthy.FirstBreak(nil) != 0 {
			t.Fatalf("seed %d: false alarm %+v", seed, overlap)
		}
		if overlap := keyspace.Compare(healthy, member(skipped)); overlap.Differs != 0 {
			found++
			if overlap.Differs <= skipped {
				t.Fatalf("seed %d: revision %d was skipped, got %+v", seed, skipped+1, overlap)
			}
		}
	}
	if found < 200 {
		t.Errorf("only %d skips were noticed", found)
	}
}
