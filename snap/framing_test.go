package snap_test

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/etcd-forensics/etcd-forensics/snap"
)

// padded is a file of its head and then zeros, which counts the bytes that are read.
type padded struct {
	head []byte
	read int
}

func (p *padded) ReadAt(into []byte, offset int64) (int, error) {
	clear(into)
	copy(into, p.head[min(offset, int64(len(p.head))):])
	p.read += len(into)
	return len(into), nil
}

func TestAFileThatIsNotFramedIsNotRead(t *testing.T) {
	const size = 1000 << 20
	claiming := func(length uint64) []byte { return protowire.AppendVarint([]byte("\x08\x01\x12"), length) }
	for name, head := range map[string][]byte{
		"zeros": nil, "cut short": claiming(size), "with a tail": claiming(100), "overflowing": claiming(1<<64 - 1),
	} {
		file := &padded{head: head}
		if _, err := snap.Read(file, size); !errors.Is(err, snap.ErrCorrupt) || file.read > 100 {
			t.Errorf("%s: read %d bytes: %v", name, file.read, err)
		}
	}
}
