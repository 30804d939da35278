package main

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// agedBackups are those of kubernetes-aged, as the servers reported them. The sixth and the eighth lack a write,
// and the first is older than every log.
var agedBackups = []struct{ revision, taken int64 }{
	{377, 1798268809}, {444, 1798268827}, {497, 1798268837}, {546, 1798268850},
	{744, 1798268887}, {797, 1798268906}, {865, 1798268927}, {889, 1798268949},
}

const agedStatuses = "unknown good good good good bad good bad"

func survey(t *testing.T, arguments ...string) (*report.Backups, int) {
	t.Helper()
	return decode[report.Backups](t, "backups", append([]string{"backups"}, arguments...)...)
}

func statusesOf(doc *report.Backups) string {
	var statuses []string
	for _, b := range doc.Backups {
		statuses = append(statuses, string(b.Status))
	}
	return strings.Join(statuses, " ")
}

func gzipped(t *testing.T, content []byte) []byte {
	var packed bytes.Buffer
	out, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, err := out.Write(content)
	check(t, err)
	check(t, out.Close())
	return packed.Bytes()
}

func zipped(t *testing.T, name string, content []byte) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	out, err := archive.Create(name)
	check(t, err)
	_, err = out.Write(content)
	check(t, err)
	check(t, archive.Close())
	return packed.Bytes()
}

func TestAnyOneLogJudgesTheBackups(t *testing.T) {
	t.Parallel()
	folder := fixtures.Unpack(t, "kubernetes-aged")
	// m2 is the member that skipped the write.
	for _, witnesses := range []string{"m1 m2 m3", "m1", "m2", "m1/member/wal", "m2/member/wal"} {
		arguments := []string{folder + "/backups"}
		for witness := range strings.FieldsSeq(witnesses) {
			arguments = append(arguments, filepath.Join(folder, witness))
		}
		doc, code := survey(t, arguments...)
		if got := statusesOf(doc); got != agedStatuses || *doc.LastGood != "snap-7.db" || code != exitFound {
			t.Errorf("with %s: %s, exit %d: %s", witnesses, got, code, doc.Summary)
		}
	}
}

func TestBackupsAloneAreDatedAndNotJudged(t *testing.T) {
	t.Parallel()
	doc, code := survey(t, fixtures.Unpack(t, "kubernetes-aged")+"/backups")
	if len(doc.Backups) != len(agedBackups) || code != exitInconclusive || *doc.Restore[0].Backup != "snap-5.db" {
		t.Fatalf("exit %d: %s", code, doc.Summary)
	}
	for i, b := range doc.Backups {
		at, err := time.Parse(time.RFC3339, *b.EstimatedTime)
		check(t, err)
		early, isLowerBound := agedBackups[i].taken-at.Unix(), i == 0 || i == 1 || i == 7
		if b.Status != backup.Unknown || *b.Revision != agedBackups[i].revision || early < 0 || early > 5 || isLowerBound != (b.TimeError == nil) {
			t.Errorf("%s is %s at revision %d, %d s early, with the error %v", b.Name, b.Status, *b.Revision, early, b.TimeError)
		}
	}
}

