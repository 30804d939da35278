package dbfile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/snap"
)

// Contents is everything that a snapshot holds.
type Contents struct {
	Keys        *keyspace.History
	Compacted   int64 // 0 if never
	Index, Term uint64
	Leases      []bolt.Lease // in order of their IDs
	Alarms      []bolt.Alarm
	Auth        *model.Auth
	Credentials *Credentials
	// Release is the line of etcd that is to read it.
	Release release.Line
}

// bbolt holds a transaction's pages in memory until it commits.
const batchBytes = 16 << 20

// Write fills an empty file with the snapshot, reads it back, and returns its SHA-256 trailer.
func (s *Contents) Write(ctx context.Context, file *os.File) ([]byte, error) {
	db, err := bbolt.Open(file.Name(), 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return nil, err
	}
	size := int64(0)
	err = db.Update(s.writeControlBuckets)
	for next := 0; err == nil && next < s.Keys.Len(); {
		err = errors.Join(ctx.Err(), db.Update(func(tx *bbolt.Tx) (err error) {
			next, err = s.writeRecords(tx.Bucket([]byte("key")), next)
			return err
		}))
	}
	measure := func(tx *bbolt.Tx) error { size = tx.Size(); return nil }
	if err := errors.Join(err, db.View(measure), db.Close()); err != nil {
		return nil, err
	}
	sum := sha256.New()
	for offset := int64(0); offset < size && err == nil; offset += batchBytes {
		_, err = io.Copy(sum, io.NewSectionReader(file, offset, min(batchBytes, size-offset)))
		err = errors.Join(err, ctx.Err())
	}
	if err := errors.Join(err, file.Truncate(size)); err != nil {
		return nil, err
	}
	if _, err := file.WriteAt(sum.Sum(nil), size); err != nil {
		return nil, err
	}
	return sum.Sum(nil), s.readBack(ctx, file, size+sha256.Size)
}

// survives reports whether the record at a position outlasts the compaction.
func (s *Contents) survives(position int) bool {
	return s.Keys.At(position).Revision > s.Compacted || s.Keys.IsLive(position, s.Compacted)
}

