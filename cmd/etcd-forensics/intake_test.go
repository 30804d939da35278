package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

func incidentFiles(t *testing.T, name string) files {
	folder, all := fixtures.Unpack(t, name), files{}
	check(t, fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path] = fixtures.Used(t, filepath.Join(folder, path))
		}
		return err
	}))
	return all
}

func memberNames(c *report.Comparison) (names []string) {
	for _, m := range c.Members {
		names = append(names, m.Name)
	}
	return names
}

// The members have purged logs and .snap files, so that any file that is missing would be a fault.
func TestABrokenTransferBlamesNobody(t *testing.T) {
	healthy, random := incidentFiles(t, "healthy-purged"), rand.New(rand.NewPCG(1, 2))
	plain := healthy.tar(t)
	broken := files{}
	for name, whole := range map[string][]byte{"tar": plain, "tgz": pack(t, "gz", plain), "tar.zst": pack(t, "zst", plain), "zip": healthy.zip(t)} {
		for i := range 6 {
			at := random.IntN(len(whole) * 9 / 10)
			if name != "zip" {
				broken[fmt.Sprint("cut-", i, ".", name)] = whole[:at&^511]
			}
			if flipped := slices.Clone(whole); name != "tar" && i < 3 {
				flipped[at] ^= 4
				broken[fmt.Sprint("flipped-", i, ".", name)] = flipped
			}
		}
	}
	first := healthy.names()[0]
	broken["cut-between-files.tar"] = plain[:512+(len(healthy[first])+511)&^511]
	for i := range 4 {
		at := random.IntN(len(plain) / 2)
		broken[fmt.Sprint("zeroed-", i+1, ".tar")] = append(slices.Clone(plain[:at]), make([]byte, len(plain)-at)...)
	}
	broken["cut-and-joined.tar"] = slices.Concat(plain[:len(plain)/5+7], plain)
	key := keyFile(t)
	for name, content := range broken {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := write(t, filepath.Join(t.TempDir(), name), content)
			if result := invoke(t, "verify", path); result.code == exitCannotRun && strings.Contains(result.err, "the archive is c") {
				return
			}
			if got := comparison(t, path); got.Verdict != "inconclusive" || len(got.Suspects) > 0 || !slices.Contains(codesOf(got), "archive-incomplete") {
				t.Errorf("%s, with the suspects %v and the findings %v", got.Verdict, got.Suspects, codesOf(got))
			}
			if page := invoke(t, "verify", path).out; strings.Contains(page, "member remove") {
				t.Error(page)
			}
			if strings.Contains(name, "-0.") {
				for _, command := range []string{
					"inspect", "diff", "timeline", "wal", "undelete", "usage", "backups", "recover", "compare --format html",
					"digest --output - --key-file " + key,
				} {
					if result := invoke(t, append(strings.Fields(command), path)...); result.code != exitCannotRun && result.code != exitInconclusive {
						t.Errorf("%s: %+v", command, result)
					}
				}
			}
		})
	}
}

