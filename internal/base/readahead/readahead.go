package readahead

import (
	"errors"
	"io"
)

const (
	smallestRead = 8 << 10
	// Larger reads fall out of the CPU cache before they are parsed.
	largestRead = 256 << 10
)

// Reader is not safe for concurrent use.
type Reader struct {
	file  io.ReaderAt
	size  int64
	start int64 // of held in the file
	held  []byte
	span  int64 // the size of the next read
}

// New returns a Reader over the first size bytes of file.
func New(file io.ReaderAt, size int64) *Reader {
	return &Reader{file: file, size: size, span: smallestRead}
}

// Slice returns length bytes at offset. They last until the next call.
// A range outside the file gives io.ErrUnexpectedEOF before anything is allocated.
func (r *Reader) Slice(offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || length > r.size-offset {
		return nil, io.ErrUnexpectedEOF
	}
	if offset < r.start || offset+length > r.start+int64(len(r.held)) {
		if err := r.move(offset, length); err != nil {
			return nil, err
		}
	}
	from := offset - r.start
	return r.held[from : from+length : from+length], nil
}

// Held returns the bytes from offset on that can be had without reading. They last until the next Slice.
func (r *Reader) Held(offset int64) []byte {
	if offset < r.start || offset > r.start+int64(len(r.held)) {
		return nil
	}
	return r.held[offset-r.start:]
}

// move refills the buffer. A step just past either end of it doubles the span, and a jump resets it.
func (r *Reader) move(offset, length int64) error {
	end := r.start + int64(len(r.held))
	from := offset
	switch {
	case offset >= r.start && offset <= end+r.span/2:
		r.span = min(2*r.span, largestRead)
	case offset < r.start && offset+length >= r.start-r.span/2:
		r.span = min(2*r.span, largestRead)
		from = max(0, min(offset, offset+length-r.span))
	default:
		r.span = smallestRead
	}
	if r.fill(from, min(r.size, max(from+r.span, offset+length))) == nil {
		return nil
	}
	// A bad sector in the read-ahead must not cost the bytes that were asked for.
	return r.fill(offset, offset+length)
}

func (r *Reader) fill(from, to int64) error {
	if int64(cap(r.held)) < to-from {
		r.held = make([]byte, to-from)
	}
	r.start, r.held = from, r.held[:to-from]
	n, err := r.file.ReadAt(r.held, from)
	if n == len(r.held) {
		return nil
	}
	r.held = r.held[:0]
	if err == nil || errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// ZeroPrefix returns the number of leading zero bytes in data.
func ZeroPrefix(data []byte) int {
	var zeros [512]byte
	n := 0
	for len(data)-n >= len(zeros) && [len(zeros)]byte(data[n:]) == zeros {
		n += len(zeros)
	}
	for n < len(data) && data[n] == 0 {
		n++
	}
	return n
}

// AllZero reports whether data holds nothing but zero bytes.
func AllZero(data []byte) bool { return ZeroPrefix(data) == len(data) }
