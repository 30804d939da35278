package snap

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
)

// HasTrailer reports whether a backend of this size is a saved snapshot, by etcd's own test:
//
//	| bbolt file, a multiple of 512 bytes | SHA-256 of it, 32 bytes |
func HasTrailer(size int64) bool { return size%512 == sha256.Size }

// VerifyTrailer reports whether a saved snapshot has the checksum that it ends with.
func VerifyTrailer(ctx context.Context, file io.ReaderAt, size int64) (bool, error) {
	if !HasTrailer(size) {
		return false, nil
	}
	content := io.NewSectionReader(file, 0, size)
	sum, buffer := sha256.New(), make([]byte, 256<<10)
	for left := size - sha256.Size; left > 0; {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		n, err := io.ReadFull(content, buffer[:min(left, int64(len(buffer)))])
		if err != nil {
			return false, err
		}
		sum.Write(buffer[:n])
		left -= int64(n)
	}
	stored := buffer[:sha256.Size]
	if _, err := io.ReadFull(content, stored); err != nil {
		return false, err
	}
	return bytes.Equal(stored, sum.Sum(nil)), nil
}
