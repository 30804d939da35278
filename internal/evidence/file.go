package evidence

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// File is a piece of evidence. It can only be read.
type File struct {
	Name string // without its directory
	Path string // as the user would write it; inside an archive, the archive's path and the entry's
	Size int64
	// Modified is the file's time, which copying may have changed. It is zero if there is none.
	Modified time.Time

	// handle is nil for a delta on disk, of which there can be more than a process may hold open, and for a db that
	// waits for Set.Unpack.
	handle    *os.File
	start     int64    // in handle, which many small files can share
	packedIn  string   // the path of the compressed file that holds it, if it waits
	place     []string // of the outermost file that holds nothing else
	removeAt  string   // a scratch file that the system would not unlink while open
	bytesRead atomic.Int64

	isFromBrokenArchive, isSpoilt bool // see markSpoilt
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(buffer []byte, offset int64) (int, error) {
	handle := f.handle
	if handle == nil {
		var err error
		if handle, err = openReadOnly(f.Path); err != nil {
			return 0, err
		}
		defer func() { _ = handle.Close() }()
	}
	n, err := handle.ReadAt(buffer, f.start+offset)
	f.bytesRead.Add(int64(n))
	return n, err
}

// BytesRead is how much has been read so far, for progress.
func (f *File) BytesRead() int64 { return f.bytesRead.Load() }

// SHA256 returns what sha256sum prints for the file.
func (f *File) SHA256(ctx context.Context) (string, error) {
	sum := sha256.New()
	_, err := io.CopyBuffer(sum, contextReader{ctx, io.NewSectionReader(f, 0, f.Size)}, make([]byte, 256<<10))
	return hex.EncodeToString(sum.Sum(nil)), err
}

func (f *File) close() {
	// Nothing that matters was written, so there is no failure to act on.
	_ = f.handle.Close()
	if f.removeAt != "" {
		_ = os.Remove(f.removeAt)
	}
}

type contextReader struct {
	ctx    context.Context
	reader io.Reader
}

func (r contextReader) Read(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.reader.Read(buffer)
}
