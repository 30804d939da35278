package evidence

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Linux cuts each piece of advice down to the device's read-ahead size, which is 128 KiB by default.
const adviceStep = 128 << 10

// ReadAhead has the kernel load the file into its page cache in file order, until stop is called or
// ctx ends. The pages of an aged db lie scattered, and a disk delivers them several times faster in
// order than one by one. Nothing is copied, so a file that is already cached costs next to nothing.
//
// Files of a Set that are read ahead at the same time get half of the available memory between them. What
// does not fit is left on disk, where it cannot push out pages that are yet to be used.
//
// stop must be called. It waits for the work to end, and may be called again.
func (m *Files) ReadAhead(ctx context.Context, f *File) (stop func()) {
	pageCache := m.set.pageCache
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		length := pageCache.claim(f.Size, availableMemory(os.DirFS("/"))/2)
		defer pageCache.release(length)
		f.advise(ctx, length)
		<-ctx.Done() // the pages are needed until the scan ends
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// advise gives up at the first failure: the scan reads the same bytes, and reports what is wrong.
func (f *File) advise(ctx context.Context, length int64) {
	raw, err := f.handle.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for offset := int64(0); offset < length && ctx.Err() == nil; offset += adviceStep {
			if isCached(int(fd), offset+adviceStep-1) {
				continue
			}
			if unix.Fadvise(int(fd), offset, adviceStep, unix.FADV_WILLNEED) != nil {
				return
			}
		}
	})
}

// isCached spares the advice for a stretch that is loaded already, where the kernel would look up every page.
func isCached(fd int, offset int64) bool {
	var probe [1]byte
	count, _ := unix.Preadv2(fd, [][]byte{probe[:]}, offset, unix.RWF_NOWAIT)
	return count == 1
}

// availableMemory returns how many bytes the page cache can hold for this process: what the system
// has available, within the limits of the process's control groups. It is 0 if that is unknown.
func availableMemory(root fs.FS) int64 {
	read := func(name string) string {
		content, _ := fs.ReadFile(root, name)
		return strings.TrimSpace(string(content))
	}
	var kibibytes int64
	_, rest, _ := strings.Cut(read("proc/meminfo"), "MemAvailable:")
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0
	}
	available := kibibytes << 10
	for _, name := range memoryLimitFiles(read("proc/self/cgroup")) {
		if limit, err := strconv.ParseInt(read(name), 10, 64); err == nil {
			available = min(available, limit)
		}
	}
	return available
}

// memoryLimitFiles names the files that can limit a process, given its /proc/self/cgroup. They
// include those of every parent, since a container sees its own group as the root.
func memoryLimitFiles(groups string) (names []string) {
	for line := range strings.SplitSeq(groups, "\n") {
		_, line, _ = strings.Cut(line, ":")
		controller, group, _ := strings.Cut(line, ":")
		file := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller] // v2, v1
		for group = path.Clean("/" + group); file != ""; group = path.Dir(group) {
			names = append(names, path.Join("sys/fs/cgroup", controller, group, file))
			if group == "/" {
				break
			}
		}
	}
	return names
}
