package request

import (
	"bytes"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// AuthAction is a change to access control.
type AuthAction int

// The actions, numbered as the fields of etcd's InternalRaftRequest.
const (
	EnableAuth       AuthAction = 1000
	DisableAuth      AuthAction = 1011
	AddUser          AuthAction = 1100
	DeleteUser       AuthAction = 1101
	ChangePassword   AuthAction = 1103
	GrantRole        AuthAction = 1104
	RevokeRole       AuthAction = 1105
	AddRole          AuthAction = 1200
	DeleteRole       AuthAction = 1201
	GrantPermission  AuthAction = 1203
	RevokePermission AuthAction = 1204
)

var authActionNames = map[AuthAction]string{
	EnableAuth: "enable auth", DisableAuth: "disable auth", AddUser: "add user", DeleteUser: "delete user",
	ChangePassword: "change password", GrantRole: "grant role", RevokeRole: "revoke role", AddRole: "add role",
	DeleteRole: "delete role", GrantPermission: "grant permission", RevokePermission: "revoke permission",
}

func (a AuthAction) String() string { return authActionNames[a] }

// AuthChange is an auth request without its password. It does not alias the payload, so the auth
// state can keep its Permission.
type AuthChange struct {
	Action     AuthAction
	User, Role string
	Permission bolt.Permission
}

func decodeAuthChange(action AuthAction, body []byte) AuthChange {
	change, name := AuthChange{Action: action}, string(wire.Find(body, 1))
	switch action {
	case AddUser, DeleteUser, ChangePassword:
		change.User = name
	case GrantRole, RevokeRole:
		change.User, change.Role = name, string(wire.Find(body, 2))
	case AddRole, DeleteRole:
		change.Role = name
	case GrantPermission:
		granted := bytes.Clone(wire.Find(body, 2))
		change.Role = name
		change.Permission = bolt.Permission{
			Type: int(wire.FindInt(granted, 1)), Key: wire.Find(granted, 2), RangeEnd: wire.Find(granted, 3),
		}
	case RevokePermission:
		change.Role = name
		change.Permission = bolt.Permission{
			Key: bytes.Clone(wire.Find(body, 2)), RangeEnd: bytes.Clone(wire.Find(body, 3)),
		}
	case EnableAuth, DisableAuth:
	}
	return change
}
