package evidence

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Real evidence nests three or four layers; an archive that contains itself never ends.
const deepestNesting = 10

var archiveSuffix = regexp.MustCompile(`(?i)\.(tar|tgz|tbz2?|txz|tzst|gz|zst|zstd|xz|bz2|zip|zlib|Z)(\.final)?$`)

// origin says where a stream comes from.
type origin struct {
	path     string
	place    []string
	nesting  int
	modified time.Time
	// size is what an archive states for an entry, or 0.
	size int64
	// alone is the file on disk that holds this stream and nothing else, or nil.
	alone *File
}

// unwrapped is the origin of what a compressed file or an archive holds.
func (o origin) unwrapped() origin {
	o.place, o.nesting, o.size = slices.Clone(o.place), o.nesting+1, 0
	if last := &o.place[len(o.place)-1]; archiveSuffix.ReplaceAllString(*last, "") != "" {
		*last = archiveSuffix.ReplaceAllString(*last, "")
	}
	return o
}

// entry returns the origin of an archive's entry, and false if it is to be passed over.
func (o origin) entry(name string, modified time.Time) (origin, bool) {
	elements := strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '\\' })
	elements = slices.DeleteFunc(elements, func(element string) bool { return element == "." || element == ".." })
	o = o.unwrapped()
	o.modified = modified
	o.path, o.place = o.path+":"+strings.Join(elements, "/"), append(o.place, elements...)
	return o, len(elements) > 0 && !slices.ContainsFunc(elements, isLitter) &&
		!slices.ContainsFunc(elements[:len(elements)-1], isUploadFolder)
}

// unpack finds etcd's files in a stream. Bad bytes are a Problem; an error ends the command.
func (w *searcher) unpack(stream io.Reader, from origin) error {
	if from.nesting > deepestNesting {
		w.cutOff(from, errors.New("archives are nested too deeply"))
		return nil
	}
	buffered := bufio.NewReaderSize(contextReader{w.ctx, stream}, headSize)
	head, err := buffered.Peek(headSize)
	source := io.Reader(buffered)
	if err != nil {
		source = io.MultiReader(bytes.NewReader(head), failingReader{err})
	}
	switch kind := w.classify(from.place, head); kind {
	case textFile:
		w.readText(source, from)
	case irrelevant:
		w.passOver(from, head, err)
	case compressed:
		return w.decompress(decompressorFor(from.place, head), source, from)
	case tarArchive:
		from.alone = nil
		return w.unpackTar(source, from)
	default:
		if kind == dbFile && w.mayDefer && from.alone != nil {
			w.add(kind, from.waiting(), from.place)
			return nil
		}
		file, err := w.spool(source, from, kind)
		if err != nil {
			return err
		}
		if kind == zipArchive {
			defer file.close()
			return w.unpackZip(file, from)
		}
		return w.keep(kind, file, from.place)
	}
	return w.ctx.Err()
}

func (w *searcher) decompress(open decompressor, source io.Reader, from origin) error {
	plain, err := open(source)
	if err != nil {
		w.passOver(from, nil, err)
		return nil
	}
	defer func() { _ = plain.Close() }()
	return w.unpack(plain, from.unwrapped())
}

func (w *searcher) unpackZip(file *File, from origin) error {
	archive, err := zip.NewReader(file, file.Size)
	if archive == nil {
		w.cutOff(from, fmt.Errorf("its table of contents cannot be read (try zip -FF on a copy): %w", err))
		return nil
	}
	// Zips that cat has joined read as the last alone.
	if len(archive.File) > 0 && !slices.ContainsFunc(archive.File, isFirstEntry) {
		w.set.Problems = append(w.set.Problems, Problem{Path: from.path, Cause: "it is several zips in one file, and only the last was read"})
	}
	if len(archive.File) > 1 {
		from.alone = nil
	}
	for _, entry := range archive.File {
		inner, wanted := from.entry(entry.Name, entry.Modified)
		if !wanted || entry.Mode().IsDir() {
			continue
		}
		if !entry.Mode().IsRegular() {
			w.passOverLink(inner)
			continue
		}
		const encryptedFlag = 1
		if entry.Flags&encryptedFlag != 0 {
			w.cannotUnzip(from, inner, "it is an encrypted zip; unpack it first")
			continue
		}
		inner.size = int64(min(entry.UncompressedSize64, 1<<62))
		content, err := entry.Open()
		if errors.Is(err, zip.ErrAlgorithm) {
			method := map[uint16]string{9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "zstd", 95: "xz"}[entry.Method]
			w.cannotUnzip(from, inner, "it is a zip made with "+cmp.Or(method, "an unknown method")+"; unpack it first, with 7z")
			continue
		} else if err != nil {
			w.distrustFolder(inner.place[:len(inner.place)-1])
			w.cutOff(inner, err)
			continue
		}
		err = w.unpackEntry(content, inner)
		_ = content.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func isFirstEntry(entry *zip.File) bool {
	const longestHeader = 512
	offset, err := entry.DataOffset()
	return err != nil || offset < int64(len(entry.Name))+longestHeader
}

// cannotUnzip notes an entry that is sound and cannot be read, once for the archive.
func (w *searcher) cannotUnzip(from, entry origin, cause string) {
	problem := from.problem(cause)
	if problem.IsBroken = false; !slices.Contains(w.set.Problems, problem) {
		w.set.Problems = append(w.set.Problems, problem)
	}
	w.distrustFolder(entry.place[:len(entry.place)-1])
	w.add(unreadable, nil, entry.place)
}

func (w *searcher) unpackEntry(content io.Reader, from origin) error {
	if leftoverName.MatchString(from.place[len(from.place)-1]) {
		w.add(leftover, nil, from.place)
		return nil
	} else if w.isDelta(from.place[len(from.place)-1]) {
		return w.spoolDelta(content, from)
	}
	return w.unpack(content, from)
}

func (w *searcher) passOverLink(from origin) {
	if kindByName(from.place) != irrelevant {
		w.cannotRead(from.path, from.place, errors.New("it is a link, and links in archives are not followed"))
	}
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
