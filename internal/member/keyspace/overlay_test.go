package keyspace_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// liveIn is the naive twin of a view: it passes over all records.
func liveIn(records []keyspace.Record) map[keyspace.KeyID]keyspace.Record {
	live := map[keyspace.KeyID]keyspace.Record{}
	for _, record := range records {
		live[record.Key] = record
		if record.Tombstone {
			delete(live, record.Key)
		}
	}
	return live
}

func recordsOf(h *keyspace.History) (records []keyspace.Record) {
	for i := range h.Len() {
		records = append(records, *h.At(i))
	}
	return records
}

func TestRewindLeavesWhatWasThereBefore(t *testing.T) {
	for seed := range uint64(20) {
		random, table := rand.New(rand.NewPCG(seed, 4)), keyspace.NewKeyTable()
		trunk := emptyOverlay(table)
		grow(random, table, trunk, 1+random.Int64N(3000), func() {})
		base, forkedAt := trunk.History(), 1+random.Int64N(trunk.Revision())
		baseRecords := recordsOf(base)
		overlay := keyspace.NewOverlay(keyspace.AtRevision{History: base, Revision: forkedAt})
		for range 20 {
			grow(random, table, overlay, overlay.Revision()+random.Int64N(300), func() {})
			// A question builds the view's indexes, which the rewind must then update.
			requireRightAnswers(t, random, table, overlay.View(), overlay.View().Get)
			to := forkedAt + random.Int64N(overlay.Revision()-forkedAt+1)
			want := slices.DeleteFunc(recordsOf(overlay.History()), func(r keyspace.Record) bool {
				return r.Revision > to
			})
			overlay.Rewind(to)
			h, live := overlay.History(), liveIn(want)
			if h.Head != to || !slices.Equal(recordsOf(h), want) || h.CountLive(to) != len(live) {
				t.Fatalf("seed %d: at revision %d there are %d records, want %d", seed, to, h.Len(), len(want))
			}
			for key := range keyspace.KeyID(table.Len()) {
				if got := cmp.Or(overlay.View().Get(key), &keyspace.Record{}); *got != live[key] {
					t.Fatalf("seed %d: %s is %+v, want %+v", seed, table.Key(key), got, live[key])
				}
			}
			requireRightAnswers(t, random, table, overlay.View(), overlay.View().Get)
		}
		if !slices.Equal(recordsOf(base), baseRecords) {
			t.Errorf("seed %d: the history under the overlay has changed", seed)
		}
	}
}

func TestWithoutTrailingDeletesEndsAtTheNewestLiveKey(t *testing.T) {
	for seed := range uint64(100) {
		random, table := rand.New(rand.NewPCG(seed, 5)), keyspace.NewKeyTable()
		overlay := emptyOverlay(table)
		grow(random, table, overlay, 2+random.Int64N(20), func() {})
		for _, key := range slices.Sorted(maps.Keys(liveIn(recordsOf(overlay.History())))) {
			if random.IntN(3) > 0 {
				overlay.Append([]keyspace.Record{{Key: key, Revision: overlay.Revision() + 1, Tombstone: true}})
			}
		}
		want, head := liveIn(recordsOf(overlay.History())), int64(1)
		for _, record := range want {
			head = max(head, record.Revision)
		}
		got := overlay.WithoutTrailingDeletes().History()
		if got.Head != head || got.Compacted != head {
			t.Errorf("seed %d: the bounds are %+v, want both at %d", seed, got.Bounds, head)
		}
		if got.Len() != len(want) || !maps.Equal(liveIn(recordsOf(got)), want) {
			t.Errorf("seed %d: got %+v, want %+v", seed, recordsOf(got), want)
		}
	}
}
