package outfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/output/outfile"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start creates a file that will hold "new".
func start(t *testing.T, path string, existing outfile.Existing) *outfile.File {
	t.Helper()
	file, err := outfile.Create(path, existing, &evidence.Set{})
	check(t, err)
	_, err = file.WriteString("new")
	check(t, err)
	return file
}

// requireOnly fails unless the file has this content and nothing lies beside it.
func requireOnly(t *testing.T, path, want string) {
	t.Helper()
	got, readErr := os.ReadFile(path)
	listing, err := os.ReadDir(filepath.Dir(path))
	check(t, errors.Join(readErr, err))
	if string(got) != want || len(listing) != 1 {
		t.Errorf("got %q among %v, want only %q", got, listing, want)
	}
}

func TestOnlyCommitReplacesAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	check(t, os.WriteFile(path, []byte("old"), 0o644))
	start(t, path, outfile.Replace).Discard()
	requireOnly(t, path, "old")

	file := start(t, path, outfile.Replace)
	check(t, file.Commit())
	file.Discard()
	requireOnly(t, path, "new")
	info, err := os.Stat(path)
	check(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestKeepSparesAFileThatAppearsMeanwhile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	file := start(t, path, outfile.Keep)
	check(t, os.WriteFile(path, []byte("other"), 0o644))
	if file.Commit() == nil {
		t.Error("Commit reported success")
	}
	file.Discard()
	requireOnly(t, path, "other")
}

func TestRefusedPaths(t *testing.T) {
	inside, outside := t.TempDir(), t.TempDir()
	check(t, os.WriteFile(inside+"/m1.digest", []byte(evidence.DigestMagic), 0o644))
	check(t, os.WriteFile(outside+"/taken", nil, 0o644))
	set, err := evidence.Open(t.Context(), []string{inside}, evidence.Options{Limits: evidence.DefaultLimits})
	check(t, err)
	defer set.Close()
	reasons := map[string]string{
		inside + "/out": "inside the evidence", outside: "is a directory", outside + "/taken": "it exists",
		outside + "/absent/out": "cannot write",
	}
	if os.Symlink(inside, outside+"/link") == nil {
		reasons[outside+"/link/out"] = "inside the evidence"
	}
	for path, want := range reasons {
		if _, err := outfile.Create(path, outfile.Keep, set); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	requireOnly(t, inside+"/m1.digest", evidence.DigestMagic)
}
