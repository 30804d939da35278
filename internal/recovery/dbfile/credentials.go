package dbfile

import (
	"context"
	"encoding/base64"
	"errors"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// Credentials carries password hashes from the evidence into the snapshot. Only this package
// reads them. The zero value has none.
type Credentials struct {
	users map[string]*authpb.User
}

// CredentialsOf reads the users of a db.
func CredentialsOf(ctx context.Context, db *bolt.DB) (*Credentials, error) {
	c := &Credentials{users: map[string]*authpb.User{}}
	done := errors.New("past the users")
	_, err := db.Raw(ctx, func(bucket string, key, value []byte) error {
		if bucket > "authUsers" {
			return done
		}
		if user := new(authpb.User); bucket == "authUsers" && key != nil && proto.Unmarshal(value, user) == nil {
			c.users[string(key)] = user
		}
		return nil
	})
	if errors.Is(err, done) {
		err = nil
	}
	return c, err
}

// Apply takes the password of an auth change that succeeded.
func (c *Credentials) Apply(entries *raftlog.Contiguous, step *raftlog.Step) error {
	if step.Auth.Action != request.AddUser && step.Auth.Action != request.ChangePassword {
		return nil
	}
	entry, log := entries.Entry(step.Entry.Index)
	payload, err := log.NewReader().Payload(entry)
	var logged etcdserverpb.InternalRaftRequest
	if err := errors.Join(err, proto.Unmarshal(payload, &logged)); err != nil {
		return err
	}
	change := logged.GetAuthUserChangePassword()
	plain, hashed := change.GetPassword(), change.GetHashedPassword()
	user := &authpb.User{Options: c.users[step.Auth.User].GetOptions()}
	if add := logged.GetAuthUserAdd(); add != nil {
		plain, hashed, user.Options = add.GetPassword(), add.GetHashedPassword(), add.GetOptions()
	}
	if c.users == nil {
		c.users = map[string]*authpb.User{}
	}
	c.users[step.Auth.User] = user
	switch {
	case user.GetOptions().GetNoPassword():
	case hashed != "":
		user.Password, err = base64.StdEncoding.DecodeString(hashed)
	default: // up to 3.4 the log holds the password itself, of which bcrypt uses 72 bytes
		user.Password, err = bcrypt.GenerateFromPassword([]byte(plain[:min(len(plain), 72)]), bcrypt.DefaultCost)
	}
	return err
}

// Adopt takes a user's password from others, unless the log has given one.
func (c *Credentials) Adopt(name string, others *Credentials) {
	if c.users[name] == nil {
		c.users[name] = others.users[name]
	}
}

func (c *Credentials) user(name string, roles []string) *authpb.User {
	return &authpb.User{
		Name: []byte(name), Roles: roles, Password: c.users[name].GetPassword(), Options: c.users[name].GetOptions(),
	}
}
