package render_test

import (
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

func TestAnUnreadBackupIsCountedAndIsNotFresh(t *testing.T) {
	doc := &report.Backups{Verdict: diagnose.Inconclusive, Backups: []report.Backup{
		{
			Status: backup.Unknown, Ground: backup.HasNoWitness, Revision: new(int64(7)),
			NamedTime: new("1970-01-01T00:01:00Z"), FileTime: new("1970-01-01T00:02:00Z"),
		},
		{Status: backup.Unknown, Ground: backup.Unread, FileTime: new("1970-01-01T00:03:00Z")},
	}}
	var out strings.Builder
	if err := render.PrometheusOfBackups(&out, doc); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`unread_backups{command="backups"} 1`, `newest_sound_backup_timestamp_seconds{command="backups",source="name"} 60`,
	} {
		if !strings.Contains(out.String(), want+"\n") {
			t.Errorf("no %s in:\n%s", want, &out)
		}
	}
}
