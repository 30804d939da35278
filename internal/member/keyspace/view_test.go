package keyspace_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

func randomKey(random *rand.Rand) []byte {
	return fmt.Appendf(nil, "%c/%c%d", 'a'+random.IntN(2), 'a'+random.IntN(20), random.IntN(3))
}

// grow adds revisions of one to three puts or deletions, and calls between before each.
func grow(random *rand.Rand, table *keyspace.KeyTable, overlay *keyspace.Overlay, head int64, between func()) {
	for overlay.Revision() < head {
		between()
		var writes []keyspace.Record
		for range 1 + random.IntN(3) {
			record := keyspace.Record{
				Key: table.Intern(randomKey(random)), Revision: overlay.Revision() + 1, Sub: int32(len(writes)),
			}
			old := overlay.View().Get(record.Key)
			if record.Tombstone = old != nil && random.IntN(3) == 0; !record.Tombstone {
				record.Value.Lo, record.Lease = random.Uint64(), random.Int64N(4)-1
				record.Create, record.Version = record.Revision, 1
				if old != nil {
					record.Create, record.Version = old.Create, old.Version+1
				}
			}
			if !slices.ContainsFunc(writes, func(r keyspace.Record) bool { return r.Key == record.Key }) {
				writes = append(writes, record)
			}
		}
		overlay.Append(writes)
	}
}

func emptyOverlay(table *keyspace.KeyTable) *keyspace.Overlay {
	return keyspace.NewOverlay(keyspace.AtRevision{History: keyspace.Empty(table), Revision: 1})
}

// requireRightAnswers asks a view about a random span and lease. get is the truth.
func requireRightAnswers(
	t *testing.T, random *rand.Rand, table *keyspace.KeyTable, view *keyspace.View,
	get func(keyspace.KeyID) *keyspace.Record,
) {
	t.Helper()
	key, lease := randomKey(random), 2*random.Int64N(2)-1
	span := []request.Span{
		{Key: key}, request.Prefix(key[:3]), request.Prefix(key[:3]),
		{Key: key, End: randomKey(random)}, {Key: key, End: []byte{0}},
	}[random.IntN(5)]
	var inSpan, leased []keyspace.KeyID
	for id := range keyspace.KeyID(table.Len()) {
		record := get(id)
		if view.Get(id) != record {
			t.Fatalf("at revision %d, %s is %+v, want %+v", view.Revision(), table.Key(id), view.Get(id), record)
		}
		if record != nil && span.Contains(table.Key(id)) {
			inSpan = append(inSpan, id)
		}
		if record != nil && record.Lease == lease {
			leased = append(leased, id)
		}
	}
	byKey := func(a, b keyspace.KeyID) int { return bytes.Compare(table.Key(a), table.Key(b)) }
	slices.SortFunc(inSpan, byKey)
	slices.SortFunc(leased, byKey)
	if got := view.InSpan(nil, span); !slices.Equal(got, inSpan) {
		t.Fatalf("at revision %d, %s holds %v, want %v", view.Revision(), span, got, inSpan)
	}
	if got := view.Leased(nil, lease, math.MaxInt); !slices.Equal(got, leased) {
		t.Fatalf("at revision %d, lease %d has %v, want %v", view.Revision(), lease, got, leased)
	}
}

func TestViewAnswersLikeAPassOverAllRecords(t *testing.T) {
	for seed := range uint64(30) {
		random, table := rand.New(rand.NewPCG(seed, 2)), keyspace.NewKeyTable()
		overlay := emptyOverlay(table)
		grow(random, table, overlay, 400, func() {
			if random.IntN(4) == 0 {
				requireRightAnswers(t, random, table, overlay.View(), overlay.View().Get)
			}
		})
		whole := overlay.History()
		view := keyspace.NewView(keyspace.AtRevision{History: whole, Revision: 1})
		for range 200 {
			step := []int64{-1, 1, 1, random.Int64N(200) - 100}[random.IntN(4)]
			at, live := min(max(view.Revision()+step, 1), whole.Head), map[keyspace.KeyID]*keyspace.Record{}
			for record := range whole.Between(0, at) {
				live[record.Key] = record
				if record.Tombstone {
					delete(live, record.Key)
				}
			}
			requireRightAnswers(t, random, table, view.MoveTo(at), func(key keyspace.KeyID) *keyspace.Record {
				return live[key]
			})
			counted, listed := whole.CountLive(at), len(slices.Collect(whole.Live(at)))
			if counted != len(live) || listed != len(live) {
				t.Fatalf("seed %d: %d keys counted and %d listed at revision %d, want %d",
					seed, counted, listed, at, len(live))
			}
		}
	}
}

func unshared(h *keyspace.History) *keyspace.History {
	builder := keyspace.NewBuilder(h.Table)
	for record := range h.Between(0, h.Head) {
		*builder.Add(h.Table.Key(record.Key)) = *record
	}
	return builder.Finish(h.Bounds)
}

func TestForksCompareLikeCopies(t *testing.T) {
	sharing := 0
	for seed := range uint64(40) {
		random, table := rand.New(rand.NewPCG(seed, 3)), keyspace.NewKeyTable()
		overlay := emptyOverlay(table)
		grow(random, table, overlay, 7000, func() {})
		trunk, forkedAt := overlay.History(), 1+random.Int64N(7000)
		overlay = keyspace.NewOverlay(keyspace.AtRevision{History: trunk, Revision: forkedAt})
		grow(random, table, overlay, forkedAt+random.Int64N(2)*random.Int64N(3000), func() {})
		fork := overlay.History()
		trunk.Compacted = 1 + random.Int64N(2)*random.Int64N(trunk.Head)
		if random.IntN(2) == 0 {
			fork.Compacted = min(trunk.Compacted, fork.Head)
		}
		if trunk.Shared(fork) > 0 {
			sharing++
		}
		copied := unshared(fork)
		got, want := keyspace.Compare(trunk, fork), keyspace.Compare(trunk, copied)
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("seed %d: got %+v, and without sharing %+v", seed, got, want)
		}
		if fork.CountLive(fork.Head) != copied.CountLive(fork.Head) || fork.FirstBreak(trunk) != 0 {
			t.Errorf("seed %d: the fork has other keys than its copy, or a break", seed)
		}
	}
	if sharing < 20 {
		t.Errorf("only %d forks shared anything", sharing)
	}
}
