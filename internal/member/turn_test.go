package member_test

import (
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

func load(t *testing.T, files *evidence.Files, table *keyspace.KeyTable, turn *member.Turn) *member.Member {
	defer turn.End()
	m, err := member.Load(t.Context(), files, table, turn, member.Options{})
	if err == nil {
		err = m.CheckOwnLog(t.Context(), turn)
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// requireSameAsAlone loads the members after each other, and each by itself. It returns how many
// records were taken over.
func requireSameAsAlone(t *testing.T, members []*evidence.Files) (borrowed int) {
	table, turns := keyspace.NewKeyTable(), member.Turns(len(members))
	for i, files := range members {
		got, want := load(t, files, table, turns[i]), load(t, files, table, member.Alone())
		if got.DB == nil {
			continue
		}
		ours, theirs := got.DB.History, want.DB.History
		if ours.Len() != theirs.Len() || !reflect.DeepEqual(ours.Bounds, theirs.Bounds) || ours.CountLive(ours.Head) != theirs.CountLive(ours.Head) ||
			got.DB.Break != want.DB.Break || got.DB.InUse != want.DB.InUse || !slices.Equal(got.DB.Damage, want.DB.Damage) {
			t.Fatalf("%s: the db is %+v, and alone %+v", files.Name, got.DB, want.DB)
		}
		for at := range ours.Len() {
			record := ours.At(at)
			if !record.Same(theirs.At(at)) || at%97 == 0 && got.DB.OffsetOf(record.Revision) != want.DB.OffsetOf(record.Revision) {
				t.Fatalf("%s: revision %d differs, or lies elsewhere", files.Name, record.Revision)
			}
			if record.Offset != theirs.At(at).Offset {
				borrowed++
			}
		}
		for _, m := range []*member.Member{got, want} {
			if m.Check != nil && m.Check.LastGood != nil && m.Check.FirstKnown != nil {
				m.Check.LastGood.Keys.History, m.Check.FirstKnown.Keys.History = nil, nil
			} else if m.Check != nil {
				m.Check.LastGood, m.Check.FirstKnown = nil, nil
			}
		}
		if !reflect.DeepEqual(got.Check, want.Check) {
			t.Errorf("%s: the check gives %+v, and alone %+v", files.Name, got.Check.Faults, want.Check.Faults)
		}
	}
	return borrowed
}

func open(t *testing.T, arguments ...string) *evidence.Set {
	set, err := evidence.Open(t.Context(), arguments, evidence.Options{Limits: evidence.DefaultLimits})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set
}

func inBothOrders(t *testing.T, arguments ...string) (borrowed int) {
	set := open(t, arguments...)
	borrowed = requireSameAsAlone(t, set.Members)
	slices.Reverse(set.Members)
	return borrowed + requireSameAsAlone(t, set.Members)
}

func TestSharingChangesNoIncident(t *testing.T) {
	borrowed := 0
	for _, c := range fixtures.All(t) {
		t.Run(c.Name, func(t *testing.T) { borrowed += inBothOrders(t, c.ArgsIn(fixtures.Unpack(t, c.Name))...) })
	}
	if borrowed < 10_000 {
		t.Errorf("only %d records were shared", borrowed)
	}
}

func TestSharingChangesNoLongHistory(t *testing.T) {
	skips := func(put int) bool { return put == 19_000 }
	for name, cluster := range map[string]synthetic.Cluster{
		"leases":    {Deletes: true, Purged: 3000, Victim: 2},
		"compacted": {HotKeys: 5000, Compacted: 12_000, Guarded: true, Victim: 1},
	} {
		folder := filepath.Join(t.TempDir(), name)
		cluster.Puts, cluster.ValueSize, cluster.Skips = 21_000, 8, skips
		if _, err := cluster.Write(folder); err != nil {
			t.Fatal(err)
		}
		if borrowed := inBothOrders(t, folder); borrowed < 10_000 {
			t.Errorf("%s: only %d records were shared", name, borrowed)
		}
	}
}

// A ledger lists both edited puts: one from a peer with another entry, one although it must be refused.
func TestAKnownMatchHidesNoFault(t *testing.T) {
	const edited = 3*402 + 1
	for want, edit := range map[logcheck.FaultKind]func(member int, logged *pb.PutRequest, stored *mvccpb.KeyValue){
		logcheck.Altered: func(member int, logged *pb.PutRequest, _ *mvccpb.KeyValue) {
			if member == 3 {
				logged.Value = []byte("only in this log")
			}
		},
		logcheck.NotRefused: func(_ int, logged *pb.PutRequest, stored *mvccpb.KeyValue) {
			const revoked = 401
			logged.Lease, stored.Lease = revoked, revoked
		},
	} {
		cluster, folder := synthetic.Cluster{Puts: 3000, Deletes: true, ValueSize: 8, Purged: 100}, t.TempDir()
		cluster.Edit = func(member, put int, logged *pb.PutRequest, stored *mvccpb.KeyValue) {
			if put == edited {
				edit(member, logged, stored)
			}
		}
		if _, err := cluster.Write(folder); err != nil {
			t.Fatal(err)
		}
		set := open(t, folder)
		table, turns := keyspace.NewKeyTable(), member.Turns(3)
		var last *member.Member
		for i, files := range set.Members {
			last = load(t, files, table, turns[i])
		}
		if fault := last.Check.First(); fault == nil || fault.Kind != want {
			t.Errorf("want a fault of kind %s, got %+v", want, fault)
		}
	}
}
