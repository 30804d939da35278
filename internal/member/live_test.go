package member_test

import (
	"path/filepath"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func TestOnlyCopiesOfRunningMembersLookLive(t *testing.T) {
	for _, c := range []struct {
		fixture, path string
		want          member.LiveSign
	}{
		{"hot-copy", "m1", member.DBCopiedLater},
		{"starts/live-db-first", "m1", member.DBCopiedEarlier},
		{"starts/live-pages", "m1", member.DBChangedMeanwhile},
		{"starts/live-records", "m1", member.DBChangedMeanwhile},
		{"starts/live-ahead-of-index", "m1", member.DBChangedMeanwhile},
		{"starts/page-already-freed", "m1", member.NotLive},
		{"wal-truncated", "m2", member.NotLive},
		{"db-stale", "m3", member.NotLive},
		{"db-leaf-zeroed", "m2", member.NotLive},
		{"healthy-killed-under-load", "m1", member.NotLive},
	} {
		set := incidenttest.Open(t, filepath.Join(fixtures.Unpack(t, c.fixture), c.path))
		in, err := incident.Analyze(t.Context(), set, incident.Options{Depth: incident.Alone, Policy: &redact.Policy{}})
		incidenttest.Must(t, err)
		if got := in.Members[0].LiveSign(); got != c.want {
			t.Errorf("%s: sign %d, want %d", c.fixture, got, c.want)
		}
	}
}
