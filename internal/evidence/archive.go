package evidence

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/lzw"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// Real evidence nests three or four layers; an archive that contains itself never ends.
const deepestNesting = 10

var archiveSuffix = regexp.MustCompile(`(?i)\.(tar|tgz|tbz2?|txz|tzst|gz|zst|zstd|xz|bz2|zip|zlib|Z)(\.final)?$`)

type decompressor func(io.Reader) (io.ReadCloser, error)

// decompressorFor returns nil for a file that is not compressed.
func decompressorFor(place []string, head []byte) decompressor {
	if isLZW(place) {
		return func(r io.Reader) (io.ReadCloser, error) { return lzw.NewReader(r, lzw.LSB, 8), nil }
	}
	return compressionOf(head)
}

func compressionOf(head []byte) decompressor {
	has := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case has("\x1f\x8b\x08"):
		return func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }
	case has("\x28\xb5\x2f\xfd") || has("\x50\x2a\x4d\x18"):
		return func(r io.Reader) (io.ReadCloser, error) {
			decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(4), zstd.WithDecoderMaxWindow(2<<30))
			if err != nil {
				return nil, err
			}
			return decoder.IOReadCloser(), nil
		}
	case has("\xfd7zXZ\x00"):
		return func(r io.Reader) (io.ReadCloser, error) {
			decoder, err := xz.NewReader(r)
			return io.NopCloser(decoder), err
		}
	case has("BZh") && len(head) > 10 && string(head[4:10]) == "1AY&SY":
		return func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }
	case has("\x78\x9c") || has("\x78\xda"):
		return zlib.NewReader
	}
	return nil
}

// origin says where a stream comes from.
type origin struct {
	path     string
	place    []string
	nesting  int
	modified time.Time
	// alone is the file on disk that holds this stream and nothing else, or nil.
	alone *File
}

// unwrapped is the origin of what a compressed file or an archive holds.
func (o origin) unwrapped() origin {
	o.place, o.nesting = slices.Clone(o.place), o.nesting+1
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
		if !errors.Is(err, io.EOF) {
			w.cutOff(from, err)
		}
		if err == nil || errors.Is(err, io.EOF) {
			w.passOver(from, head)
		}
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
		file, err := w.spool(source, from)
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
		w.cutOff(from, err)
		return nil
	}
	defer func() { _ = plain.Close() }()
	return w.unpack(plain, from.unwrapped())
}

func (w *searcher) unpackTar(source io.Reader, from origin) error {
	archive := tar.NewReader(source)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// The compressor's checksum comes after the archive's end.
			_, err = io.CopyN(io.Discard, source, 16<<20)
			if errors.Is(err, io.EOF) {
				err = nil
			}
		}
		if header == nil {
			w.cutOff(from, err)
			return w.ctx.Err()
		}
		inner, wanted := from.entry(header.Name, header.ModTime)
		switch {
		case !wanted || header.Typeflag == tar.TypeDir:
		case header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeSymlink:
			w.passOverLink(inner)
		case header.Size > w.set.options.Limits.Unpack:
			return w.set.unpackLimit()
		default:
			if err := w.unpackEntry(archive, inner); err != nil {
				return err
			}
		}
	}
}

func (w *searcher) unpackZip(file *File, from origin) error {
	archive, err := zip.NewReader(file, file.Size)
	if archive == nil {
		w.cutOff(from, fmt.Errorf("its table of contents cannot be read (try zip -FF on a copy): %w", err))
		return nil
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
		content, err := entry.Open()
		if err != nil {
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

// cutOff notes that a stream ended early. The layers around it then fail too, and are not noted again.
func (w *searcher) cutOff(from origin, err error) {
	noted := slices.ContainsFunc(w.set.Problems, func(p Problem) bool {
		return p.IsArchive && strings.HasPrefix(p.Path, from.path)
	})
	if err == nil || noted || w.ctx.Err() != nil {
		return
	}
	cause := "the archive is corrupt: " + Cause(err)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		cause = "the archive is cut off"
	}
	problem := from.problem(cause)
	problem.IsArchive, problem.Path = true, from.path
	w.set.Problems = append(w.set.Problems, problem)
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
