package evidence

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"
)

func TestReadAheadChangesNothing(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "db"), bytes.Repeat([]byte("page"), adviceStep)
	if err := os.WriteFile(path, content, 0o400); err != nil {
		t.Fatal(err)
	}
	// Under relatime, an ordinary read would update an access time this old.
	if err := os.Chtimes(path, time.Unix(1e9, 0), time.Time{}); err != nil {
		t.Fatal(err)
	}
	stat := func() (info unix.Stat_t) {
		if err := unix.Stat(path, &info); err != nil {
			t.Fatal(err)
		}
		return info
	}
	before := stat()
	handle, err := openReadOnly(path)
	if err != nil {
		t.Fatal(err)
	}
	file := &File{Size: int64(len(content)), handle: handle}
	defer file.close()

	pageCache := &budget{}
	stop := (&Files{set: &Set{pageCache: pageCache}}).ReadAhead(t.Context(), file)
	file.advise(t.Context(), file.Size) // in full, however soon stop comes
	got := make([]byte, len(content))
	if _, err := file.ReadAt(got, 0); err != nil || !bytes.Equal(got, content) {
		t.Errorf("read other bytes: %v", err)
	}
	stop()
	stop()
	after := stat()
	if after.Atim != before.Atim || after.Mtim != before.Mtim || after.Ctim != before.Ctim {
		t.Errorf("the times went from %+v to %+v", before, after)
	}
	if file.BytesRead() != file.Size || pageCache.claimed != 0 {
		t.Errorf("%d bytes count as read, and %d stay claimed", file.BytesRead(), pageCache.claimed)
	}
}

func TestFilesShareOneBudget(t *testing.T) {
	var b budget
	if got := [3]int64{b.claim(60, 100), b.claim(60, 100), b.claim(60, 90)}; got != [3]int64{60, 40, 0} {
		t.Errorf("granted %v", got)
	}
	b.release(60)
	if got := b.claim(80, 100); got != 60 {
		t.Errorf("granted %d after a release of 60", got)
	}
}

func TestAvailableMemory(t *testing.T) {
	const meminfo = "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n"
	for name, c := range map[string]struct {
		meminfo, groups, limitFile, limit string
		want                              int64
	}{
		"unknown":        {"", "", "memory.max", "4096", 0},
		"no limit":       {meminfo, "0::/a", "a/memory.max", "max", 8000 << 10},
		"v2":             {meminfo, "0::/a/b", "a/b/memory.max", "4096", 4096},
		"a parent":       {meminfo, "0::/a/b", "memory.max", "4096", 4096},
		"another group":  {meminfo, "0::/a", "b/memory.max", "4096", 8000 << 10},
		"v1":             {meminfo, "5:cpu:/x\n4:memory:/a", "memory/a/memory.limit_in_bytes", "4096", 4096},
		"a higher limit": {meminfo, "0::/", "memory.max", "99999999999", 8000 << 10},
	} {
		root := fstest.MapFS{
			"proc/meminfo":                 {Data: []byte(c.meminfo)},
			"proc/self/cgroup":             {Data: []byte(c.groups + "\n")},
			"sys/fs/cgroup/" + c.limitFile: {Data: []byte(c.limit + "\n")},
		}
		if got := availableMemory(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
