package dbfile

import (
	"context"
	"errors"
	"os"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
)

// bbolt holds a transaction's pages in memory until it commits. Small batches also stay in the
// processor's cache between being encoded and being written.
const batchBytes = 1 << 20

// row is a row of the key bucket.
type row struct{ key, value []byte }

// batch is the rows of one transaction. Their values lie in buffer.
type batch struct {
	rows   []row
	buffer []byte
}

// writeRecords reads and encodes records on one goroutine, while another hands them to bbolt.
func (s *Contents) writeRecords(ctx context.Context, db *bbolt.DB, file *os.File) error {
	const batches = 4
	empty, full := make(chan *batch, batches), make(chan *batch, batches)
	for range batches {
		empty <- &batch{}
	}
	encode := func(ctx context.Context) (err error) {
		defer close(full)
		for next := 0; next < s.Keys.Len() && err == nil; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case b := <-empty:
				next, err = s.fill(b, next)
				full <- b
			}
		}
		return err
	}
	store := func(ctx context.Context) error {
		for b := range full {
			if err := errors.Join(ctx.Err(), appendRows(db, b.rows)); err != nil {
				return err
			}
			startWriteback(file)
			empty <- b
		}
		return nil
	}
	if err := parallel.Both(ctx, encode, store); err != nil || s.Bump == 0 {
		return err
	}
	// The empty row is how etcd's own bump marks the revision, and what a later one counts from.
	return appendRows(db, []row{{revisionKey(s.Bump, 0), []byte{}}})
}

// fill encodes the records from a position on, and returns the position at which it stopped.
func (s *Contents) fill(b *batch, next int) (int, error) {
	const rowOverhead = 200
	b.rows, b.buffer = b.rows[:0], b.buffer[:0]
	var stored mvccpb.KeyValue
	for ; next < s.Keys.Len() && len(b.buffer)+rowOverhead*len(b.rows) < batchBytes; next++ {
		if !s.survives(next) {
			continue
		}
		record := s.Keys.At(next)
		key, start := revisionKey(record.Revision, int64(record.Sub)), len(b.buffer)
		stored = mvccpb.KeyValue{Key: s.Keys.Table.Key(record.Key)}
		var err error
		if record.Tombstone {
			key = append(key, 't')
		} else {
			stored.CreateRevision, stored.ModRevision = record.Create, record.Revision
			stored.Version, stored.Lease = record.Version, record.Lease
			if stored.Value, err = s.Keys.Table.Value(record); err != nil {
				return next, err
			}
		}
		if b.buffer, err = (proto.MarshalOptions{}).MarshalAppend(b.buffer, &stored); err != nil {
			return next, err
		}
		b.rows = append(b.rows, row{key, b.buffer[start:]})
	}
	return next, nil
}

func appendRows(db *bbolt.DB, rows []row) error {
	return db.Update(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte("key"))
		bucket.FillPercent = 1 // keys only ever ascend
		for _, r := range rows {
			if err := bucket.Put(r.key, r.value); err != nil {
				return err
			}
		}
		return nil
	})
}
