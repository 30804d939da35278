package dbfile

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// Rows are the users, roles and leases that some pages hold.
type Rows struct {
	Users       map[string][]string
	Roles       map[string][]bolt.Permission
	TTLs        map[int64]int64
	Credentials *Credentials
}

// SalvageRows reads every leaf of a db. It knows a row by its repeating its own key, and leaves out one of which
// there are different versions, since nothing shows which is the last.
func SalvageRows(ctx context.Context, db *bolt.DB) (*Rows, error) {
	users, roles, leases := versions[*authpb.User]{}, versions[*authpb.Role]{}, versions[*leasepb.Lease]{}
	err := db.SalvageRows(ctx, func(key, value []byte) error {
		isNamed := len(key) > 0 && bytes.Equal(wire.Find(value, 1), key)
		// A user has a bcrypt hash, or else an option that says that it has none.
		isUser := bytes.HasPrefix(wire.Find(value, 2), []byte("$2")) || len(wire.Find(value, 4)) > 0
		switch {
		case isNamed && isUser:
			users.add(key, value, &authpb.User{})
		case isNamed:
			roles.add(key, value, &authpb.Role{})
		case len(key) == 8 && len(value) > 0 && wire.FindInt(value, 1) == binary.BigEndian.Uint64(key):
			leases.add(key, value, &leasepb.Lease{})
		}
		return nil
	})
	rows := &Rows{
		Users: map[string][]string{}, Roles: map[string][]bolt.Permission{}, TTLs: map[int64]int64{},
		Credentials: &Credentials{users: map[string]*authpb.User{}},
	}
	// root is given its role after it is added, so both versions are often there.
	users["root"] = slices.DeleteFunc(users["root"], func(u *authpb.User) bool { return !slices.Contains(u.GetRoles(), "root") })
	users.each(func(name string, user *authpb.User) {
		rows.Users[name], rows.Credentials.users[name] = user.GetRoles(), user
	})
	leases.each(func(_ string, lease *leasepb.Lease) { rows.TTLs[lease.GetID()] = lease.GetTTL() })
	roles.each(func(name string, role *authpb.Role) {
		rows.Roles[name] = nil
		for _, p := range role.GetKeyPermission() {
			rows.Roles[name] = append(rows.Roles[name], bolt.Permission{Type: int(p.GetPermType()), Key: p.GetKey(), RangeEnd: p.GetRangeEnd()})
		}
	})
	return rows, err
}

// versions holds, by key, the different rows that were found.
type versions[T proto.Message] map[string][]T

func (v versions[T]) add(key, value []byte, row T) {
	const most = 8 // two say that it is in doubt
	known := v[string(key)]
	if len(known) < most && proto.Unmarshal(value, row) == nil && !slices.ContainsFunc(known, func(other T) bool { return proto.Equal(other, row) }) {
		v[string(key)] = append(known, row)
	}
}

// each visits the rows that have one version.
func (v versions[T]) each(visit func(key string, row T)) {
	for key, rows := range v {
		if len(rows) == 1 {
			visit(key, rows[0])
		}
	}
}
