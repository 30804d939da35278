package dbfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/snap"
)

var errReadBack = errors.New("the snapshot does not read back as it was written")

// readBack holds the written file against the state, with the reader that reads evidence.
func (s *Contents) readBack(ctx context.Context, file io.ReaderAt, size int64) error {
	db, err := bolt.Open(ctx, file, size)
	if err != nil {
		return err
	}
	next, bump := 0, int64(0)
	skipCompacted := func() {
		for next < s.Keys.Len() && !s.survives(next) {
			next++
		}
	}
	scan, scanErr := db.Records(ctx, func(stored *bolt.Record) error {
		if len(stored.Key) == 0 {
			bump = stored.Revision
			return nil
		}
		if skipCompacted(); next == s.Keys.Len() || !s.isStoredAs(s.Keys.At(next), stored) {
			return errReadBack
		}
		next++
		return nil
	})
	state, stateErr := db.State(ctx)
	if err := errors.Join(scanErr, stateErr); err != nil {
		return err
	}
	skipCompacted()
	isWhole := next == s.Keys.Len() && bump == s.Bump && len(scan.Damage)+len(state.Damage) == 0
	leases := slices.SortedFunc(slices.Values(state.Leases), func(a, b bolt.Lease) int {
		return cmp.Compare(a.ID, b.ID)
	})
	hasControlState := slices.Equal(leases, s.Leases) && s.Auth.SameRules(model.NewAuth(state.Auth))
	if !isWhole || !hasControlState || state.FinishedCompaction != s.compaction() {
		return errReadBack
	}
	return nil
}

func (s *Contents) isStoredAs(record *keyspace.Record, stored *bolt.Record) bool {
	found := keyspace.Record{
		Key: record.Key, Revision: stored.Revision, Sub: int32(stored.Sub), Tombstone: stored.Tombstone,
	}
	if !stored.Tombstone {
		found.Create, found.Version, found.Lease = stored.CreateRevision, stored.Version, stored.Lease
		found.Value = keyspace.FingerprintOf(stored.Value)
	}
	return found.Same(record) && bytes.Equal(stored.Key, s.Keys.Table.Key(record.Key))
}

// readBackTrailer checks that the file ends with the trailer, at a size at which etcd looks for one.
func readBackTrailer(file io.ReaderAt, size int64, trailer []byte) error {
	end, err := io.ReadAll(io.NewSectionReader(file, size, int64(len(trailer))+1))
	if err == nil && (!bytes.Equal(end, trailer) || !snap.HasTrailer(size+int64(len(end)))) {
		return errReadBack
	}
	return err
}
