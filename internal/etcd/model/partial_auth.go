package model

import (
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// partialAuth is what a stored auth state shows of the states around it.
//
// The stored state lies somewhere among the forgotten changes: a db need not have applied its whole
// log, and up to 3.4 its buckets can be ahead of its index. So a rule is in doubt while a change to it
// is still to come, and for good after one that the stored state may not hold yet. Only what is
// permitted is ever certain. Nothing is surely denied.
type partialAuth struct {
	stored *Auth // never changed
	// doubts counts, for each rule, the changes that leave it in doubt.
	doubts map[rule]int
	// moved holds the rules that may have changed since the stored state.
	moved map[rule]bool
	// ceiling is the highest that the auth revision can be, whatever was admitted.
	ceiling uint64
}

// rule is a part of the auth state that one change can touch.
type rule struct {
	kind       ruleKind
	user, role string
}

type ruleKind uint8

const (
	noRule ruleKind = iota // passwords decide nothing once a request is logged
	authIsOn
	userExists
	userHoldsRole
	roleExists
	rolePermissions
)

func ruleOf(c request.AuthChange) rule {
	switch c.Action {
	case request.EnableAuth, request.DisableAuth:
		return rule{kind: authIsOn}
	case request.AddUser, request.DeleteUser:
		return rule{kind: userExists, user: c.User}
	case request.GrantRole, request.RevokeRole:
		return rule{userHoldsRole, c.User, c.Role}
	case request.AddRole, request.DeleteRole:
		return rule{kind: roleExists, role: c.Role}
	case request.GrantPermission, request.RevokePermission:
		return rule{kind: rolePermissions, role: c.Role}
	default:
		return rule{}
	}
}

// castsDoubt reports whether a change can decide if a request is permitted. A new role is empty.
func castsDoubt(c request.AuthChange) bool {
	return c.Action != request.AddRole && c.Action != request.ChangePassword
}

func (p *partialAuth) clone() *partialAuth {
	if p == nil {
		return nil
	}
	return &partialAuth{p.stored, maps.Clone(p.doubts), maps.Clone(p.moved), p.ceiling}
}

// IsPartial reports whether only bounds are known. Enabled then means that auth may be on, and Users and
// Roles are those of some other entry.
func (a *Auth) IsPartial() bool { return a.partial != nil }

// isSurelyOn reports whether auth is known to be on.
func (a *Auth) isSurelyOn() bool {
	return a.Enabled && (a.partial == nil || a.partial.doubts[rule{kind: authIsOn}] == 0)
}

// forget keeps what holds before a change, whether or not the state has it.
func (a *Auth) forget(c request.AuthChange) {
	a.forgotten = append(a.forgotten, c)
	switch {
	case a.partial != nil:
		a.doubt(c, 1)
	case a.Enabled || ruleOf(c).kind == authIsOn: // while auth stays off, users and roles decide nothing
		stored := a.Clone()
		stored.forgotten = nil
		a.partial = &partialAuth{stored, map[rule]int{}, map[rule]bool{}, a.Revision}
		a.revisionSlack = a.Revision - 1
		for _, earlier := range a.forgotten {
			a.doubt(earlier, 1)
		}
	}
}

func (a *Auth) doubt(c request.AuthChange, by int) {
	p := a.partial
	if castsDoubt(c) {
		p.doubts[ruleOf(c)] += by
	}
	a.Enabled = p.stored.Enabled || p.doubts[rule{kind: authIsOn}] > 0
}

// passPartly moves a partial state past a change that may have failed, and returns the new state. That is
// the stored one, once it is known to hold every forgotten change.
func (a *Auth) passPartly(c request.AuthChange, line release.Line) *Auth {
	p := a.partial
	if len(a.forgotten) > 0 && a.forgotten[0].Action == c.Action && ruleOf(a.forgotten[0]) == ruleOf(c) {
		a.forgotten = a.forgotten[1:]
		a.doubt(c, -1)
	}
	movesRule, movesRevision := p.effectAfterStored(c, line)
	if movesRule {
		p.moved[ruleOf(c)] = true
		a.doubt(c, 1)
	}
	if movesRevision {
		p.ceiling++
	}
	if c.Action != request.EnableAuth {
		a.Revision = min(a.Revision+1, p.ceiling)
		a.revisionSlack = a.Revision - 1
	}
	if len(a.forgotten) == 0 && len(p.moved) == 0 && p.ceiling == p.stored.Revision {
		return p.stored.Clone()
	}
	return a
}

// effectAfterStored says what a change may do if it comes after the stored state.
func (p *partialAuth) effectAfterStored(c request.AuthChange, line release.Line) (movesRule, movesRevision bool) {
	inputs := []rule{
		ruleOf(c), {kind: authIsOn}, {kind: userExists, user: c.User}, {kind: roleExists, role: c.Role},
	}
	switch {
	case c.Action == request.EnableAuth:
		return !p.stored.Enabled || p.moved[ruleOf(c)], false
	case line == release.Unknown || slices.ContainsFunc(inputs, func(input rule) bool { return p.moved[input] }):
		return ruleOf(c).kind != noRule, true
	}
	// The change is tried on a copy of just the user and the role that it names.
	before := NewAuth(bolt.Auth{Enabled: p.stored.Enabled})
	if roles, exists := p.stored.Users[c.User]; exists {
		before.Users[c.User] = roles
	}
	if permissions, exists := p.stored.Roles[c.Role]; exists {
		before.Roles[c.Role] = permissions
	}
	after := before.Clone()
	after.apply(c, line)
	isOpen := len(after.unsettled)+len(p.stored.unsettled) > 0
	return isOpen || !after.SameRules(before), isOpen || after.Revision != before.Revision
}

// surelyHolds reports whether a user is known to hold a role, whenever auth is on.
func (p *partialAuth) surelyHolds(user, role string, line release.Line) bool {
	if user == root && role == root && !line.MayHave(release.RootIsUnprotected) {
		return true // auth cannot be switched on without that, nor can it be undone while auth is on
	}
	doubts := p.doubts[rule{kind: userExists, user: user}] + p.doubts[rule{userHoldsRole, user, role}] +
		p.doubts[rule{kind: roleExists, role: role}]
	return doubts == 0 && slices.Contains(p.stored.Users[user], role)
}

// permits is Yes if the roles that are not in doubt give the access, and Maybe otherwise.
func (p *partialAuth) permits(user string, wanted access, span request.Span, line release.Line) Truth {
	if p.surelyHolds(user, root, line) {
		return Yes
	}
	// Whether these two are permitted depends on all of the user's permissions.
	if span.IsEmpty() || line.MayHave(release.PermissionsInList) {
		return Maybe
	}
	roles := slices.DeleteFunc(slices.Clone(p.stored.Users[user]), func(role string) bool {
		return !p.surelyHolds(user, role, line) || p.doubts[rule{kind: rolePermissions, role: role}] > 0
	})
	if p.stored.covers(roles, span, wanted, func(b accessBounds) access { return b.atLeast }) {
		return Yes
	}
	return Maybe
}
