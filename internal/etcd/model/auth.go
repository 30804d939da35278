package model

import (
	"bytes"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

const (
	root        = "root" // both the user and the role
	readAccess  = 0
	writeAccess = 1
	bothAccess  = 2
)

// Auth is the access control state. Its slices are replaced, never changed, so copies share them.
type Auth bolt.Auth

// NewAuth returns an independent copy of stored.
func NewAuth(stored bolt.Auth) *Auth {
	a := &Auth{Enabled: stored.Enabled, Revision: max(stored.Revision, 1), Users: map[string][]string{}, Roles: map[string][]bolt.Permission{}}
	maps.Copy(a.Users, stored.Users)
	maps.Copy(a.Roles, stored.Roles)
	return a
}

// SameRules reports whether two states hold the same users, roles and permissions.
func (a *Auth) SameRules(b *Auth) bool {
	samePermissions := func(x, y []bolt.Permission) bool {
		return len(x) == len(y) && !slices.ContainsFunc(x, func(p bolt.Permission) bool {
			return !slices.ContainsFunc(y, func(q bolt.Permission) bool { return p.Type == q.Type && sameSpan(p, q) })
		})
	}
	return a.Enabled == b.Enabled && maps.EqualFunc(a.Users, b.Users, slices.Equal) && maps.EqualFunc(a.Roles, b.Roles, samePermissions)
}

func (a *Auth) isRoot(user string) bool { return slices.Contains(a.Users[user], root) }

// check returns the refusal that a key access meets, or NotKnown.
func (a *Auth) check(user string, revision uint64, span request.Span, wanted int) Outcome {
	roles, exists := a.Users[user]
	switch {
	case revision == 0:
		return Denied
	case revision < a.Revision:
		return StaleAuth
	case !exists || !a.isRoot(user) && !a.covers(roles, span, wanted):
		return Denied
	}
	return NotKnown
}

// covers reports whether the roles' permissions together leave no hole in span.
func (a *Auth) covers(roles []string, span request.Span, wanted int) bool {
	for at := span.Key; ; {
		var reach []byte
		for _, role := range roles {
			for _, p := range a.Roles[role] {
				if granted := (request.Span{Key: p.Key, End: p.RangeEnd}); (p.Type == wanted || p.Type == bothAccess) && granted.Contains(at) {
					if granted.IsOpen() || len(span.End) == 0 {
						return true
					}
					if len(granted.End) == 0 {
						granted.End = append(bytes.Clone(p.Key), 0)
					}
					if bytes.Compare(granted.End, reach) > 0 {
						reach = granted.End
					}
				}
			}
		}
		if reach == nil || !span.IsOpen() && bytes.Compare(reach, span.End) >= 0 {
			return reach != nil
		}
		at = reach
	}
}

// Apply makes a change that has passed the admin check, and reports whether it succeeded.
func (a *Auth) Apply(change request.AuthChange) bool {
	if change.Action == request.EnableAuth {
		a.Enabled = a.Enabled || a.isRoot(root)
		return a.Enabled
	}
	changed := a.changeUser(change) || a.changeRole(change)
	if change.Action == request.DisableAuth && a.Enabled {
		a.Enabled, changed = false, true
	}
	if changed {
		a.Revision++
	}
	return changed
}

func (a *Auth) changeUser(c request.AuthChange) bool {
	roles, exists := a.Users[c.User]
	_, roleExists := a.Roles[c.Role]
	protected := a.Enabled && c.User == root
	switch {
	case c.Action == request.AddUser && !exists && c.User != "":
		a.Users[c.User] = nil
	case !exists:
		return false
	case c.Action == request.ChangePassword:
	case c.Action == request.DeleteUser && !protected:
		delete(a.Users, c.User)
	case c.Action == request.GrantRole && (roleExists || c.Role == root) && !slices.Contains(roles, c.Role):
		a.Users[c.User] = slices.Sorted(slices.Values(append(slices.Clone(roles), c.Role)))
	case c.Action == request.RevokeRole && slices.Contains(roles, c.Role) && (!protected || c.Role != root):
		a.Users[c.User] = without(roles, c.Role)
	default:
		return false
	}
	return true
}

func (a *Auth) changeRole(c request.AuthChange) bool {
	permissions, exists := a.Roles[c.Role]
	named := func(p bolt.Permission) bool { return sameSpan(p, c.Permission) }
	switch {
	case c.Action == request.AddRole && !exists && c.Role != "":
		a.Roles[c.Role] = nil
	case !exists:
		return false
	case c.Action == request.DeleteRole && (!a.Enabled || c.Role != root):
		delete(a.Roles, c.Role)
		for user, roles := range a.Users {
			a.Users[user] = without(roles, c.Role)
		}
	case c.Action == request.GrantPermission && isValid(c.Permission):
		a.Roles[c.Role] = granted(permissions, c.Permission)
	case c.Action == request.RevokePermission && slices.ContainsFunc(permissions, named):
		a.Roles[c.Role] = slices.DeleteFunc(slices.Clone(permissions), named)
	default:
		return false
	}
	return true
}

// granted mirrors etcd, which looks only at the first permission with the same start key.
func granted(permissions []bolt.Permission, grant bolt.Permission) []bolt.Permission {
	byKey := func(a, b bolt.Permission) int { return bytes.Compare(a.Key, b.Key) }
	permissions = slices.Clone(permissions)
	if at, found := slices.BinarySearchFunc(permissions, grant, byKey); found && sameSpan(permissions[at], grant) {
		permissions[at].Type = grant.Type
		return permissions
	}
	permissions = append(permissions, grant)
	slices.SortStableFunc(permissions, byKey)
	return permissions
}

func isValid(p bolt.Permission) bool {
	return len(p.Key) > 0 && (request.Span{Key: p.Key, End: p.RangeEnd}).Contains(p.Key)
}

func sameSpan(a, b bolt.Permission) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.RangeEnd, b.RangeEnd)
}

func without(roles []string, role string) []string {
	return slices.DeleteFunc(slices.Clone(roles), func(held string) bool { return held == role })
}
