package evidence

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// unpackTar also reads the tars that cat has put behind the first.
func (w *searcher) unpackTar(source io.Reader, from origin) error {
	buffered, first, depth := bufio.NewReader(source), len(w.found), len(from.place)
	for number := 1; ; number++ {
		start := len(w.found)
		isWhole, err := w.unpackOneTar(buffered, from)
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
		if !isWhole {
			return w.ctx.Err()
		}
		// This also reaches the compressor's checksum.
		if err := skipZeros(buffered); err != nil {
			if !errors.Is(err, io.EOF) {
				w.cutOff(from, err)
			}
			return w.ctx.Err()
		}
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

func (w *searcher) unpackOneTar(source io.Reader, from origin) (isWhole bool, err error) {
	archive, last := tar.NewReader(endWatcher{source}), []string(nil)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return true, nil
		} else if header == nil {
			w.distrustFolder(last)
			w.cutOff(from, err)
			return false, nil
		}
		inner, wanted := from.entry(header.Name, header.ModTime)
		if last, inner.size = inner.place[:len(inner.place)-1], header.Size; header.Typeflag == tar.TypeDir {
			last = inner.place
		}
		switch {
		case !wanted || header.Typeflag == tar.TypeDir:
		case header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeSymlink:
			w.passOverLink(inner, header.Linkname)
		default:
			if err := w.unpackEntry(archive, inner); err != nil {
				return false, err
			}
		}
	}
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