func revisionKey(main, sub int64) []byte {
	return binary.BigEndian.AppendUint64(append(number(uint64(main)), '_'), uint64(sub))
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func (s *Contents) writeRecords(bucket *bbolt.Bucket, next int) (int, error) {
	bucket.FillPercent = 0.9 // keys only ever ascend
	for written := 0; next < s.Keys.Len() && written < batchBytes; next++ {
		if !s.survives(next) {
			continue
		}
		record := s.Keys.At(next)
		key := revisionKey(record.Revision, int64(record.Sub))
		stored := &mvccpb.KeyValue{Key: s.Keys.Table.Key(record.Key)}
		var err error
		if record.Tombstone {
			key = append(key, 't')
		} else {
			stored.CreateRevision, stored.ModRevision = record.Create, record.Revision
			stored.Version, stored.Lease = record.Version, record.Lease
			stored.Value, err = s.Keys.Table.Value(record)
		}
		if err := errors.Join(err, putMessage(bucket, key, stored)); err != nil {
			return next, err
		}
		written += 200 + len(stored.Key) + len(stored.Value)
	}
	return next, nil
}

func putMessage(bucket *bbolt.Bucket, key []byte, message proto.Message) error {
	value, err := proto.Marshal(message)
	return errors.Join(err, bucket.Put(key, value))
}

// writeControlBuckets leaves the membership empty: restore writes the new one, and etcd 3.4's would
// keep the old members beside it.
func (s *Contents) writeControlBuckets(tx *bbolt.Tx) error {
	buckets := map[string]*bbolt.Bucket{}
	names := []string{
		"alarm", "auth", "authRoles", "authUsers", "cluster", "key", "lease", "members", "members_removed", "meta",
	}
	for _, name := range names {
		var err error
		if buckets[name], err = tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	var errs []error
	put := func(bucket, key string, value []byte) { errs = append(errs, buckets[bucket].Put([]byte(key), value)) }
	put("meta", "consistent_index", number(s.Index))
	if s.Compacted > 0 {
		put("meta", "scheduledCompactRev", revisionKey(s.Compacted, 0))
		put("meta", "finishedCompactRev", revisionKey(s.Compacted, 0))
	}
	if !s.Release.MayHave(release.NoStoredTerm) {
		put("meta", "term", number(s.Term))
	}
	if !s.Release.MayHave(release.NoStorageVersion) {
		put("meta", "storageVersion", fmt.Appendf(nil, "%s.0", s.Release))
	}
	put("auth", "authRevision", number(s.Auth.Revision))
	if s.Auth.Enabled {
		put("auth", "authEnabled", []byte{1})
	}
	for name, roles := range s.Auth.Users {
		errs = append(errs, putMessage(buckets["authUsers"], []byte(name), s.Credentials.user(name, roles)))
	}
	for name, permissions := range s.Auth.Roles {
		role := &authpb.Role{Name: []byte(name)}
		for _, p := range permissions {
			role.KeyPermission = append(role.KeyPermission, &authpb.Permission{
				PermType: authpb.Permission_Type(p.Type), Key: p.Key, RangeEnd: p.RangeEnd,
			})
		}
		errs = append(errs, putMessage(buckets["authRoles"], []byte(name), role))
	}
	for _, lease := range s.Leases {
		errs = append(errs,
			putMessage(buckets["lease"], number(uint64(lease.ID)), &leasepb.Lease{ID: lease.ID, TTL: lease.TTL}))
	}
	for _, alarm := range s.Alarms {
		key, err := proto.Marshal(&etcdserverpb.AlarmMember{
			MemberID: alarm.Member, Alarm: etcdserverpb.AlarmType(alarm.Type),
		})
		errs = append(errs, err, buckets["alarm"].Put(key, nil))
	}
	return errors.Join(errs...)
}

// readBack holds the written file against the state, with the reader that reads evidence.
func (s *Contents) readBack(ctx context.Context, file io.ReaderAt, size int64) error {
	wrong := errors.New("the snapshot does not read back as it was written")
	db, err := bolt.Open(ctx, file, size)
	if err != nil {
		return err
	}
	next := 0
	skipCompacted := func() {
		for next < s.Keys.Len() && !s.survives(next) {
			next++
		}
	}
	scan, scanErr := db.Records(ctx, func(stored *bolt.Record) error {
		found := keyspace.Record{Revision: stored.Revision, Sub: int32(stored.Sub), Tombstone: stored.Tombstone}
		found.Key, _ = s.Keys.Table.Find(stored.Key)
		if !stored.Tombstone {
			found.Create, found.Version, found.Lease = stored.CreateRevision, stored.Version, stored.Lease
			found.Value = keyspace.FingerprintOf(stored.Value)
		}
		skipCompacted()
		if next == s.Keys.Len() || !found.Same(s.Keys.At(next)) {
			return wrong
		}
		next++
		return nil
	})
	state, stateErr := db.State(ctx)
	sound, sumErr := snap.VerifyTrailer(ctx, file, size)
	if err := errors.Join(scanErr, stateErr, sumErr); err != nil {
		return err
	}
	skipCompacted()
	isWhole := next == s.Keys.Len() && sound && len(scan.Damage)+len(state.Damage) == 0
	leases := slices.SortedFunc(slices.Values(state.Leases), func(a, b bolt.Lease) int {
		return cmp.Compare(a.ID, b.ID)
	})
	hasControlState := slices.Equal(leases, s.Leases) && s.Auth.SameRules(model.NewAuth(state.Auth))
	if !isWhole || !hasControlState || state.FinishedCompaction != s.Compacted {
		return wrong
	}
	return nil
}
