package readahead_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

var errBadSector = errors.New("bad sector")

// disk counts its reads, and fails those that touch the byte at bad.
type disk struct {
	content    []byte
	bad        int64
	reads, sum int
}

func newDisk(size int) *disk {
	d := &disk{content: make([]byte, size), bad: -1}
	_, _ = rand.NewChaCha8([32]byte{}).Read(d.content)
	return d
}

func (d *disk) ReadAt(buffer []byte, offset int64) (int, error) {
	d.reads, d.sum = d.reads+1, d.sum+len(buffer)
	if offset <= d.bad && d.bad < offset+int64(len(buffer)) {
		return 0, errBadSector
	}
	return bytes.NewReader(d.content).ReadAt(buffer, offset)
}

func TestSliceFailsOnlyWhereTheFileDoes(t *testing.T) {
	const size, longest = 1 << 20, 20_000
	file, random := newDisk(size), rand.New(rand.NewPCG(1, 1))
	file.bad = size / 2
	reader, offset := readahead.New(file, size), int64(0)
	for range 5000 {
		offset = (offset + size + random.Int64N(3*longest) - longest) % size
		length := 1 + random.Int64N(min(longest, size-offset))
		got, err := reader.Slice(offset, length)
		if offset <= file.bad && file.bad < offset+length {
			if !errors.Is(err, errBadSector) {
				t.Fatalf("%d bytes at %d: got %v across the bad sector", length, offset, err)
			}
		} else if !bytes.Equal(got, file.content[offset:offset+length]) || !bytes.HasPrefix(reader.Held(offset), got) {
			t.Fatalf("%d bytes at %d are wrong: %v", length, offset, err)
		}
	}
}

func TestRangesOutsideTheFile(t *testing.T) {
	reader := readahead.New(newDisk(100), 200) // the file has shrunk
	for _, c := range [][2]int64{{-1, 1}, {0, -1}, {150, 51}, {1, math.MaxInt64}, {90, 20}} {
		if _, err := reader.Slice(c[0], c[1]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d bytes at %d: got %v", c[1], c[0], err)
		}
	}
}

func TestReadsFollowTheAccessPattern(t *testing.T) {
	const page, pages = 4096, 1024
	for name, c := range map[string]struct {
		order               func(int64) int64
		mostReads, mostRead int
	}{
		"forwards":  {func(i int64) int64 { return i }, 30, page * pages},
		"backwards": {func(i int64) int64 { return pages - 1 - i }, 30, page * pages * 11 / 10},
		"jumping":   {func(i int64) int64 { return i * 397 % pages }, pages, page * pages * 21 / 10},
	} {
		file := newDisk(page * pages)
		reader := readahead.New(file, page*pages)
		for i := range int64(pages) {
			if _, err := reader.Slice(c.order(i)*page, page); err != nil {
				t.Fatal(err)
			}
		}
		if file.reads > c.mostReads || file.sum > c.mostRead {
			t.Errorf("%s: %d reads of %d bytes in all", name, file.reads, file.sum)
		}
	}
}

func TestZeroPrefix(t *testing.T) {
	for _, zeros := range []int{0, 1, 511, 512, 513, 1024} {
		data := append(make([]byte, zeros), 1, 0)
		if readahead.ZeroPrefix(data) != zeros || readahead.AllZero(data) || !readahead.AllZero(data[:zeros]) {
			t.Errorf("%d zeros count as %d", zeros, readahead.ZeroPrefix(data))
		}
	}
}
