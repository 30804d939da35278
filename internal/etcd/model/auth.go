package model

import (
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// root is the name of both the user and the role.
const root = "root"

// Auth is the access control state.
//
// The log leaves the outcome of a few grants open: see grant. Roles then holds the likeliest
// permissions, and Revision the highest auth revision that a correct member can have.
//
// Its slices are replaced, never changed, so copies share them.
type Auth struct {
	bolt.Auth
	// revisionSlack is how far below Revision the auth revision may be.
	revisionSlack uint64
	// unsettled overrides Roles for the spans whose permission is not known exactly.
	unsettled map[roleSpan]accessBounds
	// forgotten are the changes still to come that the state may already hold.
	forgotten []request.AuthChange
	// partial is set if that leaves only bounds.
	partial *partialAuth
}

// NewAuth returns an independent copy of stored.
func NewAuth(stored bolt.Auth) *Auth {
	a := &Auth{Auth: stored, unsettled: map[roleSpan]accessBounds{}}
	a.Revision, a.Users, a.Roles = max(stored.Revision, 1), map[string][]string{}, map[string][]bolt.Permission{}
	maps.Copy(a.Users, stored.Users)
	maps.Copy(a.Roles, stored.Roles)
	return a
}

// Clone returns an independent copy.
func (a *Auth) Clone() *Auth {
	clone := NewAuth(a.Auth)
	clone.revisionSlack, clone.forgotten, clone.partial = a.revisionSlack, slices.Clip(a.forgotten), a.partial.clone()
	maps.Copy(clone.unsettled, a.unsettled)
	return clone
}

// LowestRevision is the lowest auth revision that a correct member can have.
func (a *Auth) LowestRevision() uint64 { return a.Revision - a.revisionSlack }

// SameRules reports whether two states can hold the same users, roles and permissions. It ignores
// the auth revision, and the order and repetition of permissions.
func (a *Auth) SameRules(b *Auth) bool {
	if a.IsPartial() || b.IsPartial() {
		return true
	}
	sameUsers := maps.EqualFunc(a.Users, b.Users, slices.Equal)
	if a.Enabled != b.Enabled || !sameUsers || len(a.Roles) != len(b.Roles) {
		return false
	}
	for role := range a.Roles {
		if _, exists := b.Roles[role]; !exists {
			return false
		}
		ofA, ofB := a.boundsOf(role), b.boundsOf(role)
		if !fitsIn(ofA, ofB) || !fitsIn(ofB, ofA) {
			return false
		}
	}
	return true
}

// isRoot reports whether a user is known to hold the root role.
func (a *Auth) isRoot(user string, line release.Line) bool {
	if a.partial != nil {
		return a.partial.surelyHolds(user, root, line)
	}
	return slices.Contains(a.Users[user], root)
}

// admitted notes that a request with this auth revision was not too old.
func (a *Auth) admitted(revision uint64) {
	lowest := a.LowestRevision()
	a.Revision = min(a.Revision, max(revision, lowest))
	a.revisionSlack = a.Revision - lowest
}

// apply mirrors etcd's authStore for a change that has passed the admin check. It reports whether
// the change is known to have succeeded.
func (a *Auth) apply(c request.AuthChange, line release.Line) bool {
	var changed Truth
	switch c.Action {
	case request.EnableAuth: // the one change that does not move the revision
		a.Enabled = a.Enabled || a.isRoot(root, line)
		return a.Enabled
	case request.DisableAuth:
		changed, a.Enabled = truthOf(a.Enabled), false
	case request.AddUser, request.DeleteUser, request.ChangePassword, request.GrantRole, request.RevokeRole:
		changed = truthOf(a.changeUser(c, line))
	case request.AddRole:
		changed = truthOf(a.addRole(c.Role, line))
	case request.DeleteRole:
		changed = truthOf(a.deleteRole(c.Role, line))
	case request.GrantPermission:
		changed = a.grant(c.Role, c.Permission, line)
	case request.RevokePermission:
		changed = a.revoke(c.Role, c.Permission)
	}
	if changed != No {
		a.Revision++
	}
	if changed == Maybe {
		a.revisionSlack++
	}
	return changed == Yes
}

// isProtected reports whether name is the root user or role, and etcd refuses to remove it.
func (a *Auth) isProtected(name string, line release.Line) bool {
	return a.Enabled && name == root && !line.Has(release.RootIsUnprotected)
}

func (a *Auth) changeUser(c request.AuthChange, line release.Line) bool {
	roles, exists := a.Users[c.User]
	_, roleExists := a.Roles[c.Role]
	holdsRole := slices.Contains(roles, c.Role)
	// The root role can be granted without having been added.
	canGain := (roleExists || c.Role == root) && !holdsRole
	canLose := holdsRole && (c.Role != root || !a.isProtected(c.User, line))
	switch {
	case c.Action == request.AddUser && !exists && c.User != "":
		a.Users[c.User] = nil
	case !exists:
		return false
	case c.Action == request.ChangePassword:
	case c.Action == request.DeleteUser && !a.isProtected(c.User, line):
		delete(a.Users, c.User)
	case c.Action == request.GrantRole && canGain:
		a.Users[c.User] = slices.Sorted(slices.Values(append(slices.Clone(roles), c.Role)))
	case c.Action == request.RevokeRole && canLose:
		a.Users[c.User] = without(roles, c.Role)
	default:
		return false
	}
	return true
}

func (a *Auth) addRole(role string, line release.Line) bool {
	_, exists := a.Roles[role]
	isValid := role != "" || line.Has(release.AcceptsEmptyRoleName)
	if exists || !isValid {
		return false
	}
	a.Roles[role] = nil
	return true
}

func (a *Auth) deleteRole(role string, line release.Line) bool {
	if _, exists := a.Roles[role]; !exists || a.isProtected(role, line) {
		return false
	}
	delete(a.Roles, role)
	maps.DeleteFunc(a.unsettled, func(span roleSpan, _ accessBounds) bool { return span.role == role })
	if !line.Has(release.DeletedRoleStaysGranted) {
		for user, roles := range a.Users {
			a.Users[user] = without(roles, role)
		}
	}
	return true
}

func without(roles []string, role string) []string {
	return slices.DeleteFunc(slices.Clone(roles), func(held string) bool { return held == role })
}
