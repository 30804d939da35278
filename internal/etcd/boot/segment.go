package boot

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// Run is the entries First to Last, written one after another.
type Run struct{ First, Last uint64 }

// Snapshot is the WAL's record of a raft snapshot.
type Snapshot struct{ Index, Term uint64 }

// HardState is the part of raft's hard state that a start checks.
type HardState struct{ Term, Commit uint64 }

// Segment is what etcd's decoder takes from one WAL file. For a file that is known to be sound, the caller
// may fill in the exported fields and not call [ReadSegment].
type Segment struct {
	Name                string
	MemberID, ClusterID uint64
	Runs                []Run
	Snapshots           []Snapshot
	State               HardState // the last; zero if there is none
	// Largest is the length of the largest sound record.
	Largest int64
	// IsCut is set if the last record runs past the end of the file.
	IsCut bool

	// seed is the checksum that the file opens with, if isSeeded; end is the one it ends with.
	seed, end uint32
	isSeeded  bool
	hasRecord bool
	// badLength is what the frame that stopped the decoder states, and problem the decoder's error.
	badLength int64
	problem   string
	// isTorn is set if some sector of that frame is all zeros.
	isTorn bool
	// oddType is a record's type, which no checksum covers, if it is unknown or does not fit the content.
	oddType *uint64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ReadSegment decodes a file up to its first zero word or bad record.
func ReadSegment(ctx context.Context, name string, file io.ReaderAt, size int64, isGogo bool) Segment {
	const wordSize = 8
	s, window := Segment{Name: name}, readahead.New(file, size)
	for offset := int64(0); offset < size && ctx.Err() == nil; {
		raw, err := window.Slice(offset, wordSize)
		if err != nil {
			s.problem = unexpectedEOF
			break
		}
		word := binary.LittleEndian.Uint64(raw)
		if word == 0 {
			break
		}
		length := int64(word & (1<<56 - 1))
		padded := length + int64(word>>63*(word>>56&7))
		var body []byte
		if padded <= size-offset-wordSize && padded <= 4*longestRead {
			body, err = window.Slice(offset+wordSize, padded)
		}
		if err != nil || int64(len(body)) < padded {
			// The check against the file's size forgets the word, so the last eight bytes pass it.
			s.problem, s.badLength, s.IsCut = unexpectedEOF, padded, padded > size-offset
			break
		}
		if s.problem = s.take(body[:length], isGogo); s.problem != "" {
			s.badLength, s.isTorn = padded, hasZeroSector(body, offset+wordSize)
			break
		}
		s.Largest, s.hasRecord, offset = max(s.Largest, padded), true, offset+wordSize+padded
	}
	return s
}

func hasZeroSector(body []byte, offset int64) bool {
	const sectorSize = 512
	for len(body) > 0 {
		n := min(int64(len(body)), sectorSize-offset%sectorSize)
		if readahead.AllZero(body[:n]) {
			return true
		}
		body, offset = body[n:], offset+n
	}
	return false
}

// take adds a record, or returns the decoder's error.
func (s *Segment) take(body []byte, isGogo bool) string {
	record, problem := recordSchema.decode(body, isGogo)
	if problem != "" {
		return problem
	}
	kind, crc, data := record.numbers[1], uint32(record.numbers[2]), record.texts[3]
	if int64(kind) == etcdwal.CrcType {
		if !s.hasRecord {
			s.seed, s.isSeeded = crc, true
		} else if s.end != 0 && s.end != crc {
			return brokenChain
		}
		s.end = crc
		return ""
	}
	if s.end = crc32.Update(s.end, castagnoli, data); s.end != crc {
		return "walpb: crc mismatch"
	}
	if !s.takeContent(int64(kind), data, isGogo) && s.oddType == nil {
		s.oddType = &kind
	}
	return ""
}

func (s *Segment) takeContent(kind int64, data []byte, isGogo bool) bool {
	var m message
	problem := "unknown"
	switch kind {
	case etcdwal.EntryType:
		m, problem = entrySchema.decode(data, isGogo)
		if index, n := m.numbers[3], len(s.Runs); n > 0 && s.Runs[n-1].Last+1 == index {
			s.Runs[n-1].Last = index
		} else {
			s.Runs = append(s.Runs, Run{index, index})
		}
		return problem == "" && m.numbers[1] <= 2 && m.numbers[2] < 1<<32
	case etcdwal.StateType:
		m, problem = stateSchema.decode(data, isGogo)
		s.State = HardState{Term: m.numbers[1], Commit: m.numbers[3]}
		return problem == "" && s.State.Term > 0
	case etcdwal.SnapshotType:
		m, problem = snapshotSchema.decode(data, isGogo)
		s.Snapshots = append(s.Snapshots, Snapshot{Index: m.numbers[1], Term: m.numbers[2]})
	case etcdwal.MetadataType:
		if m, problem = metadataSchema.decode(data, isGogo); s.MemberID != 0 {
			return false
		}
		s.MemberID, s.ClusterID = m.numbers[1], m.numbers[2]
	}
	return problem == ""
}
