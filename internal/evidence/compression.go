package evidence

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/lzw"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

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
		return newPaddedGzip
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

// paddedGzip reads as the gzip program does, which accepts zeros after a stream. bsdtar pads what it pipes so.
type paddedGzip struct {
	*gzip.Reader
	source *bufio.Reader
}

func newPaddedGzip(r io.Reader) (io.ReadCloser, error) {
	source := bufio.NewReader(r)
	reader, err := gzip.NewReader(source)
	if err != nil {
		return nil, err
	}
	reader.Multistream(false)
	return paddedGzip{reader, source}, nil
}

func (g paddedGzip) Read(buffer []byte) (int, error) {
	n, err := g.Reader.Read(buffer)
	if errors.Is(err, io.EOF) {
		if _, err = skipPadding(g.source); err == nil {
			err = g.Reset(g.source)
			g.Multistream(false)
		}
	}
	return n, err
}

// skipPadding passes over zeros, and returns io.EOF if nothing else is left. More than any program pads with are
// the unwritten part of a download, and so a cut.
func skipPadding(source *bufio.Reader) (skipped int, err error) {
	const mostPadding = 64 << 10
	for skipped <= mostPadding {
		if _, err := source.Peek(1); err != nil {
			return skipped, err
		}
		ahead, _ := source.Peek(source.Buffered())
		zeros, _ := source.Discard(readahead.ZeroPrefix(ahead))
		if skipped += zeros; zeros < len(ahead) {
			return skipped, nil
		}
	}
	return skipped, io.ErrUnexpectedEOF
}
