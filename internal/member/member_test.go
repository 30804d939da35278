package member_test

import (
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func running(version string) *member.Member {
	return &member.Member{DB: &member.Backend{State: &bolt.State{ClusterVersion: version}}}
}

func TestReleasesAt(t *testing.T) {
	upgraded := running("3.6.0")
	if got := upgraded.ReleasesAt(7); !slices.Equal(got, []release.Line{6}) {
		t.Errorf("without a log, got %v", got)
	}
	upgraded.Events = []member.Event{
		{Index: 10, Kind: member.VersionSet, Version: "3.4.0"},
		{Index: 12, Kind: member.Compacted},
		{Index: 15, Kind: member.Started},
		{Index: 20, Kind: member.VersionSet, Version: "3.5.0"},
		{Index: 30, Kind: member.VersionSet, Version: "3.6.0"},
	}
	for index, want := range map[uint64][]release.Line{
		0: {4, 5, 6}, 9: {4, 5, 6}, 10: {4}, 14: {4}, 15: {4, 5}, 19: {4, 5}, 20: {5}, 30: {6}, 99: {6},
	} {
		if got := slices.Compact(upgraded.ReleasesAt(index)); !slices.Equal(got, want) {
			t.Errorf("at entry %d, got %v, want %v", index, got, want)
		}
	}
}

func TestWhereEtcdResumes(t *testing.T) {
	at := func(index, term uint64) wal.Snapshot { return wal.Snapshot{Index: index, Term: term} }
	for name, c := range map[string]struct {
		version        string
		records        []wal.Snapshot
		commit         uint64
		newest, resume uint64
	}{
		"the newest file":         {"3.5.0", []wal.Snapshot{at(10, 2), at(20, 2)}, 25, 20, 20},
		"a file without a record": {"3.5.0", []wal.Snapshot{at(10, 2)}, 25, 10, 10},
		"a record of other term":  {"3.5.0", []wal.Snapshot{at(10, 2), at(20, 3)}, 25, 10, 10},
		"an uncommitted record":   {"3.7.0", []wal.Snapshot{at(10, 2), at(20, 2)}, 19, 10, 10},
		"3.5 needs the file":      {"3.5.0", []wal.Snapshot{at(20, 2), at(30, 2)}, 35, 20, 20},
		"3.7 needs the record":    {"3.7.0", []wal.Snapshot{at(20, 2), at(30, 2)}, 35, 20, 30},
		"no log":                  {"3.5.0", nil, 0, 20, 20},
	} {
		m := running(c.version)
		m.Snaps = []member.Snap{
			{Problem: "damaged"},
			{Snapshot: &snap.Snapshot{Index: 10, Term: 2}},
			{Snapshot: &snap.Snapshot{Index: 20, Term: 2}},
		}
		if c.records != nil {
			m.Log = &raftlog.Log{Log: &wal.Log{Snapshots: c.records, HardState: wal.HardState{Commit: c.commit}}}
		}
		if newest, resume := m.NewestSnap().Index, m.ResumeIndex(); newest != c.newest || resume != c.resume {
			t.Errorf("%s: got file %d and index %d, want %d and %d", name, newest, resume, c.newest, c.resume)
		}
	}
	if m := running("3.5.0"); m.NewestSnap() != nil || m.ResumeIndex() != 0 {
		t.Error("a member without snapshots resumes from one")
	}
}

func TestIsOfflineBackup(t *testing.T) {
	for name, want := range map[string]bool{"traps/backup-with-v3": true, "traps/refused-grant": false} {
		m := incidenttest.Fixture(t, name).Members[0]
		if m.IsOfflineBackup() != want || (len(m.KnownIDs()) == 0) != want {
			t.Errorf("%s: got %v, with the members %x", name, m.IsOfflineBackup(), m.KnownIDs())
		}
	}
	if (&member.Member{}).IsOfflineBackup() {
		t.Error("a member without a db counts as a backup")
	}
}