func TestBackupsAsTheyAreKept(t *testing.T) {
	t.Parallel()
	source := fixtures.Unpack(t, "kubernetes-aged")
	// Each stores one backup, and returns its path.
	layouts := map[string]func(t *testing.T, folder string, at time.Time, db []byte) string{
		"k3s": func(t *testing.T, folder string, at time.Time, db []byte) string {
			name := fmt.Sprint("etcd-snapshot-node1-", at.Unix())
			write(t, folder+"/.metadata/"+name+".zip", []byte("{}"))
			return write(t, folder+"/snapshots/"+name+".zip", zipped(t, name, db))
		},
		"openshift": func(t *testing.T, folder string, at time.Time, db []byte) string {
			stamp := at.Format("2006-01-02_150405")
			write(t, folder+"/"+stamp+"/static_kuberesources_"+stamp+".tar.gz", gzipped(t, []byte("manifests")))
			return write(t, folder+"/"+stamp+"/snapshot_"+stamp+".db", db)
		},
		"gzip": func(t *testing.T, folder string, at time.Time, db []byte) string {
			return write(t, folder+"/"+at.Format("150405")+".db.gz", gzipped(t, db))
		},
		"one name": func(t *testing.T, folder string, at time.Time, db []byte) string {
			return write(t, folder+"/"+at.Format("150405")+"/etcd.db", db)
		},
	}
	for layout, store := range layouts {
		t.Run(layout, func(t *testing.T) {
			folder, paths := t.TempDir(), []string{}
			for i, b := range agedBackups {
				paths = append(paths, store(t, folder, time.Unix(b.taken, 0).UTC(), read(t, fmt.Sprintf("%s/backups/snap-%d.db", source, i+1))))
			}
			if doc, _ := survey(t, folder, source+"/m1"); statusesOf(doc) != agedStatuses {
				t.Errorf("whole: %s", statusesOf(doc))
			}
			write(t, paths[1], nil)
			write(t, paths[2], read(t, paths[2])[:20_000])
			write(t, paths[3], make([]byte, 500_000))
			write(t, paths[6], read(t, paths[6])[:100])
			doc, _ := survey(t, folder, source+"/m1")
			if got := statusesOf(doc); got != "unknown bad bad bad good bad bad bad" {
				t.Fatalf("broken: %s", got)
			}
			names := map[string]bool{}
			for i, b := range doc.Backups {
				if !strings.HasPrefix(b.File, paths[i]) || names[b.Name] {
					t.Errorf("row %d is %s, of %s", i, b.Name, b.File)
				}
				names[b.Name] = true
			}
		})
	}
}

func TestNeitherNamesNorBatchesChangeAStatus(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ fixture, backups, witness, want string }{
		{"kubernetes-aged", "backups", "m2", "377 unknown, 444 good, 497 good, 546 good, 744 good, 797 bad, 865 good, 889 bad, "},
		{"backups/restores", "series", "after", "41 good, 61 good, 81 unknown, 71 good, 102 good, "},
		{"backups/restores", "series", "before", "41 good, 61 good, 81 good, 71 unknown, 102 unknown, "},
	} {
		source := fixtures.Unpack(t, c.fixture)
		paths, _ := filepath.Glob(filepath.Join(source, c.backups, "*"))
		for seed := range uint64(8) {
			random, folder := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			for i, number := range random.Perm(len(paths)) {
				check(t, os.WriteFile(fmt.Sprintf("%s/%d.db", folder, number), read(t, paths[i]), 0o644))
			}
			set, err := evidence.Open(t.Context(), []string{folder, filepath.Join(source, c.witness)},
				evidence.Options{Limits: evidence.DefaultLimits, AsBackups: true})
			check(t, err)
			batch, got := 2+int(seed), ""
			taken, err := backup.Take(t.Context(), set, backup.Options{Batch: batch, Analysis: incident.Options{Policy: &redact.Policy{}}})
			set.Close()
			check(t, err)
			for _, b := range taken.Backups {
				got += fmt.Sprintf("%d %s, ", b.Revision, b.Status())
			}
			if got != c.want {
				t.Errorf("%s with %s, seed %d, %d at a time: %s", c.fixture, c.witness, seed, batch, got)
			}
		}
	}
}

// The cluster was restored under its old IDs after the fifth backup and after the eleventh, and never compacted. So a
// later backup follows an earlier log up to the restored revision, and then seems to depart from it.
func TestRestoreUnderOldIDsIsNoFault(t *testing.T) {
	t.Parallel()
	folder := fixtures.Unpack(t, "backups/same-ids")
	for witness, good := range map[string][2]int{"w1": {0, 5}, "w1/member/wal": {0, 5}, "w2": {5, 11}, "w2/member/wal": {5, 11}} {
		doc, _ := survey(t, folder+"/b", filepath.Join(folder, witness))
		for i, b := range doc.Backups {
			want := backup.OtherLog
			if good[0] <= i && i < good[1] {
				want = backup.FitsLog
			}
			isRestored := b.Follows != nil && *b.Follows == backup.Restored
			if b.Name != fmt.Sprintf("s%02d.db", i+1) || b.Ground != want || isRestored != (i == 5 || i == 11) {
				t.Errorf("with %s, row %d is %s: %s", witness, i, b.Name, b.Reason)
			}
		}
	}
}
