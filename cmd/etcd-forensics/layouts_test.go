package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

const segment = "0000000000000000-0000000000000000.wal"

type files map[string][]byte

// volumes returns a real incident's files, placed by two patterns in which N is the member's number.
func volumes(t *testing.T) func(db, wal string) files {
	folder, original := fixtures.Unpack(t, "crash-skips-entry-3.5"), files{}
	for _, n := range []string{"1", "2", "3"} {
		original["db"+n], original["wal"+n] = fixtures.Used(t,
			folder+"/m"+n+"/member/snap/db"), fixtures.Used(t, folder+"/m"+n+"/member/wal/"+segment)
	}
	return func(db, wal string) files {
		placed := files{}
		for _, n := range []string{"1", "2", "3"} {
			placed[strings.ReplaceAll(db, "N", n)], placed[strings.ReplaceAll(wal, "N", n)] = original["db"+
				n], original["wal"+n]
		}
		return placed
	}
}

func (f files) with(name string, content []byte) files { f[name] = content; return f }

func (f files) under(prefix string) files {
	part := files{}
	for name, content := range f {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			part[rest] = content
		}
	}
	return part
}

func (f files) save(t *testing.T) string {
	folder := t.TempDir()
	for name, content := range f {
		write(t, filepath.Join(folder, name), content)
	}
	return folder
}

func (f files) names() (names []string) {
	for name := range f {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func (f files) tar(t *testing.T) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range f.names() {
		check(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name])), Mode: 0o600}))
		_, err := archive.Write(f[name])
		check(t, err)
	}
	check(t, archive.Close())
	return packed.Bytes()
}

func (f files) zip(t *testing.T) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, name := range f.names() {
		entry, err := archive.Create(name)
		check(t, err)
		_, err = entry.Write(f[name])
		check(t, err)
	}
	check(t, archive.Close())
	return packed.Bytes()
}

func pack(t *testing.T, format string, content []byte) []byte {
	var packed bytes.Buffer
	var writer io.WriteCloser
	var err error
	switch format {
	case "gz":
		writer = gzip.NewWriter(&packed)
	case "zst":
		writer, err = zstd.NewWriter(&packed)
	case "xz":
		writer, err = xz.NewWriter(&packed)
	case "bz2":
		command := exec.Command(installed(t, "bzip2"))
		command.Stdin, command.Stdout = bytes.NewReader(content), &packed
		check(t, command.Run())
		return packed.Bytes()
	}
	check(t, err)
	_, err = writer.Write(content)
	check(t, err)
	check(t, writer.Close())
	return packed.Bytes()
}

// installed skips the test if a program is not installed.
func installed(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("skipped: %s is not installed", name)
	}
	return path
}

func TestLayoutsAndArchivesGiveTheSameAnswer(t *testing.T) {
	place := volumes(t)
	at := func(dir string) files { return place(dir+"/member/snap/db", dir+"/member/wal/"+segment) }
	plain := at("mN")
	want := gist(comparison(t, plain.save(t)))
	perMember := func(t *testing.T) files {
		return files{
			"m1.tgz": pack(t, "gz", plain.under("m1/").tar(t)),
			"m2.zip": plain.under("m2/").zip(t), "m3.tar": plain.under("m3/").tar(t),
		}
	}
	compressedTar := func(format string) func(*testing.T) files {
		return func(t *testing.T) files { return files{"evidence": pack(t, format, plain.tar(t))} }
	}
	fixed := func(f files) func(*testing.T) files { return func(*testing.T) files { return f } }
	for name, c := range map[string]struct {
		files func(*testing.T) files
		first string
	}{
		"kubeadm":         {fixed(at("nodeN/var/lib/etcd")), "node1"},
		"k3s":             {fixed(at("sN/var/lib/rancher/k3s/server/db/etcd")), "s1"},
		"gardener":        {fixed(at("etcd-main-N/new.etcd")), "etcd-main-1"},
		"odd names":       {fixed(at("a=b, Ünï N")), "a=b, Ünï 1"},
		"sibling volumes": {fixed(place("mN/data/member/snap/db", "mN/wal/"+segment)), "m1"},
		"volume trees":    {fixed(place("data/mN/member/snap/db", "wal/mN/"+segment)), "m1"},
		"renamed files":   {fixed(place("mN/db.txt", "mN/log.bin")), "m1"},
		"litter": {fixed(at("mN").with("m1/member/snap/._db", []byte("x")).with("__MACOSX/m1/member/snap/db", nil).
			with("m2/lost+found/#12", plain["m1/member/snap/db"]).with("m3/member/snap/db.tmp.1",
			plain["m1/member/snap/db"]).
			with("m3/member/wal/0.tmp", nil).with("static_kuberesources_1.tar.gz", []byte(
			"\x1f\x8b\x08 not to be opened"))),
			"m1"},
		"tar.gz": {compressedTar("gz"), "m1"}, "tar.zst": {compressedTar("zst"), "m1"},
		"tar.xz": {compressedTar("xz"), "m1"}, "tar.bz2": {compressedTar("bz2"), "m1"},
		"zip":                 {func(t *testing.T) files { return files{"all.zip": plain.zip(t)} }, "m1"},
		"entries that escape": {func(t *testing.T) files { return files{"all.tar": at("../../mN").tar(t)} }, "m1"},
		"one per member":      {perMember, "m1"},
		"archive of archives": {func(t *testing.T) files { return files{"all.zip": perMember(t).zip(t)} }, "m1"},
		"compressed db": {func(t *testing.T) files {
			f := at("mN").with("m1/member/snap/db.gz", pack(t, "gz", plain["m1/member/snap/db"]))
			delete(f, "m1/member/snap/db")
			return f
		}, "m1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scratch := t.TempDir()
			got := comparison(t, c.files(t).save(t)+"/", "--tmp-dir", scratch)
			if gist(got) != want || got.Members[0].Name != c.first {
				t.Errorf("got %s first named %q, want %s", gist(got), got.Members[0].Name, want)
			}
			if left, _ := os.ReadDir(scratch); len(left) > 0 {
				t.Errorf("scratch files are left: %v", left)
			}
		})
	}
	t.Run("links", func(t *testing.T) {
		real, links := plain.save(t), t.TempDir()
		for _, name := range []string{"m1", "m2", "m3", "."} {
			check(t,
				os.Symlink(filepath.Join(real, name), filepath.Join(links, strings.Replace(name, ".", "z-loop", 1))))
		}
		if got := gist(comparison(t, links)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		result := invoke(t, "compare", links, "--output", real+"/m1/report.txt")
		if !strings.Contains(result.err, "inside the evidence") {
			t.Errorf("wrote through a link: %+v", result)
		}
	})
}

