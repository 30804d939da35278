package dbfile

import (
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
)

// rows are the rows of a bucket.
type rows map[string][]byte

// controlBuckets returns every bucket, with the key bucket empty. So is the membership: restore writes the
// new one, and etcd 3.4's would keep the old members beside it.
func (s *Contents) controlBuckets() (map[string]rows, error) {
	buckets := map[string]rows{
		"alarm": {}, "auth": {}, "authRoles": {}, "authUsers": {}, "cluster": {},
		"key": {}, "lease": {}, "members": {}, "members_removed": {}, "meta": {},
	}
	var errs []error
	put := func(bucket, key string, value []byte) {
		if key == "" {
			errs = append(errs, fmt.Errorf("a row of %s has no name", bucket))
		}
		buckets[bucket][key] = value
	}
	encode := func(message proto.Message) []byte {
		encoded, err := proto.Marshal(message)
		errs = append(errs, err)
		return encoded
	}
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
		put("authUsers", name, encode(s.Credentials.user(name, roles)))
	}
	for name, permissions := range s.Auth.Roles {
		role := &authpb.Role{Name: []byte(name)}
		for _, p := range permissions {
			role.KeyPermission = append(role.KeyPermission, &authpb.Permission{
				PermType: authpb.Permission_Type(p.Type), Key: p.Key, RangeEnd: p.RangeEnd,
			})
		}
		put("authRoles", name, encode(role))
	}
	for _, lease := range s.Leases {
		put("lease", string(number(uint64(lease.ID))), encode(&leasepb.Lease{ID: lease.ID, TTL: lease.TTL}))
	}
	for _, alarm := range s.Alarms {
		raised := &etcdserverpb.AlarmMember{MemberID: alarm.Member, Alarm: etcdserverpb.AlarmType(alarm.Type)}
		put("alarm", string(encode(raised)), nil)
	}
	return buckets, errors.Join(errs...)
}
