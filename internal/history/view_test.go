package history_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/history"
	"github.com/etcd-forensics/etcd-forensics/internal/request"
)

func randomKey(random *rand.Rand) []byte {
	return fmt.Appendf(nil, "%c/%c%d", 'a'+random.IntN(2), 'a'+random.IntN(20), random.IntN(3))
}

// grow adds revisions of one to three puts or deletions, and calls between before each.
func grow(random *rand.Rand, catalog *history.Catalog, draft *history.Draft, head int64, between func()) {
	for draft.Revision() < head {
		between()
		var writes []history.Record
		for range 1 + random.IntN(3) {
			record := history.Record{Key: catalog.Intern(randomKey(random)), Revision: draft.Revision() + 1, Sub: int32(len(writes))}
			old := draft.Get(record.Key)
			if record.Tombstone = old != nil && random.IntN(3) == 0; !record.Tombstone {
				if record.Value.Lo, record.Lease, record.Create, record.Version = random.Uint64(), random.Int64N(4)-1, record.Revision, 1; old != nil {
					record.Create, record.Version = old.Create, old.Version+1
				}
			}
			if !slices.ContainsFunc(writes, func(r history.Record) bool { return r.Key == record.Key }) {
				writes = append(writes, record)
			}
		}
		draft.Append(writes)
	}
}

func emptyDraft(catalog *history.Catalog) *history.Draft {
	return history.NewDraft(history.Moment{History: history.Empty(catalog), At: 1})
}

// requireRightAnswers asks a view about a random span and lease. get is the truth.
func requireRightAnswers(t *testing.T, random *rand.Rand, catalog *history.Catalog, view *history.View, get func(history.KeyID) *history.Record) {
	t.Helper()
	key, lease := randomKey(random), 2*random.Int64N(2)-1
	span := []request.Span{{Key: key}, request.Prefix(key[:3]), request.Prefix(key[:3]), {Key: key, End: randomKey(random)}, {Key: key, End: []byte{0}}}[random.IntN(5)]
	var inSpan, leased []history.KeyID
	for id := range history.KeyID(catalog.Len()) {
		record := get(id)
		if view.Get(id) != record {
			t.Fatalf("at revision %d, %s is %+v, want %+v", view.Revision(), catalog.Key(id), view.Get(id), record)
		}
		if record != nil && span.Contains(catalog.Key(id)) {
			inSpan = append(inSpan, id)
		}
		if record != nil && record.Lease == lease {
			leased = append(leased, id)
		}
	}
	byKey := func(a, b history.KeyID) int { return bytes.Compare(catalog.Key(a), catalog.Key(b)) }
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
		random, catalog := rand.New(rand.NewPCG(seed, 2)), history.NewCatalog()
		draft := emptyDraft(catalog)
		grow(random, catalog, draft, 400, func() {
			if random.IntN(4) == 0 {
				requireRightAnswers(t, random, catalog, draft.View, draft.Get)
			}
		})
		whole := draft.Seal()
		view := history.NewView(history.Moment{History: whole, At: 1})
		for range 200 {
			step := []int64{-1, 1, 1, random.Int64N(200) - 100}[random.IntN(4)]
			at, live := min(max(view.Revision()+step, 1), whole.Head), map[history.KeyID]*history.Record{}
			for record := range whole.Between(0, at) {
				if live[record.Key] = record; record.Tombstone {
					delete(live, record.Key)
				}
			}
			requireRightAnswers(t, random, catalog, view.MoveTo(at), func(key history.KeyID) *history.Record { return live[key] })
			if counted, listed := whole.CountLive(at), len(slices.Collect(whole.Live(at))); counted != len(live) || listed != len(live) {
				t.Fatalf("seed %d: %d keys counted and %d listed at revision %d, want %d", seed, counted, listed, at, len(live))
			}
		}
	}
}

func unshared(h *history.History) *history.History {
	builder := history.NewBuilder(h.Catalog)
	for record := range h.Between(0, h.Head) {
		*builder.Add(h.Catalog.Key(record.Key)) = *record
	}
	return builder.Finish(h.Bounds)
}

func TestForksCompareLikeCopies(t *testing.T) {
	sharing := 0
	for seed := range uint64(40) {
		random, catalog := rand.New(rand.NewPCG(seed, 3)), history.NewCatalog()
		draft := emptyDraft(catalog)
		grow(random, catalog, draft, 7000, func() {})
		trunk, forkedAt := draft.Seal(), 1+random.Int64N(7000)
		draft = history.NewDraft(history.Moment{History: trunk, At: forkedAt})
		grow(random, catalog, draft, forkedAt+random.Int64N(2)*random.Int64N(3000), func() {})
		fork := draft.Seal()
		if trunk.Compacted = 1 + random.Int64N(2)*random.Int64N(trunk.Head); random.IntN(2) == 0 {
			fork.Compacted = min(trunk.Compacted, fork.Head)
		}
		if trunk.Shared(fork) > 0 {
			sharing++
		}
		copied := unshared(fork)
		if got, want := history.Compare(trunk, fork), history.Compare(trunk, copied); fmt.Sprint(got) != fmt.Sprint(want) {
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
