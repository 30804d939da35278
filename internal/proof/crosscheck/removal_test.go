package crosscheck_test

import (
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// side is a member that is compacted at its head.
type side struct {
	applied          uint64
	head             int64
	members, removed []uint64
	forcedAt         uint64 // the entry that removes member 2, in a log whose start is purged
	isSaved          bool
}

func (s side) checked(table *keyspace.KeyTable) crosscheck.Checked {
	state := &bolt.State{ConsistentIndex: s.applied, RemovedMembers: s.removed}
	for _, id := range s.members {
		state.Members = append(state.Members, bolt.Member{ID: id})
	}
	history := keyspace.NewBuilder(table).Finish(keyspace.Bounds{Compacted: s.head, Head: s.head})
	m := &member.Member{DB: &member.Backend{State: state, History: history, Saved: s.isSaved}, Roster: state.Members}
	if s.forcedAt != 0 {
		m.Log = &raftlog.Log{Log: &wal.Log{}, CommittedTo: s.applied}
		m.Events = []member.Event{{Index: s.forcedAt, Kind: member.ForcedRemoval, Member: bolt.Member{ID: 2}}}
	}
	return crosscheck.Checked{Member: m}
}

func TestARemovalShowsAForkOnlyIfTheKeeperWentPastIt(t *testing.T) {
	type ids = []uint64
	all := func(applied uint64, head int64) side {
		return side{applied: applied, head: head, members: ids{1, 2, 3}}
	}
	forced := side{applied: 500, head: 400, members: ids{1}, removed: ids{2, 3}}
	logged, saved, shrunk, backup := forced, forced, forced, all(300, 200)
	logged.forcedAt, saved.isSaved, backup.isSaved = 100, true, true
	shrunk.members, shrunk.removed = ids{1, 2}, ids{3}
	others := side{applied: 300, head: 200, members: ids{2, 3}, removed: ids{1}}
	table := keyspace.NewKeyTable()
	for name, c := range map[string]struct {
		remover, keeper side
		want            string
	}{
		"the keeper is further":              {forced, all(900, 700), "fork"},
		"the forced side is further":         {logged, all(300, 200), "fork"},
		"and its removal cannot be dated":    {forced, all(300, 200), "doubt"},
		"the keeper stops before the entry":  {logged, all(99, 80), "none"},
		"a backup that it may be made from":  {logged, backup, "none"},
		"the keeper is restored with a bump": {forced, all(900, 1_000_700), "none"},
		"the keeper may be restored":         {saved, all(900, 700), "doubt"},
		"a normal removal, and a later one":  {shrunk, all(900, 700), "doubt"},
		"a normal removal, and an old copy":  {shrunk, all(300, 200), "none"},
		"each has removed the other":         {forced, others, "fork"},
	} {
		members := []crosscheck.Checked{c.remover.checked(table), c.keeper.checked(table)}
		compared, err := crosscheck.Compare(t.Context(), members, crosscheck.Options{})
		incidenttest.Must(t, err)
		got := "none"
		if pair := compared.Pairs[0]; pair.Relation == crosscheck.Forked {
			got = "fork"
		} else if pair.Removal != nil {
			got = "doubt"
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
