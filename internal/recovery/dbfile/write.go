package dbfile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Contents is everything that a snapshot holds.
type Contents struct {
	Keys      *keyspace.History
	Compacted int64 // 0 if never
	// Bump is 0, or a revision above the keys' at which the store stands, with all before it compacted.
	Bump        int64
	Index, Term uint64
	Leases      []bolt.Lease // in order of their IDs
	Alarms      []bolt.Alarm
	Auth        *model.Auth
	Credentials *Credentials
	// Release is the line of etcd that is to read it.
	Release release.Line
	// Order is the byte order of the cluster's hosts, the only one that bbolt reads there; nil for this host's.
	Order binary.AppendByteOrder
}

// Write fills an empty file with the snapshot, reads it back, and returns its SHA-256 trailer.
func (s *Contents) Write(ctx context.Context, file *os.File) ([]byte, error) {
	size, err := s.writeDB(ctx, file)
	if err != nil {
		return nil, err
	}
	var trailer []byte
	// The three passes over the file wait for different things, so they run side by side.
	passes := []func(context.Context) error{
		func(ctx context.Context) (err error) { trailer, err = checksum(ctx, file, size); return err },
		func(ctx context.Context) error { return s.readBack(ctx, file, size) },
		func(context.Context) error { return file.Sync() },
	}
	if err := parallel.For(ctx, len(passes), func(ctx context.Context, i int) error { return passes[i](ctx) }); err != nil {
		return nil, err
	}
	if _, err := file.WriteAt(trailer, size); err != nil {
		return nil, err
	}
	return trailer, readBackTrailer(file, size, trailer)
}

// writeDB lays out pages on one goroutine while another writes them, and returns their size.
func (s *Contents) writeDB(ctx context.Context, file *os.File) (size int64, err error) {
	const chunks = 4
	empty, full := make(chan []byte, chunks), make(chan []byte, chunks)
	for range chunks - 1 {
		empty <- nil
	}
	var head []byte
	layOut := func(ctx context.Context) error {
		defer close(full)
		p := &pager{order: cmp.Or[binary.AppendByteOrder](s.Order, binary.NativeEndian), next: firstTreeID}
		p.flush = func(chunk []byte) ([]byte, error) {
			full <- chunk
			select {
			case chunk = <-empty:
			case <-ctx.Done():
			}
			return chunk[:0], ctx.Err()
		}
		root, err := s.addBuckets(p)
		if err == nil {
			head = p.head(root)
			full <- p.chunk
		}
		return err
	}
	size = firstTreeID * pageSize
	write := func(context.Context) error {
		for chunk := range full {
			if _, err := file.WriteAt(chunk, size); err != nil {
				return err
			}
			startWriteback(file)
			size += int64(len(chunk))
			empty <- chunk
		}
		return nil
	}
	if err := parallel.Both(ctx, layOut, write); err != nil {
		return 0, err
	}
	_, err = file.WriteAt(head, 0)
	return size, err
}

// addBuckets returns the root of the tree that lists them.
func (s *Contents) addBuckets(p *pager) (uint64, error) {
	buckets, err := s.controlBuckets()
	if err != nil {
		return 0, err
	}
	top := &tree{pager: p, holdsBuckets: true}
	for _, name := range slices.Sorted(maps.Keys(buckets)) {
		bucket := &tree{pager: p}
		if name == "key" {
			if err := s.addRecords(bucket); err != nil {
				return 0, err
			}
		}
		for _, key := range slices.Sorted(maps.Keys(buckets[name])) {
			if err := bucket.add([]byte(key), buckets[name][key]); err != nil {
				return 0, err
			}
		}
		root, err := bucket.finish()
		if err != nil {
			return 0, err
		}
		if err := top.add([]byte(name), p.bucket(root)); err != nil {
			return 0, err
		}
	}
	return top.finish()
}

// checksum hashes what the file holds, not what was meant for it.
func checksum(ctx context.Context, file io.ReaderAt, size int64) ([]byte, error) {
	const stretch = 16 << 20
	sum, buffer := sha256.New(), make([]byte, 256<<10)
	for offset := int64(0); offset < size; offset += stretch {
		_, err := io.CopyBuffer(sum, io.NewSectionReader(file, offset, min(stretch, size-offset)), buffer)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return sum.Sum(nil), nil
}

// compaction is the compaction point of the file.
func (s *Contents) compaction() int64 { return max(s.Compacted, s.Bump) }

// survives reports whether the record at a position outlasts the compaction.
func (s *Contents) survives(position int) bool {
	return s.Keys.At(position).Revision > s.compaction() || s.Keys.IsLive(position, min(s.compaction(), s.Keys.Head))
}

// LastRecord is the revision of the file's last row, or 0. It is from there, and not from the
// compaction point, that `snapshot restore --bump-revision` counts.
func (s *Contents) LastRecord() int64 {
	for position := s.Keys.Len() - 1; position >= 0 && s.Bump == 0; position-- {
		if s.survives(position) {
			return s.Keys.At(position).Revision
		}
	}
	return s.Bump
}

func revisionKey(main, sub int64) []byte {
	return binary.BigEndian.AppendUint64(append(number(uint64(main)), '_'), uint64(sub))
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }
