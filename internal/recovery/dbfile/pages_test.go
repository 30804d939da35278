package dbfile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/dbfile"
)

// contentsOf puts each value under a key of its own. read stands for the evidence.
func contentsOf(values [][]byte, read keyspace.Source) *dbfile.Contents {
	table := keyspace.NewKeyTable()
	builder, source := keyspace.NewBuilder(table), table.Values.AddSource(read)
	for i, value := range values {
		record := builder.Add(fmt.Append(nil, "key", i))
		record.Revision, record.Create, record.Version = int64(i+2), int64(i+2), 1
		record.Value, record.Size = keyspace.FingerprintOf(value), uint32(len(value))
		record.Source, record.Offset = source, int64(i)
	}
	return &dbfile.Contents{Keys: builder.Finish(keyspace.Bounds{Compacted: 1}), Auth: model.NewAuth(bolt.Auth{})}
}

func write(ctx context.Context, t *testing.T, contents *dbfile.Contents) (string, error) {
	file, err := os.Create(filepath.Join(t.TempDir(), "db"))
	incidenttest.Must(t, err)
	_, err = contents.Write(ctx, file)
	return file.Name(), errors.Join(err, file.Close())
}

// The counts include those at which a tree gains a level: a branch holds 123 children.
func TestBboltReadsAndEmptiesTreesOfEveryShape(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, shape := range []struct{ count, smallest, largest int }{
		{0, 0, 0}, {1, 0, 0}, {1, 1 << 21, 1 << 21}, {2, 4000, 4000}, {123, 4000, 4000}, {124, 4000, 4000},
		{123*123 + 1, 3600, 3600}, {20_000, 0, 40}, {2000, 1000, 3000}, {300, 0, 40_000},
	} {
		values := make([][]byte, shape.count)
		for i := range values {
			values[i] = bytes.Repeat([]byte{byte(i)}, shape.smallest+random.IntN(shape.largest-shape.smallest+1))
		}
		path, err := write(t.Context(), t, contentsOf(values, func(r *keyspace.Record) ([]byte, error) {
			return values[r.Offset], nil
		}))
		incidenttest.Must(t, err)
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
		incidenttest.Must(t, err)
		isSound := func(tx *bbolt.Tx) (err error) {
			for fault := range tx.Check() {
				err = errors.Join(err, fault)
			}
			return err
		}
		var keys [][]byte
		incidenttest.Must(t, db.View(func(tx *bbolt.Tx) error {
			return errors.Join(isSound(tx), tx.Bucket([]byte("key")).ForEach(func(key, row []byte) error {
				var stored mvccpb.KeyValue
				if proto.Unmarshal(row, &stored) != nil || !bytes.Equal(stored.Value, values[len(keys)]) {
					return fmt.Errorf("%v: row %d is wrong", shape, len(keys))
				}
				keys = append(keys, bytes.Clone(key))
				return nil
			}))
		}))
		if len(keys) != shape.count {
			t.Errorf("%v: bbolt finds %d rows", shape, len(keys))
		}
		// A compaction deletes rows, upon which bbolt merges nodes. The last ones are the least full.
		for len(keys) > 0 {
			rest := len(keys) / 4
			incidenttest.Must(t, db.Update(func(tx *bbolt.Tx) (err error) {
				for _, key := range keys[rest:] {
					err = errors.Join(err, tx.Bucket([]byte("key")).Delete(key))
				}
				return errors.Join(err, tx.Bucket([]byte("members")).Put(keys[0], []byte("restore writes here")))
			}))
			incidenttest.Must(t, db.View(isSound))
			keys = keys[:rest]
		}
		incidenttest.Must(t, db.Close())
	}
}

func TestAFailureEndsTheWriting(t *testing.T) {
	values := make([][]byte, 5000)
	for i := range values {
		values[i] = make([]byte, 3000)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	defer cancel()
	for want, c := range map[string]struct {
		ctx  context.Context
		fail func() ([]byte, error)
	}{
		"the disk is gone": {t.Context(), func() ([]byte, error) { return nil, errors.New("the disk is gone") }},
		"context canceled": {cancelled, func() ([]byte, error) { cancel(); return values[0], nil }},
		"the snapshot does not read back as it was written": {
			t.Context(), func() ([]byte, error) { return []byte("other bytes"), nil },
		},
	} {
		_, err := write(c.ctx, t, contentsOf(values, func(r *keyspace.Record) ([]byte, error) {
			if r.Offset == 2500 {
				return c.fail()
			}
			return values[r.Offset], nil
		}))
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
