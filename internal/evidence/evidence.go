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
	"sync"
	"sync/atomic"
)

// Options adjust Open.
type Options struct {
	Limits  Limits
	TempDir string // empty for the system's
	Stdin   io.Reader
	// Others are the paths of further inputs, such as logs and keys. No output may replace them.
	Others []string
	// AsBackups suits many backups, which are read a few at a time. One that is compressed stays so until
	// [Set.Unpack], and it is no error if an argument holds no member.
	AsBackups bool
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
	// Chain is set if DB is one of Gardener's full snapshots, or should be.
	Chain *Chain
	// Leftovers names the temporary and .broken files that lie among them.
	Leftovers []string

	// LacksDB and LacksWAL are set if this is a data dir without that part. A db or a WAL that is
	// given alone lacks nothing.
	LacksDB, LacksWAL bool
	// IsDataDir is set if the db's whole folder was given, so that absent .snap files are missing.
	IsDataDir bool
	// IsIncomplete is set if a broken archive has cost it files.
	IsIncomplete bool

	place []string // the elements of its path, from which it is named and paired
	set   *Set
}

// All returns all of the member's files.
func (m *Files) All() []*File {
	all := slices.Concat([]*File{m.DB, m.Digest}, m.Received, m.Snaps, m.WAL)
	if m.Chain != nil {
		all = append(all, m.Chain.Deltas...)
	}
	return slices.DeleteFunc(all, func(f *File) bool { return f == nil })
}

// Set is all the evidence of one command. It must be closed.
type Set struct {
	Members  []*Files
	Problems []Problem

	// Empty lists the arguments that held nothing, if Options.AsBackups allows that.
	Empty []string

	options Options
	roots   []string    // the real paths of everything that was searched
	stdin   fs.FileInfo // nil unless it is evidence
	// isPiped is set if some evidence came through a pipe, and so from a file that is not known.
	isPiped bool
	remarks []string // why the current argument may have held no member
	// chained holds the real paths of Gardener's files that an argument has brought along.
	chained map[string]bool
	// deltas holds those that came out of archives.
	deltas    *Scratch
	unpacked  atomic.Int64
	pageCache *budget

	mu    sync.Mutex
	files []*File
}

// Open finds the members that the arguments name.
func Open(ctx context.Context, arguments []string, options Options) (*Set, error) {
	set := &Set{options: options, chained: map[string]bool{}, pageCache: &budget{}}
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
	if len(s.Members) == 0 && len(s.Problems) > 0 && !s.options.AsBackups {
		return fmt.Errorf("cannot read %s: %s", s.Problems[0].Path, s.Problems[0].Cause)
	}
	for _, member := range s.Members {
		member.set = s
	}
	if err := assignNames(s.Members); err != nil {
		return err
	}
	return s.checkLimits()
}

func (s *Set) add(ctx context.Context, given argument) error {
	var parts [][]*Files
	isOnePath := len(given.paths) == 1
	if isOnePath && given.name == "" && s.chained[realPath(given.paths[0])] {
		return nil
	}
	for _, path := range given.paths {
		known := len(s.Problems)
		s.remarks = nil
		w := &searcher{set: s, ctx: ctx, mayDefer: s.options.AsBackups && isOnePath, takesChains: isOnePath}
		if err := w.search(path); err != nil {
			return err
		}
		w.markSpoilt()
		members := collectParts(w.found)
		if w.noteSkipped(members); len(members) == 0 && len(s.Problems) == known && isOnePath {
			if !s.options.AsBackups {
				return s.nothingFound(path)
			}
			s.Empty = append(s.Empty, path)
		}
		parts = append(parts, members)
	}
	members, err := pair(parts, given)
	if err != nil {
		return err
	}
	for _, member := range members {
		member.dropSpoilt()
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
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.files {
		file.close()
	}
	s.files = nil
}

func (s *Set) own(file *File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files = append(s.files, file)
}

func (s *Set) protect(path string) {
	if path != stdinPath {
		s.roots = append(s.roots, realPath(path))
	} else if file, ok := s.options.Stdin.(*os.File); ok {
		s.stdin, _ = file.Stat()
	}
}

// Contains reports whether writing to path, which need not exist, would change the evidence.
func (s *Set) Contains(path string) bool {
	if info, err := os.Stat(path); err == nil && s.stdin != nil && os.SameFile(info, s.stdin) {
		return true
	} else if s.isPiped && MayBeEvidence(path) {
		return true
	}
	return s.isUnderRoot(path)
}

func (s *Set) isUnderRoot(path string) bool {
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
