package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Options adjust Open.
type Options struct {
	Limits  Limits
	TempDir string // empty for the system's
	Stdin   io.Reader
	// Others are the paths of further inputs, such as logs and keys. No output may replace them.
	Others []string
}

// Files are the files of one member. Any of them may be absent.
type Files struct {
	Name string
	Path string // where it was found, for messages

	DB       *File
	Received []*File // INDEX.snap.db
	Snaps    []*File
	WAL      []*File
	Digest   *File
	// Leftovers names the temporary and .broken files that lie among them.
	Leftovers []string

	// LacksDB and LacksWAL are set if this is a data dir without that part. A db or a WAL that is
	// given alone lacks nothing.
	LacksDB, LacksWAL bool
	// IsDataDir is set if the db's whole folder was given, so that absent .snap files are missing.
	IsDataDir bool

	place []string // the elements of its path, from which it is named and paired
}

// All returns all of the member's files.
func (m *Files) All() []*File {
	all := slices.Concat([]*File{m.DB, m.Digest}, m.Received, m.Snaps, m.WAL)
	return slices.DeleteFunc(all, func(f *File) bool { return f == nil })
}

// Problem is evidence that exists and could not be examined.
type Problem struct {
	Path, Cause string
	// IsArchive tells a cut-off or corrupt archive from an unreadable file.
	IsArchive bool
}

// Set is all the evidence of one command. It must be closed.
type Set struct {
	Members  []*Files
	Problems []Problem

	options  Options
	roots    []string // the real paths of everything that was searched
	files    []*File
	unpacked int64
	remarks  []string // why the current argument may have held no member
}

// Open finds the members that the arguments name.
func Open(ctx context.Context, arguments []string, options Options) (*Set, error) {
	set := &Set{options: options}
	if err := set.open(ctx, arguments); err != nil {
		set.Close()
		return nil, err
	}
	return set, nil
}

func (s *Set) open(ctx context.Context, arguments []string) error {
	var parsed []argument
	for _, text := range arguments {
		next, err := parseArgument(text)
		if err != nil {
			return err
		}
		parsed = append(parsed, next)
		for _, path := range next.paths {
			s.protect(path)
		}
	}
	for _, path := range s.options.Others {
		s.protect(path)
	}
	for _, next := range parsed {
		if err := s.add(ctx, next); err != nil {
			return err
		}
	}
	if len(s.Members) == 0 && len(s.Problems) > 0 {
		return fmt.Errorf("cannot read %s: %s", s.Problems[0].Path, s.Problems[0].Cause)
	}
	if err := assignNames(s.Members); err != nil {
		return err
	}
	return s.checkLimits()
}

func (s *Set) add(ctx context.Context, given argument) error {
	var parts [][]*Files
	for _, path := range given.paths {
		known := len(s.Problems)
		s.remarks = nil
		found, err := s.search(ctx, path, nil)
		if err != nil {
			return err
		}
		members := collectParts(found)
		if len(members) == 0 && len(s.Problems) == known && len(given.paths) == 1 {
			return s.nothingFound(path)
		}
		parts = append(parts, members)
	}
	members, err := pair(parts, given)
	if err != nil {
		return err
	}
	if given.name != "" {
		if err := assignNames(members); err != nil {
			return err
		}
		for _, member := range members {
			member.Name = given.name + "/" + member.Name
			if len(members) == 1 {
				member.Name = given.name
			}
		}
	}
	s.Members = append(s.Members, members...)
	return nil
}

func (s *Set) nothingFound(path string) error {
	if len(s.remarks) > 0 {
		return fmt.Errorf("no etcd data in %s: %s", path, s.remarks[0])
	}
	return fmt.Errorf("no etcd data in %s: found no db, saved snapshot, WAL segment or digest", path)
}

func (s *Set) checkLimits() error {
	for _, member := range s.Members {
		total := int64(0)
		for _, segment := range member.WAL {
			total += segment.Size
		}
		if total > s.options.Limits.WAL {
			return &LimitError{"the WAL of " + member.Name, s.options.Limits.WAL, WALLimit}
		}
		for _, db := range append([]*File{member.DB}, member.Received...) {
			if db != nil && db.Size > s.options.Limits.DB {
				return &LimitError{"the db of " + member.Name, s.options.Limits.DB, DBLimit}
			}
		}
	}
	return nil
}

// Close releases all files and scratch space.
func (s *Set) Close() {
	for _, file := range s.files {
		file.close()
	}
	s.files = nil
}

func (s *Set) protect(path string) {
	if path != stdinPath {
		s.roots = append(s.roots, realPath(path))
	}
}

// Contains reports whether writing to path, which need not exist, would change the evidence.
func (s *Set) Contains(path string) bool {
	target := realPath(path)
	return slices.ContainsFunc(s.roots, func(root string) bool {
		// A db given alone is still part of the data dir around it.
		for _, inner := range []string{"db", "snap", "wal"} {
			parent := filepath.Dir(root)
			if filepath.Base(root) == inner && slices.Contains([]string{"snap", "member"}, filepath.Base(parent)) {
				root = parent
			}
		}
		rest, err := filepath.Rel(root, target)
		return err == nil && rest != ".." && !strings.HasPrefix(rest, ".."+string(filepath.Separator))
	})
}

// realPath resolves links as far as the path exists.
func realPath(path string) string {
	parent, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	} else if name != "" && name != "." {
		path = filepath.Join(realPath(cmp.Or(parent, ".")), name)
	}
	if !filepath.IsAbs(path) {
		if here, err := os.Getwd(); err == nil {
			path = filepath.Join(realPath(here), path)
		}
	}
	return path
}

// Cause returns what went wrong with a file, without its path.
func Cause(err error) string {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err.Error()
	}
	return err.Error()
}
