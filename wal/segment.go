package wal

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// ErrRecordTooLarge means that a well-formed record exceeds Options.MaxRecordSize.
var ErrRecordTooLarge = errors.New("a WAL record is larger than the limit")

// segmentScan reads the frames of one file and finds its way back after bad ones.
type segmentScan struct {
	Segment
	window    *readahead.Reader
	maxRecord int64
	offset    int64
	crc       uint32 // the running CRC before offset
	seeded    bool   // whether crc is known
}

// badFrame says why the bytes at an offset are not the next record.
type badFrame struct {
	reason string
	torn   bool     // etcd would take it for an unfinished write, or for the end
	seeds  []uint32 // what the running CRC may be after it
}

// read parses the frame at offset without checking its CRC.
func (s *segmentScan) read(offset int64) (record, int64, *badFrame, error) {
	head, err := s.window.Slice(offset, min(wordSize+recordHeadSize, s.Size-offset))
	if err != nil || len(head) < wordSize {
		return record{}, 0, readFailure(err), nil
	}
	recordSize, frameSize, ok := parseWord(head)
	switch {
	case readahead.AllZero(head[:wordSize]):
		return record{}, 0, &badFrame{reason: "a stretch of zeros interrupts the records", torn: true}, nil
	case frameSize > s.Size-offset:
		cut := ok && (len(head) < wordSize+recordHeadSize || headFits(head[wordSize:], recordSize))
		return record{}, 0, &badFrame{reason: "a record runs past the end of the file", torn: cut}, nil
	case !ok || !headFits(head[wordSize:], recordSize):
		torn := ok && s.isTorn(offset, frameSize)
		return record{}, 0, &badFrame{reason: "a record cannot be decoded", torn: torn}, nil
	case frameSize > s.maxRecord:
		err := fmt.Errorf("%w: %d bytes at offset %d of %s", ErrRecordTooLarge, recordSize, offset, s.Name)
		return record{}, 0, nil, err
	}
	frame, err := s.window.Slice(offset, frameSize)
	if err != nil {
		return record{}, 0, readFailure(err), nil
	}
	var parsed record
	if parsed.parse(frame) == 0 {
		return record{}, 0, &badFrame{reason: "a record cannot be decoded"}, nil
	}
	return parsed, frameSize, nil, nil
}

func readFailure(err error) *badFrame {
	if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		return &badFrame{reason: "a record runs past the end of the file", torn: true}
	}
	return &badFrame{reason: "the file cannot be read (I/O error)"}
}

// isTorn applies hasZeroSector to a frame, a piece at a time since its length may be damaged.
func (s *segmentScan) isTorn(offset, frameSize int64) bool {
	const step = 2048 * sectorSize
	for at, end := offset+wordSize, offset+frameSize; at < end; {
		n := min(end-at, step-at%sectorSize)
		if body, err := s.window.Slice(at, n); err == nil && hasZeroSector(body, at) {
			return true
		}
		at += n
	}
	return false
}

// next returns the verified record at the current offset, without moving past it.
func (s *segmentScan) next() (record, int64, *badFrame, error) {
	parsed, size, bad, err := s.read(s.offset)
	if bad != nil || err != nil {
		return parsed, size, bad, err
	}
	startsChain := s.offset == 0 && parsed.kind == etcdwal.CrcType && len(parsed.data) == 0
	if startsChain || s.seeded && parsed.follows(s.crc) {
		return parsed, size, nil, nil
	}
	// Either the data or the stored CRC changed, so the chain goes on from one of the two.
	seeds := []uint32{parsed.crc, crc32.Update(s.crc, castagnoli, parsed.data)}
	bad = &badFrame{reason: "a record fails its checksum", torn: s.isTorn(s.offset, size), seeds: seeds}
	return record{}, size, bad, nil
}

// resume moves to the first record after the current offset whose checksum follows from the
// frame before it. It returns false if there is none.
func (s *segmentScan) resume(ctx context.Context, bad *badFrame, badSize int64) (bool, error) {
	for _, seed := range bad.seeds {
		if s.resumeAt(s.offset+badSize, seed) {
			return true, nil
		}
	}
	for at, tried := s.offset+wordSize, 0; ; at, tried = at+wordSize, tried+1 {
		if at = s.skipZeros(at); at >= s.Size {
			return false, nil
		}
		if tried%1024 == 0 && ctx.Err() != nil {
			return false, ctx.Err()
		}
		if head, err := s.window.Slice(at, wordSize+2); err != nil {
			at += sectorSize - at%sectorSize - wordSize
		} else if size, _, ok := parseWord(head); ok && size < s.Size-at && head[wordSize] == typeTag {
			if seed, size, bad, err := s.read(at); bad == nil && err == nil && s.resumeAt(at+size, seed.crc) {
				return true, nil
			}
		}
	}
}

func (s *segmentScan) resumeAt(offset int64, seed uint32) bool {
	parsed, _, bad, err := s.read(offset)
	// A record without data has the CRC of the one before it, which verifies nothing.
	verifiable := bad == nil && err == nil && len(parsed.data) > 0
	if !verifiable || !parsed.follows(seed) {
		return false
	}
	s.offset, s.crc, s.seeded = offset, seed, true
	return true
}

// skipZeros returns the first word at or after offset that is not zero, or the file's size.
func (s *segmentScan) skipZeros(offset int64) int64 {
	sparse, _ := s.File.(interface{ NextData(int64) int64 })
	for step := int64(wordSize); offset < s.Size; step = min(step*16, 256<<10) {
		chunk, err := s.window.Slice(offset, min(step, s.Size-offset))
		if err != nil {
			return offset
		}
		if zeros := readahead.ZeroPrefix(chunk); zeros < len(chunk) {
			return offset + int64(zeros&^7)
		}
		offset += int64(len(chunk))
		if sparse != nil && step > sectorSize {
			offset = max(offset, sparse.NextData(offset)&^7)
		}
	}
	return s.Size
}
