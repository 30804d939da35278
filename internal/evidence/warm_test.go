package evidence

import (
	"io"
	"testing"
	"testing/synctest"
	"time"
)

// disk counts the bytes that are read in large pieces.
type disk struct {
	size, inOrder int64
	seek          time.Duration
}

func (d *disk) ReadAt(buffer []byte, offset int64) (int, error) {
	switch {
	case offset >= d.size:
		return 0, io.EOF
	case len(buffer) > smallRead:
		d.inOrder += int64(len(buffer))
	default:
		time.Sleep(d.seek)
	}
	return len(buffer), nil
}

func TestOnlyManySlowReadsWarmAFile(t *testing.T) {
	const size = 64 << 20
	for _, c := range []struct {
		seek    time.Duration
		reads   int
		inOrder int64
	}{{time.Millisecond, 1000, size}, {time.Millisecond, 50, 0}, {time.Microsecond, 1000, 0}} {
		synctest.Test(t, func(t *testing.T) {
			var w warmer
			file := &disk{size: size, seek: c.seek}
			for range c.reads {
				_, _ = w.readAt(file, size, make([]byte, 4096), 0)
			}
			if synctest.Wait(); file.inOrder != c.inOrder {
				t.Errorf("%d reads of %v each: %d bytes were read in order, want %d", c.reads, c.seek, file.inOrder, c.inOrder)
			}
		})
	}
}
