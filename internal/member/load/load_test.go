package load_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/snap"
)

func loadAll(t *testing.T, set *evidence.Set, table *keyspace.KeyTable, options load.Options) []*member.Member {
	t.Helper()
	members := make([]*member.Member, len(set.Members))
	keep := func(_ context.Context, position int, m *member.Member, _ *load.Prefix) error {
		members[position] = m
		return nil
	}
	incidenttest.Must(t, load.Members(t.Context(), set.Members, table, options, keep))
	return members
}

func loadOne(t *testing.T, path string, options load.Options) *member.Member {
	t.Helper()
	return loadAll(t, incidenttest.Open(t, path), keyspace.NewKeyTable(), options)[0]
}

// requireSameDB returns how many records got has taken over from another member.
func requireSameDB(t *testing.T, got, want *member.Backend) (shared int) {
	t.Helper()
	summary := func(db *member.Backend) string {
		h := db.History
		return fmt.Sprint(h.Len(), h.Bounds, h.CountLive(h.Head), db.Break, db.InUse, db.Damage, db.SalvagedCount)
	}
	if summary(got) != summary(want) {
		t.Fatalf("the db is %s, and read plainly %s", summary(got), summary(want))
	}
	for at := range got.History.Len() {
		record := got.History.At(at)
		hasMoved := at%97 == 0 && got.OffsetOf(record.Revision) != want.OffsetOf(record.Revision)
		if hasMoved || !record.Same(want.History.At(at)) {
			t.Fatalf("revision %d differs, or lies elsewhere", record.Revision)
		}
		if !record.Tombstone && record.Source != got.Source {
			shared++
		}
	}
	return shared
}

// inBothOrders loads members with sharing and without, and returns how many records were shared.
func inBothOrders(t *testing.T, arguments ...string) (shared int) {
	t.Helper()
	set, table := incidenttest.Open(t, arguments...), keyspace.NewKeyTable()
	want := loadAll(t, set, table, load.Options{NoSharing: true})
	for range 2 {
		for i, got := range loadAll(t, set, table, load.Options{}) {
			if want[i].DB != nil {
				shared += requireSameDB(t, got.DB, want[i].DB)
			}
		}
		slices.Reverse(set.Members)
		slices.Reverse(want)
	}
	return shared
}

func TestSharingChangesNoIncident(t *testing.T) {
	shared := 0
	for _, c := range fixtures.All(t) {
		t.Run(c.Name, func(t *testing.T) { shared += inBothOrders(t, incidenttest.Args(t, c.Name)...) })
	}
	if shared < 10_000 {
		t.Errorf("only %d records were shared", shared)
	}
}

func TestSharingChangesNoLongHistory(t *testing.T) {
	for name, cluster := range map[string]synthetic.Cluster{
		"leases":    {Deletes: true, Purged: 3000, Victim: 2},
		"compacted": {HotKeys: 5000, Compacted: 12_000, Guarded: true, Victim: 1},
	} {
		cluster.Puts, cluster.ValueSize, cluster.Skips = 21_000, 8, func(put int) bool { return put == 19_000 }
		folder := t.TempDir()
		_, err := cluster.Write(folder)
		incidenttest.Must(t, err)
		if shared := inBothOrders(t, folder); shared < 10_000 {
			t.Errorf("%s: only %d records were shared", name, shared)
		}
	}
}

func TestATrailerCountsOnlyUntilEtcdWritesToTheFile(t *testing.T) {
	for _, c := range []struct {
		fixture, path  string
		isSaved, isBad bool
	}{
		{"healthy-backup", "/backup.db", true, false},
		{"backup-bitflip", "/backup.db", true, true},
		{"traps/snapshot-as-db", "/m1", false, false},
		{"traps/snapshot-as-db", "/m1/member/snap/db", false, false},
	} {
		db := loadOne(t, fixtures.Unpack(t, c.fixture)+c.path, load.Options{}).DB
		if !snap.HasTrailer(db.Size) || db.Saved != c.isSaved || db.BadChecksum != c.isBad {
			t.Errorf("%+v: %d bytes, saved %v, bad checksum %v", c, db.Size, db.Saved, db.BadChecksum)
		}
	}
}

func TestAReceivedDBReplacesTheOneBehindTheSnapshot(t *testing.T) {
	folder := fixtures.Unpack(t, "snap-db-pending")
	for _, options := range []load.Options{{}, {SkipLog: true}} {
		m := loadOne(t, folder+"/m3", options)
		if !m.DB.Received || m.DB.File != "00000000000002ab.snap.db" || m.Applied() < 683 {
			t.Errorf("%+v: the db is %s, at entry %d", options, m.DB.File, m.Applied())
		}
	}
}

func TestTheRosterFollowsRaftAndNotTheDB(t *testing.T) {
	for name, isLearner := range map[string]bool{"learner-promotion-lost": false, "learner-after-snapshot": true} {
		set := incidenttest.Open(t, incidenttest.Args(t, name)...)
		members := loadAll(t, set, keyspace.NewKeyTable(), load.Options{})
		m4 := members[3].ID()
		var conflicts []member.RosterConflict
		if !isLearner {
			conflicts = append(conflicts, member.RosterConflict{ID: m4, InDB: member.Learner, InRaft: member.Voter})
		}
		for _, m := range members {
			peer, isKnown := m.Peer(m4)
			if len(m.Roster) != 4 || !isKnown || peer.IsLearner != isLearner {
				t.Errorf("%s: the roster of %s is %+v", name, m.Name, m.Roster)
			}
			if !slices.Equal(m.RosterConflicts, conflicts) {
				t.Errorf("%s: %s has the conflicts %+v", name, m.Name, m.RosterConflicts)
			}
		}
	}
}
