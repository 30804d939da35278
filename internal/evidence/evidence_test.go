package evidence_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
)

// Files with etcd's own names are recognised whatever they hold.
const (
	db      = "/member/snap/db"
	segment = "/0000000000000000-0000000000000000.wal"
	log     = "/member/wal" + segment
	content = "ten bytes."
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// enter moves into a new folder that holds the given files.
func enter(t *testing.T, paths ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, path := range paths {
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

func tarOf(t *testing.T, paths ...string) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, path := range paths {
		check(t, archive.WriteHeader(&tar.Header{Name: path, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		check(t, err)
	}
	check(t, archive.Close())
	return packed.Bytes()
}

// describe opens the arguments, and gives each member's name and files, or the error.
func describe(t *testing.T, arguments ...string) string {
	t.Helper()
	set, err := evidence.Open(t.Context(), arguments, evidence.Options{Limits: evidence.DefaultLimits})
	if err != nil {
		return err.Error()
	}
	defer set.Close()
	var parts []string
	for _, m := range set.Members {
		parts = append(parts, m.Name+":")
		for _, file := range m.All() {
			parts = append(parts, strings.NewReplacer(db, " db", log, " log", segment, " log").
				Replace(filepath.ToSlash(file.Path)))
		}
	}
	for _, problem := range set.Problems {
		parts = append(parts, problem.Cause)
	}
	return strings.Join(parts, " ")
}

func TestFilesBecomeMembers(t *testing.T) {
	for name, c := range map[string]struct {
		files           []string
		arguments, want string
	}{
		"data dirs":    {[]string{"a" + db, "a" + log, "b" + db}, ".", "a: a db a log b: b db"},
		"same names":   {[]string{"x/etcd" + db, "y/etcd" + db}, ".", "x: x/etcd db y: y/etcd db"},
		"given twice":  {[]string{"a" + db}, "a a", "a: a db a#2: a db"},
		"a given pair": {[]string{"a" + db, "b" + segment}, "m=b,a", "m: a db b log"},
		"odd path":     {[]string{"a=b,c" + db}, "a=b,c", "a=b,c: a=b,c db"},
		"litter":       {[]string{"a" + db, "lost+found/b" + db}, ".", "a: a db"},
		"WAL volumes": {
			[]string{"data/a" + db, "data/b" + db, "wal/a" + segment, "wal/b" + segment}, ".",
			"a: data/a db wal/a log b: data/b db wal/b log",
		},
		"unclear WAL":  {[]string{"a" + db, "b" + db, "c" + segment}, ".", "cannot tell which db…"},
		"two members":  {[]string{"a" + db, "a" + log, "b" + db, "b" + log}, "m=a,b", "a and b are not…"},
		"a name twice": {[]string{"a" + db, "b" + db}, "m=a m=b", `the name "m" is given to two members`},
		"a typo":       {[]string{"a" + db}, "m=a,b", `no such file or directory: "b"`},
		"nothing":      {[]string{"a/notes"}, "a", "no etcd data in a…"},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, c.files...)
			got := describe(t, strings.Fields(c.arguments)...)
			start, isCut := strings.CutSuffix(c.want, "…")
			if got != c.want && (!isCut || !strings.HasPrefix(got, start)) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestArchives(t *testing.T) {
	enter(t)
	packed := tarOf(t, "../../a"+db, "b"+db)
	check(t, os.WriteFile("whole.tar", packed, 0o644))
	check(t, os.WriteFile("cut.tar", packed[:1024+100], 0o644))
	for path, want := range map[string]string{
		"whole.tar": "a: whole.tar:a db b: whole.tar:b db",
		"cut.tar":   "a: the archive is cut off",
	} {
		if got := describe(t, path); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	const size = int64(len(content))
	packed := tarOf(t, "a"+db, "a"+log)
	for want, limits := range map[evidence.LimitKind]evidence.Limits{
		0:                    {DB: size, WAL: size, Unpack: 2 * size},
		evidence.DBLimit:     {DB: size - 1, WAL: size, Unpack: 2 * size},
		evidence.WALLimit:    {DB: size, WAL: size - 1, Unpack: 2 * size},
		evidence.UnpackLimit: {DB: size, WAL: size, Unpack: 2*size - 1},
	} {
		options := evidence.Options{Limits: limits, Stdin: bytes.NewReader(packed)}
		set, err := evidence.Open(t.Context(), []string{"-"}, options)
		if want == 0 {
			check(t, err)
			set.Close()
			continue
		}
		limit, isLimit := errors.AsType[*evidence.LimitError](err)
		if !isLimit || limit.Kind != want {
			t.Errorf("%+v: got %v", limits, err)
		}
	}
}

func TestUnusableScratchFolders(t *testing.T) {
	enter(t, "in/notes")
	check(t, os.WriteFile("in/a.tar", tarOf(t, "a"+db), 0o644))
	for folder, isInside := range map[string]bool{"in": true, "absent": false} {
		options := evidence.Options{Limits: evidence.DefaultLimits, TempDir: folder}
		_, err := evidence.Open(t.Context(), []string{"in"}, options)
		if scratch, ok := errors.AsType[*evidence.ScratchError](err); !ok || (scratch.Err == nil) != isInside {
			t.Errorf("%s: got %v", folder, err)
		}
	}
}

func TestALoneDBProtectsItsDataDir(t *testing.T) {
	enter(t, "a"+db)
	set, err := evidence.Open(t.Context(), []string{"a" + db}, evidence.Options{Limits: evidence.DefaultLimits})
	check(t, err)
	defer set.Close()
	for path, want := range map[string]bool{"a/member/wal/new": true, "a/member/../out": false, "a/members": false} {
		if set.Contains(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
