package evidence

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// unpackTar also reads the tars that cat has put behind the first.
func (w *searcher) unpackTar(source io.Reader, from origin) error {
	buffered, first, depth := bufio.NewReader(source), len(w.found), len(from.place)
	for number := 1; ; number++ {
		start := len(w.found)
		last, broke, err := w.unpackOneTar(buffered, from)
		if w.keepLatest(start); err != nil {
			return err
		}
		// Tars of several hosts can have the same paths, and must not become one member.
		if w.repeatsAPlace(first, start) {
			for i := start; i < len(w.found); i++ {
				w.found[i].place = slices.Clone(w.found[i].place)
				w.found[i].place[depth-1] += fmt.Sprint("#", number)
			}
		}
		if broke == nil {
			// This also reaches the compressor's checksum.
			const block = 512
			var skipped int
			if skipped, broke = skipPadding(buffered); broke == nil && skipped%block != 0 {
				broke = tar.ErrHeader
			}
		}
		switch {
		case broke == nil:
			continue
		case errors.Is(broke, io.EOF):
		case len(w.found) == first:
			w.passOver(from, nil, broke)
		default:
			w.distrustFolder(last)
			w.cutOff(from, broke)
		}
		return w.ctx.Err()
	}
}

// endWatcher turns the end of a stream into an error. A whole tar has a marker before that.
type endWatcher struct{ io.Reader }

func (r endWatcher) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if errors.Is(err, io.EOF) && n == 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// unpackOneTar returns the folder of its last entry, and why it broke off if it did.
func (w *searcher) unpackOneTar(source io.Reader, from origin) (last []string, broke, err error) {
	archive := tar.NewReader(endWatcher{source})
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return last, nil, nil
		} else if header == nil {
			return last, err, nil
		}
		inner, wanted := from.entry(header.Name, header.ModTime)
		if last, inner.size = inner.place[:len(inner.place)-1], header.Size; header.Typeflag == tar.TypeDir {
			last = inner.place
		}
		switch {
		case !wanted || header.Typeflag == tar.TypeDir:
		case header.Typeflag == tar.TypeLink && w.addAgain(from, header.Linkname, inner):
		case header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeSymlink:
			w.passOverLink(inner)
		default:
			if err := w.unpackEntry(archive, inner); err != nil {
				return last, nil, err
			}
		}
	}
}

// addAgain follows a hard link to an earlier entry of the archive, if that was found to be evidence.
func (w *searcher) addAgain(archive origin, target string, link origin) bool {
	earlier, _ := archive.entry(target, time.Time{})
	at := slices.IndexFunc(w.found, func(f found) bool { return f.file != nil && f.file.Path == earlier.path })
	if at >= 0 && w.found[at].file.handle != nil {
		file := w.found[at].file
		w.add(w.found[at].kind, &File{
			Name: link.place[len(link.place)-1], Path: link.path, Size: file.Size, Modified: file.Modified,
			handle: file.handle, start: file.start, place: link.place,
		}, link.place)
	}
	return at >= 0
}

// keepLatest lets an entry replace an earlier one of the same name, as tar does with what was appended.
func (w *searcher) keepLatest(start int) {
	latest := map[string]*File{}
	for _, f := range w.found[start:] {
		if f.file != nil {
			latest[f.file.Path] = f.file
		}
	}
	w.found = append(w.found[:start], slices.DeleteFunc(w.found[start:], func(f found) bool {
		return f.file != nil && latest[f.file.Path] != f.file
	})...)
}

// repeatsAPlace reports whether a file that was found from start on lies where one from first on does.
func (w *searcher) repeatsAPlace(first, start int) bool {
	isTaken := map[string]bool{}
	for _, f := range w.found[first:start] {
		isTaken[strings.Join(f.place, "/")] = true
	}
	return slices.ContainsFunc(w.found[start:], func(f found) bool { return isTaken[strings.Join(f.place, "/")] })
}
