package startup_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func TestObstaclesFollowEachStory(t *testing.T) {
	for _, c := range []struct {
		fixture, path string
		want          startup.Kind // the first, or 0 for none
	}{
		{"healthy-3.5", "m1", 0},
		{"healthy-3.5", "m1/member/snap/db", startup.OnlyDB},
		{"healthy-3.5", "m1/member/wal", startup.OnlyWAL},
		{"healthy-backup", "backup.db", 0},
		{"backup-bitflip", "backup.db", startup.BadChecksum},
		{"db-branch-zeroed", "m2", startup.PageNotItself},
		{"db-leaf-zeroed", "m2", startup.PageNotItself},
		{"db-page-cycle", "m2", startup.BadPageLink},
		{"db-meta-both-destroyed", "m2", startup.NoMetaPage},
		{"db-meta-destroyed", "m1", 0},
		{"db-truncated", "m1", startup.PagesCutOff},
		{"db-deleted", "m1", startup.NoDBForSnapshot},
		{"db-empty", "m1", startup.NoDBForSnapshot},
		{"db-stale", "m3", startup.DBBehindSnapshot},
		{"db-stale-harmless", "m3", 0},
		{"hot-copy", "m1", startup.DBAheadOfLog},
		{"snap-corrupt", "m3", 0},
		{"snap-db-pending", "m3", 0},
		{"wal-bitflip", "m2", startup.WALRejected},
		{"wal-dir-lost", "m3", startup.LacksWAL},
		{"wal-of-other-member", "m3", startup.Unpaired},
		{"wal-segment-missing", "m2", startup.WALRejected},
		{"wal-torn-tail", "m2", 0},
		{"traps/backup-with-v3", "bk", startup.OfflineBackup},
	} {
		t.Run(c.fixture, func(t *testing.T) {
			set := incidenttest.Open(t, filepath.Join(fixtures.Unpack(t, c.fixture), c.path))
			options := incident.Options{Policy: &redact.Policy{}, Load: load.Options{AskEtcd: true}}
			in, err := incident.Analyze(t.Context(), set, options)
			incidenttest.Must(t, err)
			obstacles := startup.Obstacles(in.Members[0].Member)
			first := append(obstacles, startup.Obstacle{})[0].Kind
			if first != c.want {
				t.Errorf("%s: got %+v, want kind %d first", c.path, obstacles, c.want)
			}
			if strings.HasPrefix(c.fixture, "traps/") {
				return
			}
			outcomes := fixtures.Load(t, c.fixture).Members[c.path].Startup
			if mustFail := slices.Equal(outcomes, []string{"fails"}); first.IsFatal() != mustFail {
				t.Errorf("%s: got %+v, and etcd %v", c.path, obstacles, outcomes)
			}
		})
	}
}
