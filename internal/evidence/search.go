package evidence

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/gardener"
)

// found is a file of interest.
type found struct {
	kind kind
	file *File // nil for a leftover or an unreadable file
	// place is its path, element by element. An archive counts as a folder.
	place []string
	// depth is how many folders lie between the argument and the file.
	depth int
}

// searcher looks for files under one path of an argument, and adds them to its Set.
type searcher struct {
	set     *Set
	ctx     context.Context
	found   []found
	visited map[string]bool
	base    int // the length of the argument's place
	// onText, if set, receives the files that are not etcd's, which are then passed over.
	onText     func(Text) error
	unread     []unread
	broken     []brokenStream
	incomplete []string // folders, as joined places
	// mayDefer leaves compressed dbs for Set.Unpack, and takesChains looks for Gardener's deltas.
	mayDefer, takesChains bool
}

func (w *searcher) search(path string) error {
	s := w.set
	w.visited, w.base = map[string]bool{}, 1
	if path == stdinPath {
		if s.options.Stdin == nil {
			return errors.New("standard input can be read only once")
		}
		stdin := s.options.Stdin
		s.options.Stdin, s.isPiped = nil, true
		return w.unpack(stdin, origin{path: "standard input", place: []string{"stdin"}})
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	place := strings.FieldsFunc(filepath.ToSlash(absolute), func(r rune) bool { return r == '/' })
	if len(place) == 0 {
		place = []string{"root"}
	}
	w.base = len(place)
	if _, isChained := gardener.ParseName(place[len(place)-1]); isChained && w.takesChains {
		return w.visitChainOf(filepath.Clean(path), place)
	}
	return w.visit(filepath.Clean(path), place)
}

func (w *searcher) visit(path string, place []string) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	isArgument := len(place) == w.base
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrPermission), err != nil && (kindByName(place) != irrelevant || isArgument):
		w.cannotRead(path, place, err)
	case err != nil:
		problem := Problem{Path: path, Cause: "it is a link that leads nowhere", IsSkipped: true, IsBroken: true}
		w.unread = append(w.unread, unread{Problem: problem, place: place, isTelling: true})
	case info.IsDir() && !isArgument && isUploadFolder(info.Name()):
	case info.IsDir():
		return w.visitFolder(path, place)
	case !isArgument && leftoverName.MatchString(info.Name()):
		w.add(leftover, nil, place)
	case info.Mode().IsRegular() && w.isDelta(info.Name()):
		w.protect(path)
		w.add(deltaFile, &File{Name: info.Name(), Path: path, Size: info.Size(), Modified: info.ModTime()}, place)
	case info.Mode().IsRegular() || isArgument:
		return w.visitFile(path, place, info)
	}
	return nil
}

func (w *searcher) visitFolder(path string, place []string) error {
	resolved := realPath(path)
	if w.visited[resolved] {
		return nil
	}
	w.visited[resolved] = true
	w.protect(resolved)
	entries, err := os.ReadDir(path)
	if err != nil {
		w.cannotRead(path, append(slices.Clip(place), ""), err)
	}
	if w.noteUnfinished(path, entries); err == nil && len(entries) == 0 && endsWith(place, "member", "snap") {
		problem := Problem{Path: filepath.Dir(path), Cause: "the data dir has no files", IsSkipped: true, IsBroken: true, IsOfMember: true}
		w.unread = append(w.unread, unread{Problem: problem, place: trimEtcdFolders(place), isTelling: true})
	}
	// Links come last, so that a folder is found under its own name.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int {
		return int(a.Type()&fs.ModeSymlink) - int(b.Type()&fs.ModeSymlink)
	})
	for _, entry := range entries {
		if !isLitter(entry.Name()) {
			if err := w.visit(filepath.Join(path, entry.Name()), append(slices.Clip(place), entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *searcher) visitFile(path string, place []string, info fs.FileInfo) error {
	handle, err := openReadOnly(path)
	if err != nil {
		if kindByName(place) != irrelevant || len(place) == w.base || info.Size() >= 16<<10 {
			w.cannotRead(path, place, err)
		}
		return nil
	}
	file := &File{Name: info.Name(), Path: path, Size: info.Size(), Modified: info.ModTime(), handle: handle, place: place}
	from := origin{path: path, place: place, modified: info.ModTime()}
	if !info.Mode().IsRegular() {
		defer file.close()
		w.set.isPiped = true
		return w.unpack(handle, from)
	}
	from.alone = file
	head := make([]byte, min(headSize, file.Size))
	n, _ := handle.ReadAt(head, 0)
	switch kind := w.classify(place, head[:n]); kind {
	case irrelevant:
		file.close()
		w.passOver(from, head[:n], nil)
		return nil
	case zipArchive:
		defer file.close()
		w.protect(path)
		return w.unpackZip(file, from)
	case tarArchive, compressed, textFile:
		defer file.close()
		w.protect(path)
		return w.unpack(io.NewSectionReader(file, 0, file.Size), from)
	default:
		w.set.own(file)
		w.protect(path)
		return w.keep(kind, file, place)
	}
}

// protect covers what a link leads to.
func (w *searcher) protect(path string) {
	if !w.set.isUnderRoot(path) {
		w.set.protect(path)
	}
}

func (w *searcher) keep(kind kind, file *File, place []string) error {
	if kind == dbFile {
		db, err := bolt.Open(w.ctx, file, file.Size)
		if err != nil {
			return err
		}
		if db.IsForeign() && kindByName(place) != dbFile {
			remark := file.Name + " is a bbolt file of another program: it lacks etcd's buckets"
			w.set.remarks = append(w.set.remarks, remark)
			return nil
		}
	}
	w.add(kind, file, place)
	return nil
}

func (w *searcher) add(kind kind, file *File, place []string) {
	w.found = append(w.found, found{kind: kind, file: file, place: place, depth: len(place) - w.base})
}

func (w *searcher) cannotRead(path string, place []string, err error) {
	w.set.Problems = append(w.set.Problems, Problem{Path: path, Cause: Cause(err)})
	w.add(unreadable, nil, place)
}
