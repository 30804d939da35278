package evidence

import (
	"io"
	"sync/atomic"
	"time"
)

const (
	smallRead = 32 << 10
	// The page cache answers a small read in a microsecond or two, and no disk in less than this.
	slowRead = 40 * time.Microsecond
)

// warmer notices that a file is being read in small pieces from a disk, as the scattered pages of
// an aged db are. It then reads the file once in order, which puts it in the page cache in a
// fraction of the time.
type warmer struct{ slowReads atomic.Int64 }

func (w *warmer) readAt(file io.ReaderAt, size int64, buffer []byte, offset int64) (int, error) {
	if len(buffer) > smallRead {
		return file.ReadAt(buffer, offset)
	}
	started := time.Now()
	n, err := file.ReadAt(buffer, offset)
	// A seek takes about as long as reading 256 KiB, so this waits for a sixteenth of the pass's cost.
	if time.Since(started) > slowRead && w.slowReads.Add(1) == 64+size/(16*256<<10) {
		go readThrough(file)
	}
	return n, err
}

// readThrough ends at the end of the file, at a bad sector, or when the file is closed.
func readThrough(file io.ReaderAt) {
	buffer := make([]byte, 1<<20)
	for offset := int64(0); ; offset += int64(len(buffer)) {
		if _, err := file.ReadAt(buffer, offset); err != nil {
			return
		}
	}
}
