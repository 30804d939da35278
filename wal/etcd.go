package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
)

// EtcdError runs etcd's own decoder over the segments and returns the error at which a starting
// etcd would stop, or nil. A torn tail is nil, because etcd repairs it.
func (l *Log) EtcdError(ctx context.Context) error {
	readers := make([]fileutil.FileReader, len(l.Segments))
	for i, segment := range l.Segments {
		readers[i] = segmentFile{io.NewSectionReader(segment.File, 0, segment.Size), segment.Name}
	}
	decoder := etcdwal.NewDecoder(readers...)
	for ctx.Err() == nil {
		var stored walpb.Record
		err := decoder.Decode(&stored)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) && !l.damagedBeforeLastSegment() {
			return nil
		}
		if err != nil {
			return err
		}
		switch kind := stored.GetType(); {
		case kind == etcdwal.CrcType:
			if crc := decoder.LastCRC(); crc != 0 && stored.GetCrc() != crc {
				return walpb.ErrCRCMismatch
			}
			decoder.UpdateCRC(stored.GetCrc())
		case !isRecordType(kind):
			return fmt.Errorf("unexpected block type %d", kind)
		}
	}
	return ctx.Err()
}

// damagedBeforeLastSegment reports damage that etcd cannot repair, since it repairs only the last segment.
func (l *Log) damagedBeforeLastSegment() bool {
	return len(l.Damage) > 0 && l.Damage[0].Segment < len(l.Segments)-1
}

// segmentFile gives etcd's decoder the name and size that it asks of a file.
type segmentFile struct {
	*io.SectionReader
	name string
}

func (f segmentFile) FileInfo() (fs.FileInfo, error) { return f, nil }
func (f segmentFile) Name() string                   { return f.name }
func (segmentFile) Mode() fs.FileMode                { return 0o400 }
func (segmentFile) ModTime() time.Time               { return time.Time{} }
func (segmentFile) IsDir() bool                      { return false }
func (segmentFile) Sys() any                         { return nil }
