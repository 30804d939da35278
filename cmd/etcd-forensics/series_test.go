package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

func TestManyBackupsCompareBriefly(t *testing.T) {
	incident, folder := fixtures.Unpack(t, "kubernetes-aged"), t.TempDir()
	for number := 1; number <= 8; number++ {
		for copies := range 6 {
			check(t, os.Link(fmt.Sprintf("%s/backups/snap-%d.db", incident, number), fmt.Sprintf("%s/%d-%d.db", folder, number, copies)))
		}
	}
	// Backups 6 and 8 are of the wrong member.
	alone := comparison(t, folder)
	good := slices.IndexFunc(alone.Groups, func(names []string) bool { return slices.Contains(names, "7-0.db") })
	if len(alone.Groups) != 2 || !slices.Contains(alone.Groups[good], "7-5.db") || len(alone.Suspects) > 0 ||
		slices.ContainsFunc(alone.Groups[good], func(name string) bool { return name[0] == '6' || name[0] == '8' }) {
		t.Errorf("the groups are %v, and the suspects %v", alone.Groups, alone.Suspects)
	}
	if between := comparison(t, folder, incident+"/m1").BetweenBackups; !slices.Equal(between, []string{"5-5.db", "6-0.db"}) {
		t.Errorf("the fault lies between %v", between)
	}
	for _, arguments := range [][]string{{"compare", folder}, {"compare", folder, incident + "/m1"}, {"verify", folder}} {
		if page := invoke(t, arguments...).out; strings.Count(page, "\n") > 80 {
			t.Errorf("%v is too long:\n%s", arguments, page)
		}
	}
}

func TestFailedBackupsHaveARow(t *testing.T) {
	folder := fixtures.Unpack(t, "healthy-backup")
	whole := read(t, folder+"/backup.db")
	bucket := files{
		"monday": whole, "monday.gz": pack(t, "gz", whole), "tuesday": nil, "wednesday.gz": pack(t, "gz", nil),
		"thursday": whole[:len(whole)-10], "friday": whole[:len(whole)-32], "backup.lock": nil, ".keep": nil,
		"openshift/static_kuberesources_2026-01-02_030405.tar.gz":  pack(t, "gz", []byte("manifests")),
		"v2/Incr-00000031-00000048-1798584969.gz.chunk/0000000001": []byte("a part"),
	}.save(t)
	doc, code := decode[report.Backups](t, "backups", "backups", bucket, folder+"/m1")
	got := map[string]string{}
	for _, b := range doc.Backups {
		if got[b.Name] = string(b.Status); b.Name == "friday" && !strings.Contains(b.Reason, "--skip-hash-check") {
			t.Error(b.Reason)
		}
	}
	if code != exitFound || !maps.Equal(got, map[string]string{
		"monday": "good", "monday.gz": "good", "tuesday": "bad", "wednesday.gz": "bad", "thursday": "bad", "friday": "good",
		"static_kuberesources_2026-01-02_030405.tar.gz": "bad", "Incr-00000031-00000048-1798584969.gz.chunk": "unknown",
	}) {
		t.Errorf("exit %d: %v", code, got)
	}
	// The content of a plain etcd says only that it was taken after the member's start.
	check(t, os.Chtimes(folder+"/backup.db", time.Time{}, time.Unix(2e9, 0)))
	if metrics := invoke(t, "backups", folder, "--format", "prometheus").out; !strings.Contains(metrics, `source="file"} 2000000000`) {
		t.Error(metrics)
	}
}

func TestMembersComeBeforeTheirBackups(t *testing.T) {
	folder := fixtures.Unpack(t, "kubernetes-aged")
	if got := comparison(t, folder); !strings.HasPrefix(got.Summary, "m2, snap-6.db and snap-8.db skipped") || got.Findings[0].Inferred == "" {
		t.Errorf("%s %+v", got.Summary, got.Findings[0])
	}
	if plan := invoke(t, "recover", folder).out; !strings.Contains(plan, "If you keep m1 or m3 (") {
		t.Error(plan)
	}
}

func TestNoLanesWithoutARaftIndex(t *testing.T) {
	folder := fixtures.Unpack(t, "healthy-backup")
	empty := write(t, t.TempDir()+"/member/snap/db", nil)
	for member, want := range map[string]bool{folder + "/backup.db": true, empty: false} {
		if page := invoke(t, "compare", member, "--format", "html").out; strings.Contains(page, "<svg") != want || page == "" {
			t.Errorf("%s: %.300s", member, page)
		}
	}
}
