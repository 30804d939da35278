package dbfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback has the disk begin on what has been written, so that little is left for the final sync.
func startWriteback(file *os.File) {
	// It is only a hint: the final sync reports any failure.
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}
