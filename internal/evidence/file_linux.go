package evidence

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openReadOnly leaves even the access time alone, where the user is allowed to ask for that.
func openReadOnly(path string) (*os.File, error) {
	if file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOATIME, 0); err == nil {
		return file, nil
	}
	return os.Open(path)
}

// NextData returns the first position at or after offset that is not in a hole.
func (f *File) NextData(offset int64) int64 {
	next, err := f.handle.Seek(offset, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return f.Size
	case err != nil:
		return offset
	}
	return next
}
