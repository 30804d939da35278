package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// ScratchError means that Options.TempDir cannot hold what must be unpacked.
type ScratchError struct {
	Folder string
	Err    error // nil if the folder was refused because it lies inside the evidence
}

func (e *ScratchError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("the scratch folder %s lies inside the evidence", e.Folder)
	}
	return fmt.Sprintf("cannot unpack into %s: %s", e.Folder, Cause(e.Err))
}

// spool copies a stream into a private scratch file, leaving holes where it is zero. The file is
// unlinked at once, so that the system removes it however the process ends.
func (w *searcher) spool(source io.Reader, from origin) (*File, error) {
	folder := cmp.Or(w.set.options.TempDir, os.TempDir())
	if w.set.Contains(folder) {
		return nil, &ScratchError{Folder: folder}
	}
	noRoom := func(err error) error { return &ScratchError{Folder: folder, Err: err} }
	handle, err := os.CreateTemp(folder, "etcd-forensics-")
	if err != nil {
		return nil, noRoom(err)
	}
	file := &File{Name: from.place[len(from.place)-1], Path: from.path, Modified: from.modified, handle: handle}
	if os.Remove(handle.Name()) != nil {
		file.removeAt = handle.Name()
	}
	w.set.files = append(w.set.files, file)
	buffer := make([]byte, 64<<10)
	for readErr := error(nil); readErr == nil; {
		var n int
		n, readErr = fill(source, buffer)
		if w.set.unpacked += int64(n); w.set.unpacked > w.set.options.Limits.Unpack {
			return nil, w.unpackLimit()
		}
		if !readahead.AllZero(buffer[:n]) {
			if _, err := handle.WriteAt(buffer[:n], file.Size); err != nil {
				return nil, noRoom(err)
			}
		}
		file.Size += int64(n)
		if !errors.Is(readErr, io.EOF) {
			w.cutOff(from, readErr)
		}
	}
	if err := handle.Truncate(file.Size); err != nil {
		return nil, noRoom(err)
	}
	return file, w.ctx.Err()
}

// fill is io.ReadFull, except that it keeps the end of a stream apart from a stream that was cut.
func fill(source io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = source.Read(buffer[n:])
		n += more
	}
	return n, err
}

func (w *searcher) unpackLimit() error {
	return &LimitError{"the unpacked evidence", w.set.options.Limits.Unpack, UnpackLimit}
}
