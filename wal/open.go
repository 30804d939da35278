package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// Options adjust Open. The zero value is ready for use.
type Options struct {
	// MaxRecordSize bounds the memory that one record may take. 0 means 256 MiB.
	MaxRecordSize int64
	// OnRecord, if set, sees every verified record in file order. An error from it ends Open.
	OnRecord func(Record) error
}

// Record is one frame of a segment.
type Record struct {
	Segment             int
	Offset, Size        int64
	Type                string // crc, metadata, entry, hard-state or snapshot
	CRC                 uint32
	Index, Term, Commit uint64 // where the type has them
}

// Open reads all segments, which may be given in any order.
func Open(ctx context.Context, segments []Segment, options Options) (*Log, error) {
	if len(segments) > math.MaxUint16 {
		return nil, errors.New("more than 65535 WAL segments")
	}
	b := &builder{Log: &Log{Segments: inOrder(segments)}, onRecord: options.OnRecord}
	maxRecord := min(cmp.Or(options.MaxRecordSize, 256<<20), math.MaxUint32)
	for number, segment := range b.Segments {
		b.segment = number
		b.checkSequence()
		scan := &segmentScan{Segment: segment, window: readahead.New(segment.File, segment.Size), maxRecord: maxRecord}
		if err := b.readSegment(ctx, scan); err != nil {
			return nil, err
		}
	}
	b.settleTail()
	b.Stretches = b.entries.flush()
	return b.Log, nil
}

func (b *builder) readSegment(ctx context.Context, scan *segmentScan) error {
	for scan.offset < scan.Size {
		if err := cmp.Or(ctx.Err(), b.readBuffered(scan)); err != nil {
			return err
		}
		parsed, size, bad, err := scan.next()
		if err != nil {
			return err
		}
		if bad == nil {
			if err := b.take(&parsed, scan.offset, size); err != nil {
				return err
			}
			scan.offset, scan.crc, scan.seeded = scan.offset+size, parsed.crc, true
			continue
		}
		if scan.skipZeros(scan.offset) == scan.Size {
			break
		}
		b.noteBadFrame(bad, scan.offset)
		if resumed, err := scan.resume(ctx, bad, size); !resumed {
			b.chained = false
			return err
		}
	}
	if scan.offset == 0 {
		b.addDamage(Corrupt, 0, "the segment holds no record")
	}
	b.crc, b.chained = scan.crc, scan.offset > 0
	return nil
}

// readBuffered takes the sound frames that are already in memory, which are nearly all.
func (b *builder) readBuffered(scan *segmentScan) error {
	var parsed record
	for data := scan.window.Held(scan.offset); scan.seeded; {
		size := parsed.parse(data)
		if size == 0 || size > scan.maxRecord || !parsed.follows(scan.crc) {
			break
		}
		if err := b.take(&parsed, scan.offset, size); err != nil {
			return err
		}
		data, scan.offset, scan.crc = data[size:], scan.offset+size, parsed.crc
	}
	return nil
}

func (b *builder) checkSequence() {
	if b.segment == 0 {
		return
	}
	previous, previousOK := sequenceOf(b.Segments[b.segment-1])
	current, ok := sequenceOf(b.Segments[b.segment])
	if previousOK && ok && current > previous+1 {
		reason := fmt.Sprintf("segment %d is missing", previous+1)
		if current > previous+2 {
			reason = fmt.Sprintf("segments %d to %d are missing", previous+1, current-1)
		}
		b.addDamage(Gap, 0, reason)
		b.chained = false
	}
}

// sequenceOf reads the first number of a name such as 0000000000000002-000000000001e240.wal.
func sequenceOf(segment Segment) (uint64, bool) {
	if len(segment.Name) < 33 || segment.Name[16] != '-' {
		return 0, false
	}
	sequence, err := strconv.ParseUint(segment.Name[:16], 16, 64)
	return sequence, err == nil
}

// inOrder sorts segments by name, or by their first entry if any was renamed.
func inOrder(segments []Segment) []Segment {
	renamed := slices.ContainsFunc(segments, func(s Segment) bool { _, ok := sequenceOf(s); return !ok })
	position := map[string]uint64{}
	for _, segment := range segments {
		position[segment.Name], _ = sequenceOf(segment)
		if renamed {
			position[segment.Name] = firstIndex(segment)
		}
	}
	return slices.SortedFunc(slices.Values(segments), func(a, b Segment) int {
		return cmp.Or(cmp.Compare(position[a.Name], position[b.Name]), cmp.Compare(a.Name, b.Name))
	})
}

func firstIndex(segment Segment) uint64 {
	scan := &segmentScan{Segment: segment, window: readahead.New(segment.File, segment.Size), maxRecord: 64 << 20}
	for offset := int64(0); ; {
		parsed, size, bad, err := scan.read(offset)
		if bad != nil || err != nil {
			return math.MaxUint64
		}
		if entry := new(rawEntry); entry.parse(parsed.data) && parsed.kind == etcdwal.EntryType {
			return entry.index
		}
		offset += size
	}
}
