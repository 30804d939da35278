package evidence

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/gardener"
)

// Chain is the rest of a Gardener backup, beside its full snapshot.
type Chain struct {
	// Deltas are in order of their last revision.
	Deltas []*File
	// Unused counts the deltas from before the oldest full snapshot, whose own is gone.
	Unused int
}

func isLZW(place []string) bool {
	name, _ := gardener.ParseName(place[len(place)-1])
	return name.IsLZW
}

// isUploadFolder reports whether a folder holds the chunks in which Gardener uploads a file.
func isUploadFolder(folder string) bool {
	_, ok := gardener.ParseName(strings.TrimSuffix(folder, ".chunk"))
	return ok
}

func (w *searcher) isDelta(file string) bool {
	name, ok := gardener.ParseName(file)
	return ok && !name.IsFull && w.takesChains
}

func byChainOrder(a, b string) int {
	x, _ := gardener.ParseName(a)
	y, _ := gardener.ParseName(b)
	return cmp.Or(gardener.Compare(x, y), cmp.Compare(a, b))
}

func isFull(file string) bool {
	name, _ := gardener.ParseName(file)
	return name.IsFull
}

// visitChainOf takes with one of Gardener's files the others of its chain, so that it can be named by any.
func (w *searcher) visitChainOf(path string, place []string) error {
	entries, _ := os.ReadDir(filepath.Dir(path))
	own := filepath.Base(path)
	files := []string{own}
	for _, entry := range entries {
		if _, ok := gardener.ParseName(entry.Name()); ok && !entry.IsDir() && entry.Name() != own {
			files = append(files, entry.Name())
		}
	}
	slices.SortFunc(files, byChainOrder)
	first, end := slices.Index(files, own), slices.Index(files, own)+1
	for first > 0 && !isFull(files[first]) {
		first--
	}
	for end < len(files) && !isFull(files[end]) {
		end++
	}
	for _, file := range files[first:end] {
		sibling := filepath.Join(filepath.Dir(path), file)
		w.set.chained[realPath(sibling)] = true
		if err := w.visit(sibling, append(slices.Clone(place[:len(place)-1]), file)); err != nil {
			return err
		}
	}
	return nil
}

// spoolDelta keeps a delta that lies in an archive, as it is. All share one scratch file.
func (w *searcher) spoolDelta(content io.Reader, from origin) (err error) {
	if w.set.deltas == nil {
		if w.set.deltas, err = w.set.newScratch(); err != nil {
			return err
		}
	}
	scratch, start := w.set.deltas, w.set.deltas.Size
	err = w.copyInto(scratch, contextReader{w.ctx, content}, from)
	w.add(deltaFile, &File{
		Name: from.place[len(from.place)-1], Path: from.path, Size: scratch.Size - start, Modified: from.modified,
		handle: scratch.handle, start: start,
	}, from.place)
	return err
}

// chainsOf gives the deltas of a folder to its full snapshots, which are among dbs. It returns dbs with one
// more member if there are only deltas.
func chainsOf(dbs []*Files, files []found) []*Files {
	deltas := slices.DeleteFunc(slices.Clone(files), func(f found) bool { return f.kind != deltaFile })
	slices.SortFunc(deltas, func(a, b found) int { return byChainOrder(a.file.Name, b.file.Name) })
	fulls := slices.DeleteFunc(slices.Clone(dbs), func(m *Files) bool { return !isFull(m.DB.Name) })
	slices.SortFunc(fulls, func(a, b *Files) int { return byChainOrder(a.DB.Name, b.DB.Name) })
	if len(fulls) == 0 && len(deltas) > 0 {
		fulls = []*Files{{Path: filepath.Dir(deltas[0].file.Path), LacksDB: true, place: deltas[0].place}}
		dbs = append(dbs, fulls[0])
	}
	for _, full := range slices.Backward(fulls) {
		full.Chain = &Chain{}
		for len(deltas) > 0 && (full.DB == nil || byChainOrder(full.DB.Name, deltas[len(deltas)-1].file.Name) < 0) {
			full.Chain.Deltas, deltas = append(full.Chain.Deltas, deltas[len(deltas)-1].file), deltas[:len(deltas)-1]
		}
		slices.Reverse(full.Chain.Deltas)
	}
	if len(fulls) > 0 {
		fulls[0].Chain.Unused = len(deltas)
	}
	if len(fulls) == 1 && len(dbs) == 1 && len(fulls[0].Chain.Deltas) > 0 && files[0].depth > 0 {
		fulls[0].place = fulls[0].place[:len(fulls[0].place)-1] // the folder is the chain
	}
	return dbs
}

// ReadDelta returns a delta's content, decompressed. cause is why it is unusable, or "".
func (m *Files) ReadDelta(ctx context.Context, delta *File) (content []byte, cause string, err error) {
	buffered := bufio.NewReaderSize(io.NewSectionReader(delta, 0, delta.Size), int(min(delta.Size, 1<<20)))
	head, err := buffered.Peek(16)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, "", errors.New("cannot read " + delta.Path + ": " + Cause(err))
	}
	source, limit := io.NopCloser(buffered), m.set.options.Limits.Entry
	if open := decompressorFor([]string{delta.Name}, head); open != nil {
		if source, err = open(buffered); err != nil {
			return nil, "its compression is corrupt", nil
		}
	}
	defer func() { _ = source.Close() }()
	content, err = io.ReadAll(io.LimitReader(contextReader{ctx, source}, limit+1))
	switch {
	case int64(len(content)) > limit:
		return nil, "", &LimitError{"the delta " + delta.Path, limit, EntryLimit}
	case errors.Is(err, io.ErrUnexpectedEOF):
		cause = "it is cut off"
	case err != nil:
		cause = "its compression is corrupt"
	}
	return content, cause, ctx.Err()
}
