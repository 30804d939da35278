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

// Scratch is a private file for what has been unpacked. It is unlinked at once, so that the system removes it
// however the process ends. It is not safe for concurrent use while it grows.
type Scratch struct {
	*File
	set *Set
}

// NewScratch returns an empty one, which lasts as long as the member's files.
func (m *Files) NewScratch() (*Scratch, error) { return m.set.newScratch() }

func (s *Set) scratchFolder() string { return cmp.Or(s.options.TempDir, os.TempDir()) }

func (s *Set) newScratch() (*Scratch, error) {
	if s.Contains(s.scratchFolder()) {
		return nil, &ScratchError{Folder: s.scratchFolder()}
	}
	handle, err := os.CreateTemp(s.scratchFolder(), "etcd-forensics-")
	if err != nil {
		return nil, s.noRoom(err)
	}
	file := &File{Path: "a scratch file", handle: handle}
	if os.Remove(handle.Name()) != nil {
		file.removeAt = handle.Name()
	}
	s.own(file)
	return &Scratch{File: file, set: s}, nil
}

func (s *Set) noRoom(err error) error {
	if err == nil {
		return nil
	}
	return &ScratchError{Folder: s.scratchFolder(), Err: err}
}

// Append adds bytes at the end.
func (s *Scratch) Append(data []byte) error {
	_, err := s.handle.WriteAt(data, s.Size)
	return cmp.Or(s.set.noRoom(err), s.grow(len(data)))
}

func (s *Scratch) grow(bytes int) error {
	if s.Size += int64(bytes); s.set.unpacked.Add(int64(bytes)) > s.set.options.Limits.Unpack {
		return s.set.unpackLimit()
	}
	return nil
}

// spool copies a stream into a scratch file of its own.
func (w *searcher) spool(source io.Reader, from origin, kind kind) (*File, error) {
	limits := w.set.options.Limits
	limit := &LimitError{"the unpacked evidence", limits.Unpack, UnpackLimit}
	if kind == dbFile && limits.DB < limit.Limit {
		limit = &LimitError{"the db " + from.path, limits.DB, DBLimit}
	} else if kind == walFile && limits.WAL < limit.Limit {
		limit = &LimitError{"the WAL segment " + from.path, limits.WAL, WALLimit}
	}
	if from.size > limit.Limit {
		return nil, limit
	}
	scratch, err := w.set.newScratch()
	if err != nil {
		return nil, err
	}
	file := scratch.File
	file.Name, file.Path, file.Modified, file.place = from.place[len(from.place)-1], from.path, from.modified, from.outermost()
	if err = w.copyInto(scratch, io.LimitReader(source, limit.Limit+1), from); err == nil && file.Size > limit.Limit {
		err = limit
	}
	return file, err
}

// copyInto leaves holes where the stream is zero.
func (w *searcher) copyInto(scratch *Scratch, source io.Reader, from origin) error {
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := fill(source, buffer)
		var err error
		if readahead.AllZero(buffer[:n]) {
			err = scratch.grow(n)
		} else {
			err = scratch.Append(buffer[:n])
		}
		if err != nil {
			return err
		} else if readErr == nil {
			continue
		} else if !errors.Is(readErr, io.EOF) {
			w.cutOff(from, readErr)
		}
		return cmp.Or(w.set.noRoom(scratch.handle.Truncate(scratch.Size)), w.ctx.Err())
	}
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

func (s *Set) unpackLimit() error {
	return &LimitError{"the unpacked evidence", s.options.Limits.Unpack, UnpackLimit}
}
