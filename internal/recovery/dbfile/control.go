package dbfile

import (
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
)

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
	if s.compaction() > 0 {
		put("meta", "scheduledCompactRev", revisionKey(s.compaction(), 0))
		put("meta", "finishedCompactRev", revisionKey(s.compaction(), 0))
	}
	if !s.Release.MayHave(release.NoStoredTerm) {
		put("meta", "term", number(s.Term))
	}
	if !s.Release.Has(release.NoStoredTerm) {
		// 3.6.0 to 3.6.4 tell a 3.5 db by this row, whatever it holds. Restore does not write one.
		put("meta", "confState", []byte(`{"auto_leave":false}`))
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
