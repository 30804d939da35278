package recovery_test

import (
	"os"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// A backup from before m2's fault shows what every entry did.
func TestLessEvidenceCountsOnlyWritesThatWereLost(t *testing.T) {
	folder := fixtures.Unpack(t, "traps/kubernetes-backups")
	lossOf := func(kept string, members ...string) recovery.Loss {
		in := incidenttest.Analyze(t, members...)
		return planOf(t, in, incidenttest.Named(t, in, kept)).Kept.Losses[0]
	}
	for kept, count := range map[string]int{"m1": 349, "m2": 834} {
		all := lossOf(kept, folder+"/backups/etcd-170728.db", folder+"/m1", folder+"/m2")
		if len(all.Writes) != count || all.Undecided != 0 {
			t.Fatalf("keeping %s loses %d writes and perhaps %d, want %d", kept, len(all.Writes), all.Undecided, count)
		}
		for _, suffix := range []string{"", "/member/snap/db"} {
			some := lossOf(kept, "m1="+folder+"/m1"+suffix, "m2="+folder+"/m2"+suffix)
			for _, write := range some.Writes {
				isSame := func(lost incident.Write) bool { return lost.Revision == write.Revision }
				if !slices.ContainsFunc(all.Writes, isSame) {
					t.Errorf("keeping %s%s: %+v was not lost", kept, suffix, write)
				}
			}
			if len(some.Writes) < count && !some.AtLeast {
				t.Errorf("keeping %s%s: %d is given as exact", kept, suffix, len(some.Writes))
			}
		}
	}
}

// The backup stops before the log of m1 begins. The first pages of its db are zeroed in turn.
func TestAnOldBackupNeverPassesForADamagedMember(t *testing.T) {
	const pageSize = 4096
	folder := fixtures.Unpack(t, "traps/purged-fork")
	member, backup, path := folder+"/went-on", folder+"/before.db", folder+"/went-on/member/snap/db"
	sound, err := os.ReadFile(path)
	incidenttest.Must(t, err)
	rebuild := func(members ...string) (*recovery.State, error) {
		in := incidenttest.Analyze(t, members...)
		return recovery.Rebuild(t.Context(), in, planOf(t, in, nil), recovery.Target{})
	}
	inexact := 0
	for at := 2 * pageSize; at < 12*pageSize; at += pageSize {
		damaged := slices.Clone(sound)
		clear(damaged[at : at+pageSize])
		incidenttest.Must(t, os.WriteFile(path, damaged, 0o600))
		both, err := rebuild(backup, member)
		incidenttest.Must(t, err)
		if both.Source.Member.DB.Saved && len(both.Shortfalls) == 0 {
			t.Errorf("offset %d: the backup is written as exact", at)
		}
		inexact += min(len(both.Shortfalls), 1)
		alone, err := rebuild(member)
		if err != nil || alone.Keys.Head <= both.Keys.Head {
			continue
		}
		if alone.Keys.CountLive(alone.Keys.Head) >= both.Keys.CountLive(both.Keys.Head) {
			t.Errorf("offset %d: revision %d with the backup, and %d without", at, both.Keys.Head, alone.Keys.Head)
		}
	}
	if inexact == 0 {
		t.Error("no page was in use")
	}
}
