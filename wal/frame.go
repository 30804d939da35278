package wal

import (
	"encoding/binary"
	"hash/crc32"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// A segment is a run of frames, ended by a zero word or by the end of the file:
//
//	frame   | word u64 LE | record | zero padding to 8 bytes |
//	word    bits 0-55 record length; if bit 63 is set, bits 56-58 padding length
//	record  protobuf {1 type, 2 CRC-32C of all data so far, 3 data}
//	entry   protobuf {1 type, 2 term, 3 index, 4 payload}, the data of an entry record
//	state   protobuf {1 term, 2 vote, 3 commit}, the data of a hard state record
//
// etcd 2.x wrote no padding, and later releases still read such frames.
//
// etcd's decoder allocates and copies each record twice and cannot resume after a bad one, so
// frames are read here. It remains the authority on what etcd accepts: see EtcdError.
const (
	wordSize   = 8
	sectorSize = 512
	// Type, CRC and data length never take more than this.
	recordHeadSize = 24

	// The protobuf tags of a record's three fields.
	typeTag, crcTag, dataTag = 0x08, 0x10, 0x1a
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type record struct {
	kind int64
	crc  uint32
	data []byte
}

// parseWord returns the length of the record and of the whole frame.
func parseWord(frame []byte) (recordSize, frameSize int64, ok bool) {
	word := binary.LittleEndian.Uint64(frame)
	recordSize = int64(word & (1<<56 - 1))
	if word>>56 == 0 {
		return recordSize, wordSize + recordSize, recordSize > 0
	}
	padding := -recordSize & 7
	return recordSize, wordSize + recordSize + padding, padding != 0 && word>>56 == 0x80|uint64(padding)
}

// headFits reports whether the first bytes of a record agree with the length in its word. It
// lets a damaged length be rejected before that many bytes are read.
func headFits(head []byte, recordSize int64) bool {
	if len(head) < 2 || head[0] != typeTag || !isRecordType(int64(head[1])) {
		return false
	}
	used := 2
	for _, tag := range []byte{crcTag, dataTag} {
		if int64(used) == recordSize || used >= len(head) || head[used] != tag {
			continue
		}
		value, n := binary.Uvarint(head[used+1:])
		if n <= 0 {
			return false
		}
		used += 1 + n
		if tag == dataTag {
			return value == uint64(recordSize-int64(used))
		}
	}
	return int64(used) == recordSize
}

// parse decodes the frame that data starts with. It returns its size, or 0 unless it is whole and
// well formed.
func (r *record) parse(data []byte) int64 {
	if len(data) < wordSize {
		return 0
	}
	recordSize, size, ok := parseWord(data)
	if !ok || size > int64(len(data)) {
		return 0
	}
	body := data[wordSize : wordSize+recordSize]
	kind, at := wire.Number(body, 0, 1)
	crc, at := wire.Number(body, at, 2)
	length, at := wire.Length(body, at, 3)
	r.kind, r.crc, r.data = int64(kind), uint32(crc), body[at:]
	if length != uint64(len(r.data)) || !isRecordType(r.kind) {
		return 0
	}
	return size
}

func isRecordType(kind int64) bool {
	return kind >= etcdwal.MetadataType && kind <= etcdwal.SnapshotType
}

func (r *record) follows(crc uint32) bool { return crc32.Update(crc, castagnoli, r.data) == r.crc }

// hasZeroSector is etcd's test for a torn write: some piece of the record, split at sector
// boundaries, never reached the disk.
func hasZeroSector(body []byte, offset int64) bool {
	for len(body) > 0 {
		n := min(int64(len(body)), sectorSize-offset%sectorSize)
		if readahead.AllZero(body[:n]) {
			return true
		}
		body, offset = body[n:], offset+n
	}
	return false
}

type rawEntry struct {
	kind        uint64
	term, index uint64
	payload     []byte
}

func (e *rawEntry) parse(data []byte) bool {
	at := 0
	e.kind, at = wire.Number(data, at, 1)
	e.term, at = wire.Number(data, at, 2)
	e.index, at = wire.Number(data, at, 3)
	length, at := wire.Length(data, at, 4)
	e.payload = data[at:]
	return length == uint64(len(e.payload)) && e.index > 0 && e.index < 1<<62
}

func parseHardState(data []byte) (HardState, bool) {
	term, at := wire.Number(data, 0, 1)
	vote, at := wire.Number(data, at, 2)
	commit, at := wire.Number(data, at, 3)
	return HardState{Term: term, Vote: vote, Commit: commit}, at == len(data) && term > 0
}

// IsSegment reports whether head, the first 64 or more bytes of a file, opens a WAL segment.
func IsSegment(head []byte) bool {
	for _, want := range []int64{etcdwal.CrcType, etcdwal.MetadataType} {
		if len(head) < wordSize+2 {
			return false
		}
		recordSize, frameSize, ok := parseWord(head)
		if !ok || !headFits(head[wordSize:], recordSize) || int64(head[wordSize+1]) != want {
			return false
		}
		head = head[min(frameSize, int64(len(head))):]
	}
	return true
}
