package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
)

// Existing says what happens to a file that is already at the path.
type Existing int

// The choices.
const (
	Replace Existing = iota
	Keep
)

// File is a file in the making.
type File struct {
	*os.File
	path     string
	existing Existing
	direct   bool // a device or pipe, which cannot be renamed into place
}

// openDescriptor matches the names of a file that the shell has opened, and that must not be replaced.
var openDescriptor = regexp.MustCompile(`^/(dev/std(out|err)|(dev|proc/self)/fd/\d+)$`)

// Create refuses a path inside the evidence before anything is written.
func Create(path string, existing Existing, set *evidence.Set) (*File, error) {
	if set.Contains(path) {
		return nil, fmt.Errorf("will not write %s: it lies inside the evidence, or may be what was piped in", path)
	}
	f := &File{path: path, existing: existing}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("cannot write %s: it is a directory", path)
	case err == nil && existing == Keep:
		return nil, fmt.Errorf("will not write %s: it exists", path)
	case err == nil && (!info.Mode().IsRegular() || openDescriptor.MatchString(path)):
		f.direct = true
		f.File, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	default:
		if target, err := filepath.EvalSymlinks(path); err == nil {
			f.path = target
		}
		f.File, err = os.CreateTemp(filepath.Dir(f.path), ".etcd-forensics-*")
	}
	if err != nil {
		return nil, f.failure(err)
	}
	return f, nil
}

// Commit puts the file in place.
func (f *File) Commit() error {
	if f.direct {
		return f.failure(f.Close())
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return f.failure(err)
	}
	if f.existing == Keep {
		// Unlike a rename, a link fails if the name was taken meanwhile. Not every file system has links.
		if err := os.Link(f.Name(), f.path); err == nil || errors.Is(err, fs.ErrExist) {
			return f.failure(err)
		}
	}
	return f.failure(os.Rename(f.Name(), f.path))
}

// Discard removes what Commit has not put in place. It is meant to be deferred.
func (f *File) Discard() {
	_ = f.Close()
	if !f.direct {
		_ = os.Remove(f.Name())
	}
}

func (f *File) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %s", f.path, evidence.Cause(err))
}
