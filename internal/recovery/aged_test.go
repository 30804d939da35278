package recovery_test

import (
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
