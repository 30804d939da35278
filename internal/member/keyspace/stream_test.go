package keyspace_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// checkBothWays gives a db to the stream check and to its twin, which holds the whole history.
func checkBothWays(t *testing.T, content []byte) (streamed keyspace.Range, whole *keyspace.History) {
	t.Helper()
	db, err := bolt.Open(t.Context(), bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	state, err := db.State(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	bounds := keyspace.Bounds{Compacted: max(state.ScheduledCompaction, state.FinishedCompaction)}
	check, builder := keyspace.NewStreamCheck(bounds.Compacted), keyspace.NewBuilder(keyspace.NewKeyTable())
	scan, err := db.Records(t.Context(), func(stored *bolt.Record) error {
		check.Add(stored)
		if len(stored.Key) > 0 {
			record := builder.Add(stored.Key)
			record.Revision, record.Sub, record.Tombstone = stored.Revision, int32(stored.Sub), stored.Tombstone
			record.Create, record.Version = stored.CreateRevision, stored.Version
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, damage := range scan.Damage {
		bounds.Lost = append(bounds.Lost, keyspace.Range{First: damage.FirstLost, Last: damage.LastLost})
	}
	whole = builder.Finish(bounds)
	streamed, err = check.Finish(t.Context(), db, whole.Bounds)
	if err != nil {
		t.Fatal(err)
	}
	return streamed, whole
}

func TestStreamCheckAgreesWithFirstBreak(t *testing.T) {
	names := []string{
		"healthy-3.2", "healthy-3.7", "healthy-mixed-tombstone", "healthy-restored-bumped", "db-leaf-zeroed",
	}
	brokenOnly, brokenAndLost, lostOnly := 0, 0, 0
	for seed, name := range names {
		intact := fixtures.Used(t, filepath.Join(fixtures.Unpack(t, name), "m2/member/snap/db"))
		streamed, _ := checkBothWays(t, intact)
		if streamed != (keyspace.Range{}) {
			t.Errorf("%s: a false break at %v", name, streamed)
		}
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		for round := range 200 {
			content := bytes.Clone(intact)
			for range 1 + random.IntN(30) {
				content[random.IntN(len(content))] ^= 1 << random.IntN(8)
			}
			streamed, whole := checkBothWays(t, content)
			want := whole.FirstBreak(nil)
			if streamed.First != want || streamed.Last < streamed.First {
				t.Errorf("%s, round %d: breaks at %v, want the first at %d", name, round, streamed, want)
			}
			switch {
			case want != 0 && len(whole.Lost) > 0:
				brokenAndLost++
			case want != 0:
				brokenOnly++
			case len(whole.Lost) > 0:
				lostOnly++
			}
		}
	}
	if min(brokenOnly, brokenAndLost, lostOnly) < 10 {
		t.Errorf("too few of some kind of damage: %d, %d and %d", brokenOnly, brokenAndLost, lostOnly)
	}
}

func TestStreamCheckRemembersManyKeys(t *testing.T) {
	const keys, firstWrong, lastWrong = 200_000, 210_000, 390_000
	check := keyspace.NewStreamCheck(0)
	for n := range int64(2 * keys) {
		key, round := n%keys, n/keys
		record := bolt.Record{Key: fmt.Append(nil, key), Revision: n + 2, CreateRevision: key + 2, Version: round + 1}
		if record.Revision == firstWrong || record.Revision == lastWrong {
			record.Version++
		}
		check.Add(&record)
	}
	got, err := check.Finish(t.Context(), nil, keyspace.Bounds{})
	if err != nil || got != (keyspace.Range{First: firstWrong, Last: lastWrong}) {
		t.Errorf("got %v, %v", got, err)
	}
}
