package wire

import (
	"encoding/binary"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

// FillsFile reports whether a file is a message of a few fields, the last of which ends with the file. It reads only
// their tags and lengths.
func FillsFile(file io.ReaderAt, size int64) (bool, error) {
	const mostFields = 64
	var buffer [2 * binary.MaxVarintLen64]byte
	at := int64(0)
	for fields := 0; at < size && fields < mostFields; fields++ {
		head := buffer[:min(size-at, int64(len(buffer)))]
		if n, err := file.ReadAt(head, at); n < len(head) {
			return false, err
		}
		length, fits := fieldLength(head, uint64(size-at))
		if !fits {
			return false, nil
		}
		at += int64(length)
	}
	return at == size, nil
}

// fieldLength measures the field that begins with head, unless it is malformed or longer than room.
func fieldLength(head []byte, room uint64) (length uint64, fits bool) {
	_, kind, afterTag := protowire.ConsumeTag(head)
	if afterTag < 0 || kind != protowire.BytesType {
		_, _, end := protowire.ConsumeField(head)
		return uint64(end), end > 0
	}
	content, start := varint(head, afterTag)
	return uint64(start) + content, start <= len(head) && content <= room-uint64(start)
}