func TestEvidenceThatCannotBeUsedSaysWhy(t *testing.T) {
	place := volumes(t)
	plain := place("mN/member/snap/db", "mN/member/wal/"+segment)
	whole := pack(t, "gz", plain.tar(t))
	cut := comparison(t, files{"cut.tgz": whole[:len(whole)*3/4]}.save(t))
	if !slices.Contains(codesOf(cut), "archive-incomplete") || len(cut.Members) < 2 {
		t.Errorf("a cut-off archive gave %v for %d members", codesOf(cut), len(cut.Members))
	}
	halves := comparison(t, files{
		"m1/member/snap/db": plain["m1/member/snap/db"], "m2/member/wal/" + segment: plain["m2/member/wal/"+segment],
	}.save(t))
	if codes := codesOf(halves); !slices.Contains(codes, "wal-missing") || !slices.Contains(codes, "db-missing") {
		t.Errorf("one member's db and another's WAL gave %v", codes)
	}
	ambiguous := files{"a/member/snap/db": plain["m1/member/snap/db"], "b/member/snap/db": plain["m2/member/snap/db"],
		"x/" + segment: plain["m1/member/wal/"+segment], "y/" + segment: plain["m2/member/wal/"+segment]}
	archive := files{"all.tgz": whole}.save(t)
	for want, arguments := range map[string][]string{
		"pair them yourself":  {ambiguous.save(t)},
		"no etcd data":        {files{"notes.txt": []byte("hello")}.save(t)},
		"of another program":  {foreignBolt(t)},
		"--max-db-size":       {archive, "--max-db-size", "1kB"},
		"--max-wal-size":      {archive, "--max-wal-size", "1kB"},
		"--max-entry-size":    {archive, "--max-entry-size", "100"},
		"--max-unpack-size":   {archive, "--max-unpack-size", "100kB"},
		"inside the evidence": {archive, "--tmp-dir", archive},
		"cannot unpack into":  {archive, "--tmp-dir", filepath.Join(t.TempDir(), "absent")},
	} {
		result := invoke(t, append([]string{"compare"}, arguments...)...)
		saysWhy := strings.Contains(result.err, want) && strings.Count(result.err, "\n") == 1
		if result.code != exitCannotRun || result.out != "" || !saysWhy {
			t.Errorf("want one line with %q, got %+v", want, result)
		}
	}
}

func TestBackupsAreFoundUnderAnyName(t *testing.T) {
	folder := fixtures.Unpack(t, "healthy-backup")
	backup := read(t, folder+"/backup.db")
	packings := files{
		"on-demand-node-1700000000": backup,
		"etcd-snapshot-1.zip":       files{"../odd": backup}.zip(t), "Full-1.gz": pack(t, "gz", backup),
	}
	for name, content := range packings {
		got := comparison(t, folder+"/m1", files{name: content}.save(t))
		if got.Verdict != "consistent" || got.Members[1].Source != "snapshot" {
			t.Errorf("%s: %s, taken for a %s", name, got.Verdict, got.Members[1].Source)
		}
	}
	for _, alone := range []string{"/backup.db", "/m1/member/snap/db", "/m1/member/wal"} {
		if got := comparison(t, folder+alone); got.Verdict != "inconclusive" || len(got.Suspects) > 0 {
			t.Errorf("%s alone: %s %v", alone, got.Verdict, codesOf(got))
		}
	}
}
