// Package digest writes and reads a stand-in for a member that holds no values.
//
// Version 2 (docs/formats.md has the details):
//
//	| magic | version u16 BE | flags u16 BE | key ID, 16 bytes | zstd body | SHA-256 of all that |
//	body: | JSON profile | records | log entries | alignment | JSON proof |, with numbers as varints
//
// Version 1 lacks the proof. Every version that was ever released must stay readable, so the profile is
// frozen in v1.go and the proof in v2.go.
package digest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
)

const (
	version        = 2
	anonymizedFlag = 1
	headerSize     = int64(len(evidence.DigestMagic) + 4 + 16)
)

// Header says which digests can be compared: those whose headers are equal.
type Header struct {
	KeyID      [16]byte
	Anonymized bool
}

var errMalformed = errors.New("the digest is malformed")

// ReadHeader checks that a digest is whole and of a known version.
func ReadHeader(ctx context.Context, file io.ReaderAt, size int64) (Header, error) {
	head := make([]byte, headerSize)
	if _, err := file.ReadAt(head, 0); err != nil || size < headerSize+sha256.Size {
		return Header{}, errors.New("the digest is cut off")
	}
	fields := head[len(evidence.DigestMagic):]
	if stated := binary.BigEndian.Uint16(fields); stated > version {
		return Header{}, fmt.Errorf("the digest has format version %d, from a newer release; this one reads up to %d",
			stated, version)
	}
	sum, stored := sha256.New(), make([]byte, sha256.Size)
	content := io.NewSectionReader(file, 0, size)
	if _, err := io.CopyN(sum, content, size-sha256.Size); err != nil {
		return Header{}, err
	}
	if _, err := io.ReadFull(content, stored); err != nil || !bytes.Equal(stored, sum.Sum(nil)) {
		return Header{}, errors.New("the digest fails its checksum: it is cut off or was changed in transit")
	}
	return Header{
		KeyID: [16]byte(fields[4:]), Anonymized: binary.BigEndian.Uint16(fields[2:])&anonymizedFlag != 0,
	}, ctx.Err()
}

func (h Header) encode() []byte {
	flags := uint16(0)
	if h.Anonymized {
		flags = anonymizedFlag
	}
	head := binary.BigEndian.AppendUint16([]byte(evidence.DigestMagic), version)
	return append(binary.BigEndian.AppendUint16(head, flags), h.KeyID[:]...)
}

// statedVersion returns that of a digest which ReadHeader has accepted.
func statedVersion(file io.ReaderAt) uint16 {
	var stated [2]byte
	_, _ = file.ReadAt(stated[:], int64(len(evidence.DigestMagic)))
	return binary.BigEndian.Uint16(stated[:])
}
