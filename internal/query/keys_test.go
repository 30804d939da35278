package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/toy"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// faultyPair analyses a sound member and one with a random fault, which may have applied less.
func faultyPair(t *testing.T, seed uint64, compacts bool) (toy.Log, toy.Fault, *incident.Incident) {
	random, table := rand.New(rand.NewPCG(seed, 7)), keyspace.NewKeyTable()
	traffic := toy.RandomTraffic(random)
	traffic.Compacts = compacts
	log := toy.NewLog(random, traffic)
	faults := append(log.Faults(2), toy.Fault{})
	fault := faults[random.IntN(len(faults))]
	sound := log.Apply(log.Last()).Member(t, "sound", 1, table)
	faulty := log.Apply(max(fault.Last, log.Last()-random.Uint64N(6)), fault).Member(t, "faulty", 1, table)
	return log, fault, incidenttest.Of(t, sound, faulty)
}

// liveKeys is the naive twin of a point: it passes over all records.
func liveKeys(m *member.Member) map[keyspace.KeyID]*keyspace.Record {
	live := map[keyspace.KeyID]*keyspace.Record{}
	for i := range m.DB.History.Len() {
		record := m.DB.History.At(i)
		live[record.Key] = record
		if record.Tombstone {
			delete(live, record.Key)
		}
	}
	return live
}

func naiveDiff(a, b *member.Member) (inContent, inRevisionOnly []keyspace.KeyID) {
	ours, theirs := liveKeys(a), liveKeys(b)
	for key := range keyspace.KeyID(a.DB.History.Table.Len()) {
		switch x, y := ours[key], theirs[key]; {
		case x == nil && y == nil:
		case x == nil, y == nil, x.Value != y.Value:
			inContent = append(inContent, key)
		case x.Revision != y.Revision, x.Create != y.Create, x.Version != y.Version, x.Lease != y.Lease:
			inRevisionOnly = append(inRevisionOnly, key)
		}
	}
	return inContent, inRevisionOnly
}

func TestDiffKeysAgreesWithAPassOverAllRecords(t *testing.T) {
	differences := 0
	for seed := range uint64(400) {
		log, fault, in := faultyPair(t, seed, seed%2 == 0)
		requireDiff := func(where string, point query.Point, a, b *member.Member) {
			diff, err := query.DiffKeys(t.Context(), in, point, query.Filter{})
			incidenttest.Must(t, err)
			inContent, inRevisionOnly := naiveDiff(a, b)
			differences += len(inContent)
			got := fmt.Sprint(slices.Sorted(slices.Values(diff.InContent)),
				slices.Sorted(slices.Values(diff.InRevisionOnly)))
			if want := fmt.Sprint(inContent, inRevisionOnly); got != want || diff.Undecided > 0 {
				t.Errorf("seed %d, %+v, %s: got %s and %d undecided, want %s",
					seed, fault, where, got, diff.Undecided, want)
			}
		}
		faulty := in.Members[1].Member
		requireDiff("at the heads", query.AtHeads(in), in.Members[0].Member, faulty)
		if in.First != nil {
			point, err := query.AtOneIndex(t.Context(), in)
			incidenttest.Must(t, err)
			requireDiff("at one index", point, log.Apply(faulty.Applied()).Member(t, "then", 0, in.Table), faulty)
		}
	}
	if differences < 200 {
		t.Errorf("only %d keys differed", differences)
	}
}

func TestRevisionsRestoreWhatCompactionErased(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 8))
		log := toy.NewLog(random, toy.Traffic{Entries: 40, Keys: 4, Compacts: true})
		store := log.Apply(log.Last())
		in := incidenttest.Of(t, store.Member(t, "m", 1, keyspace.NewKeyTable()))
		// Each revision is taken from the store as it was when that was its newest.
		var want [][]*keyspace.Record
		for index := uint64(1); index <= log.Last(); index++ {
			if revision := store.RevisionAfter(index); revision > store.RevisionAfter(index-1) {
				want = append(want, log.Apply(index).Member(t, "then", 0, in.Table).DB.History.Revision(revision))
			}
		}
		isSame := func(got *query.Revision, want []*keyspace.Record) bool {
			return !got.Differs && slices.EqualFunc(got.Records, want, (*keyspace.Record).Same)
		}
		if got := revisions(t, in, query.Filter{}, 0, 0); !slices.EqualFunc(got, want, isSame) {
			t.Errorf("seed %d: %d revisions are listed, which are not the %d that were made", seed, len(got), len(want))
		}
	}
}

func revisions(t *testing.T, in *incident.Incident, filter query.Filter, first, last int64) (all []*query.Revision) {
	t.Helper()
	histories, err := query.Histories(t.Context(), in, first)
	incidenttest.Must(t, err)
	for revision, err := range query.Revisions(t.Context(), in, histories, filter, first, last) {
		incidenttest.Must(t, err)
		all = append(all, revision)
	}
	return all
}

func TestRevisionsShowEachSideOfASplit(t *testing.T) {
	in := incidenttest.Fixture(t, "crash-skips-entry-3.5")
	rows := func(filter query.Filter, first, last int64) (rows []string) {
		for _, r := range revisions(t, in, filter, first, last) {
			rows = append(rows, fmt.Sprint(r.Number, " ", r.Holders[0].Name, " of ", len(r.Holders), r.Differs))
		}
		return rows
	}
	want := []string{"153 m1 of 3 false", "154 m1 of 1 true", "154 m2 of 2 true"}
	if got := rows(query.Filter{}, 153, 154); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	skipped := query.Filter{Keys: &request.Span{Key: []byte("/app/orders/2fd5345b15")}}
	if got := rows(skipped, 0, 0); !slices.Equal(got, want[2:]) {
		t.Errorf("for the skipped key, got %q, want %q", got, want[2:])
	}
}

func TestFindHashCheckFollowsTheRelease(t *testing.T) {
	for _, c := range []struct {
		version             string
		hasLease, isOffline bool
	}{
		{"3.2.0", false, true},
		{"3.3.0", false, false},
		{"3.5.0", false, false},
		{"3.6.0", false, true},
		{"3.6.0", true, false},
		{"3.7.0", true, true},
	} {
		table, first := keyspace.NewKeyTable(), write{key: "a", value: "1"}
		if c.hasLease {
			first.lease = 7
		}
		a, b := memberOf("a", table, first, write{key: "b", value: "1"}), memberOf("b",
			table, first, write{key: "c", value: "1"})
		a.DB.State.ClusterVersion, b.DB.State.ClusterVersion = c.version, c.version
		got := query.FindHashCheck(incidenttest.Of(t, a, b))
		if got == nil || got.NeedsNewerTool != (c.version == "3.2.0") {
			t.Errorf("%+v: got %+v", c, got)
		} else if got.IsOffline != c.isOffline || [2]int64{got.EqualAt, got.Revision} != [2]int64{2, 3} {
			t.Errorf("%+v: got %+v, want hashes that are equal at revision 2 and differ at 3", c, got)
		}
	}
}
