package model

import (
	"bytes"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// access is a set of rights.
type access uint8

const (
	readAccess access = 1 << iota
	writeAccess
	uselessAccess // etcd stores a permission of any type, and ignores those it does not know
)

func accessOf(p bolt.Permission) access {
	byType := [...]access{readAccess, writeAccess, readAccess | writeAccess}
	if p.Type < 0 || p.Type >= len(byType) {
		return uselessAccess
	}
	return byType[p.Type]
}

// accessBounds is the access that a role's permissions on one span give, as far as it is known.
type accessBounds struct{ atLeast, atMost access }

// roleSpan identifies the permissions that a role holds on exactly one span. There can be several.
type roleSpan struct{ role, key, end string }

func roleSpanOf(role string, p bolt.Permission) roleSpan {
	return roleSpan{role, string(p.Key), string(p.RangeEnd)}
}

func spanOf(p bolt.Permission) request.Span { return request.Span{Key: p.Key, End: p.RangeEnd} }

// isValid mirrors etcd's isValidPermissionRange. An invalid permission that was stored gives no access.
func isValid(p bolt.Permission) bool { return len(p.Key) > 0 && !spanOf(p).IsEmpty() }

func sameSpan(a, b bolt.Permission) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.RangeEnd, b.RangeEnd)
}

// boundsOf returns every span on which the role may hold a permission.
func (a *Auth) boundsOf(role string) map[roleSpan]accessBounds {
	all := map[roleSpan]accessBounds{}
	for _, p := range a.Roles[role] {
		span := roleSpanOf(role, p)
		held := all[span].atMost | accessOf(p)
		all[span] = accessBounds{held, held}
	}
	for span, bounds := range a.unsettled {
		if span.role == role {
			all[span] = bounds
		}
	}
	return all
}

// fitsIn reports whether b may give all the access that a surely gives.
func fitsIn(a, b map[roleSpan]accessBounds) bool {
	for span, bounds := range a {
		if bounds.atLeast&^b[span].atMost != 0 {
			return false
		}
	}
	return true
}

// grant mirrors RoleGrantPermission, and reports whether it succeeded. Two cases leave the span
// unsettled:
//
//   - Only some patch releases accept an invalid permission.
//   - etcd replaces a permission on the same span only if it is the first with that key, and adds
//     another otherwise. Which is first depends on an unstable sort, and so on the Go release.
func (a *Auth) grant(role string, p bolt.Permission, line release.Line) Truth {
	permissions, exists := a.Roles[role]
	mayAccept := isValid(p) || line.MayHave(release.GrantsEmptyRanges)
	if !exists || !mayAccept {
		return No
	}
	span, granted := roleSpanOf(role, p), accessOf(p)
	before := a.boundsOf(role)[span].atMost
	if !isValid(p) {
		a.unsettled[span] = accessBounds{0, before | granted}
		return Maybe
	}
	if before != 0 && a.isContested(role, p.Key) {
		a.unsettled[span] = accessBounds{granted, before | granted}
	}
	a.Roles[role] = withPermission(permissions, p)
	return Yes
}

// isContested reports whether the role may hold more than one permission that starts at key.
func (a *Auth) isContested(role string, key []byte) bool {
	for span := range a.unsettled {
		if span.role == role && span.key == string(key) {
			return true
		}
	}
	count := 0
	for _, p := range a.Roles[role] {
		if bytes.Equal(p.Key, key) {
			count++
		}
	}
	return count > 1
}

// withPermission returns what etcd stores if its sort keeps equal keys in order, as it does in short lists.
func withPermission(permissions []bolt.Permission, p bolt.Permission) []bolt.Permission {
	byKey := func(a, b bolt.Permission) int { return bytes.Compare(a.Key, b.Key) }
	permissions = slices.Clone(permissions)
	if first, found := slices.BinarySearchFunc(permissions, p, byKey); found && sameSpan(permissions[first], p) {
		permissions[first].Type = p.Type
		return permissions
	}
	permissions = append(permissions, p)
	slices.SortStableFunc(permissions, byKey)
	return permissions
}

// revoke mirrors RoleRevokePermission, and reports whether it succeeded. It removes every permission
// on the span, and so settles it.
func (a *Auth) revoke(role string, p bolt.Permission) Truth {
	span := roleSpanOf(role, p)
	bounds := a.boundsOf(role)[span]
	if bounds.atMost == 0 {
		return No
	}
	delete(a.unsettled, span)
	isNamed := func(held bolt.Permission) bool { return sameSpan(held, p) }
	a.Roles[role] = slices.DeleteFunc(slices.Clone(a.Roles[role]), isNamed)
	if bounds.atLeast == 0 {
		return Maybe
	}
	return Yes
}

// permits mirrors isOpPermitted after its check of the auth revision.
func (a *Auth) permits(user string, wanted access, span request.Span, line release.Line) Truth {
	roles, exists := a.Users[user]
	switch {
	case a.partial != nil:
		return a.partial.permits(user, wanted, span, line)
	case !exists:
		return No
	case a.isRoot(user, line):
		return Yes
	case line.Has(release.PermissionsInList) && a.listMayMisread(roles, span):
		return Maybe
	case !a.covers(roles, span, wanted, func(b accessBounds) access { return b.atMost }):
		return No
	case len(a.unsettled) > 0 && !a.covers(roles, span, wanted, func(b accessBounds) access { return b.atLeast }):
		return Maybe
	case span.IsEmpty():
		return a.treeFinds(roles, span, wanted)
	}
	return Yes
}

// covers reports whether the roles' permissions together leave no hole in span. For a span that
// IsEmpty, that is whether one holds its key. bound picks what an unsettled span is taken to give.
func (a *Auth) covers(roles []string, span request.Span, wanted access, bound func(accessBounds) access) bool {
	for from := span.Key; ; {
		var reach []byte // the furthest end of a permission that holds from
		for _, role := range roles {
			for _, p := range a.Roles[role] {
				holds := spanOf(p).Contains(from) && isValid(p)
				if !holds || bound(a.boundsAt(role, p))&wanted == 0 {
					continue
				}
				if spanOf(p).IsOpen() || len(span.End) == 0 {
					return true
				}
				if end := endOf(p); bytes.Compare(end, reach) > 0 {
					reach = end
				}
			}
		}
		if reach == nil {
			return false
		}
		if !span.IsOpen() && bytes.Compare(reach, span.End) >= 0 {
			return true
		}
		from = reach
	}
}

func (a *Auth) boundsAt(role string, p bolt.Permission) accessBounds {
	if len(a.unsettled) > 0 {
		if bounds, isUnsettled := a.unsettled[roleSpanOf(role, p)]; isUnsettled {
			return bounds
		}
	}
	return accessBounds{accessOf(p), accessOf(p)}
}

// endOf returns the first key after a permission that is not open-ended.
func endOf(p bolt.Permission) []byte {
	if len(p.RangeEnd) == 0 {
		return append(bytes.Clone(p.Key), 0)
	}
	return p.RangeEnd
}

// listMayMisread reports whether a release with release.PermissionsInList may differ from the
// interval tree: it compares the ends of open and empty spans as plain keys.
func (a *Auth) listMayMisread(roles []string, span request.Span) bool {
	if span.IsOpen() || span.IsEmpty() {
		return true
	}
	for _, role := range roles {
		for held := range a.boundsOf(role) {
			if held.key == "" || held.end == "\x00" {
				return true
			}
		}
	}
	return false
}