func TestArchivesReadAsTarWould(t *testing.T) {
	plain := volumes(t)("mN/member/snap/db", "mN/member/wal/"+segment)
	want := gist(comparison(t, plain.save(t)))
	own := func(name string) []byte {
		part := files{}
		for path, content := range plain.under(name + "/") {
			part[name+"/"+path] = content
		}
		return part.tar(t)
	}
	alike := func(name string) []byte { return plain.under(name + "/").tar(t) }
	stale := files{"m1/member/snap/db": plain["m2/member/snap/db"]}.tar(t)
	const endMarker = 1024
	for name, evidence := range map[string]files{
		"joined":              {"all.tar": slices.Concat(own("m1"), make([]byte, 8192), own("m2"), own("m3"))},
		"joined, same paths":  {"all.tar": slices.Concat(alike("m1"), alike("m2"), alike("m3"))},
		"joined, gzipped":     {"all.tgz": slices.Concat(pack(t, "gz", own("m1")), pack(t, "gz", own("m2")), pack(t, "gz", own("m3")))},
		"appended":            {"all.tar": slices.Concat(stale[:len(stale)-endMarker], plain.tar(t))},
		"padded":              {"all.tgz": append(pack(t, "gz", plain.tar(t)), make([]byte, 5000)...)},
		"padded by a little":  {"all.tgz": append(pack(t, "gz", plain.tar(t)), 0, 0, 0)},
		"a spare segment":     maps.Clone(plain).with("m1/member/wal/"+segment+".bak", plain["m1/member/wal/"+segment]),
		"a packed spare":      maps.Clone(plain).with("m1/member/wal/"+segment+".gz", pack(t, "gz", plain["m1/member/wal/"+segment])),
		"half a spare db":     maps.Clone(plain).with("m1/member/snap/db.bak", plain["m1/member/snap/db"][:20_480]),
		"a spare folder":      maps.Clone(plain).with("m1/member/wal.old/"+segment, plain["m1/member/wal/"+segment]),
		"a cut tar elsewhere": maps.Clone(plain).with("home/me/docs.tar", files{"a": make([]byte, 9000)}.tar(t)[:5000]),
		"a cut log beside it": maps.Clone(plain).with("m1/log/syslog.2.gz", pack(t, "gz", bytes.Repeat([]byte("a line\n"), 1e6))[:2000]),
	} {
		if got := gist(comparison(t, evidence.save(t))); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestFilesThatWereNotReadAreNamed(t *testing.T) {
	healthy := incidentFiles(t, "healthy-3.6")
	packed := func(name string) []byte { return pack(t, "gz", healthy.under(name+"/").tar(t)) }
	zipWith := func(header zip.FileHeader) []byte {
		var content bytes.Buffer
		archive := zip.NewWriter(&content)
		header.Name = "member/snap/db"
		_, err := archive.CreateRaw(&header)
		check(t, errors.Join(err, archive.Close()))
		return content.Bytes()
	}
	for want, file := range map[string]files{
		"the file is empty":        {"c/data.tgz": nil},
		"the file reads as zeros":  {"c/data.tgz": make([]byte, 5000)},
		"the archive is cut off":   {"c/data.tgz": packed("m3")[:20]},
		"not the archive or db":    {"c.tar.gz": []byte("<html>403 Forbidden</html>")},
		"several zips in one file": {"c.zip": append(healthy.zip(t), healthy.under("m3/").zip(t)...)},
		"it is a 7z archive":       {"c.7z": []byte("7z\xbc\xaf\x27\x1c and so on")},
		"compressed with lz4":      {"c/data.tar.lz4": []byte("\x04\x22\x4d\x18 and so on")},
		"it is an encrypted zip":   {"c.zip": zipWith(zip.FileHeader{Flags: 1})},
		"zip made with Deflate64;": {"c.zip": zipWith(zip.FileHeader{Method: 9})},
	} {
		name := file.names()[0]
		got := comparison(t, file.with("a/data.tgz", packed("m1")).with("b/data.tgz", packed("m2")).save(t))
		says := func(f diagnose.Finding) bool {
			return strings.Contains(f.Message, name) && strings.Contains(f.Message, want)
		}
		if got.Verdict != "inconclusive" || !slices.ContainsFunc(got.Findings, says) {
			t.Errorf("want %q, got %s and %+v", want, got.Verdict, got.Findings)
		}
	}
}

func TestNamesKeepWhatTellsApart(t *testing.T) {
	db := incidentFiles(t, "healthy-empty")["m1/member/snap/db"]
	for places, want := range map[string]string{
		"mon/m1 mon/m2 tue/m1 tue/m2":                                 "mon/m1 mon/m2 tue/m1 tue/m2",
		"a/mon/var/etcd a/tue/var/etcd b/mon/var/etcd b/tue/var/etcd": "a/mon a/tue b/mon b/tue",
		"mon/m1 mon/m2 tue/m1":                                        "mon/m1 m2 tue/m1",
		"a/etcd b/etcd other":                                         "a b other",
	} {
		evidence := files{}
		for place := range strings.FieldsSeq(places) {
			evidence[place+"/member/snap/db"] = db
		}
		if got := strings.Join(memberNames(comparison(t, evidence.save(t))), " "); got != want {
			t.Errorf("%s are named %s", places, got)
		}
	}
}

func TestLimitsApplyWhileUnpacking(t *testing.T) {
	db := append(incidentFiles(t, "healthy-empty")["m1/member/snap/db"], make([]byte, 8<<20)...)
	folder := files{"backup.gz": pack(t, "gz", db)}.save(t)
	if result := invoke(t, "verify", folder, "--max-db-size", "1MiB", "--max-unpack-size", "2MiB"); !strings.Contains(result.err, "--max-db-size") {
		t.Errorf("%+v", result)
	}
}
