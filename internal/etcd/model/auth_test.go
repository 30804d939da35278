package model

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

const readOnly, writeOnly, readWrite = 0, 1, 2

func permission(kind int, key, end string) bolt.Permission {
	return bolt.Permission{Type: kind, Key: []byte(key), RangeEnd: []byte(end)}
}

// authWith is enabled, at revision 10, and has a user bob whose role r holds the permissions.
func authWith(permissions ...bolt.Permission) *Auth {
	return NewAuth(bolt.Auth{
		Enabled: true, Revision: 10,
		Users: map[string][]string{"bob": {"r"}, root: {root}},
		Roles: map[string][]bolt.Permission{"r": permissions, root: nil},
	})
}

func TestOnlyASuccessfulChangeMovesTheAuthRevision(t *testing.T) {
	type change = request.AuthChange
	held, other, inverted := permission(readOnly, "a", ""), permission(readOnly, "b", ""), permission(0, "z", "a")
	for _, c := range []struct {
		line            release.Line
		change          change
		lowest, highest uint64
	}{
		{7, change{Action: request.EnableAuth}, 10, 10},
		{7, change{Action: request.DisableAuth}, 11, 11},
		{7, change{Action: request.AddUser, User: "eve"}, 11, 11},
		{7, change{Action: request.AddUser, User: "bob"}, 10, 10},
		{7, change{Action: request.ChangePassword, User: "bob"}, 11, 11},
		{7, change{Action: request.ChangePassword, User: "eve"}, 10, 10},
		{7, change{Action: request.GrantRole, User: "bob", Role: root}, 11, 11},
		{7, change{Action: request.GrantRole, User: "bob", Role: "r"}, 10, 10},
		{7, change{Action: request.GrantRole, User: "bob", Role: "absent"}, 10, 10},
		{7, change{Action: request.RevokeRole, User: "bob", Role: root}, 10, 10},
		{2, change{Action: request.RevokeRole, User: root, Role: root}, 10, 10},
		{2, change{Action: request.DeleteUser, User: root}, 10, 10},
		{1, change{Action: request.DeleteUser, User: root}, 11, 11},
		{7, change{Action: request.AddRole, Role: "r"}, 10, 10},
		{4, change{Action: request.AddRole}, 10, 10},
		{3, change{Action: request.AddRole}, 11, 11},
		{7, change{Action: request.GrantPermission, Role: "r", Permission: held}, 11, 11},
		{7, change{Action: request.RevokePermission, Role: "r", Permission: other}, 10, 10},
		{6, change{Action: request.GrantPermission, Role: "r", Permission: inverted}, 10, 10},
		{5, change{Action: request.GrantPermission, Role: "r", Permission: inverted}, 10, 11},
		{5, change{Action: request.GrantPermission, Role: "absent", Permission: inverted}, 10, 10},
	} {
		a := authWith(held)
		a.apply(c.change, c.line)
		if a.LowestRevision() != c.lowest || a.Revision != c.highest {
			t.Errorf("%s, %+v: revision %d to %d, want %d to %d",
				c.line, c.change, a.LowestRevision(), a.Revision, c.lowest, c.highest)
		}
	}
}

func TestOnlyTheOldestReleaseLeavesADeletedRoleGranted(t *testing.T) {
	for line, want := range map[release.Line]int{1: 1, 2: 0} {
		a := authWith()
		a.apply(request.AuthChange{Action: request.DeleteRole, Role: "r"}, line)
		if got := a.Users["bob"]; len(got) != want {
			t.Errorf("%s: bob has the roles %q", line, got)
		}
	}
}

func TestSameRules(t *testing.T) {
	type list = []bolt.Permission
	key, prefix, inverted := permission(readOnly, "a", ""), permission(writeOnly, "a", "b"), permission(0, "z", "a")
	readPrefix, other := permission(readOnly, "a", "b"), permission(readOnly, "c", "")
	for name, c := range map[string]struct {
		start, grants, stored list
		want                  bool
	}{
		"another order":               {list{key, prefix}, nil, list{prefix, key}, true},
		"another type":                {list{prefix}, nil, list{readPrefix}, false},
		"one more":                    {list{key}, nil, list{key, other}, false},
		"a grant replaces":            {list{prefix}, list{readPrefix}, list{readPrefix}, true},
		"a plain grant does not add":  {list{prefix}, list{readPrefix}, list{prefix, readPrefix}, false},
		"a contested grant replaces":  {list{key, prefix}, list{readPrefix}, list{readPrefix, key}, true},
		"a contested grant adds":      {list{prefix, key}, list{readPrefix}, list{key, prefix, readPrefix}, true},
		"a contested grant is lost":   {list{key, prefix}, list{readPrefix}, list{key, prefix}, false},
		"an invalid grant is refused": {list{key}, list{inverted}, list{key}, true},
		"an invalid grant is stored":  {list{key}, list{inverted}, list{key, inverted}, true},
	} {
		replayed, stored := authWith(c.start...), authWith(c.stored...)
		for _, p := range c.grants {
			replayed.grant("r", p, 5)
		}
		if replayed.Clone().SameRules(stored) != c.want || stored.SameRules(replayed) != c.want {
			t.Errorf("%s: want %t both ways", name, c.want)
		}
	}
}

func TestPermits(t *testing.T) {
	a := authWith(
		permission(writeOnly, "", "\x00"), permission(readWrite, "a", "c"), permission(writeOnly, "c", "e"),
		permission(writeOnly, "e", ""), permission(readOnly, "x", "\x00"),
	)
	three := authWith(permission(writeOnly, "a", "b"), permission(writeOnly, "b", "c"), permission(writeOnly, "c", "d"))
	contested := authWith(permission(readOnly, "a", ""), permission(writeOnly, "a", "b"))
	contested.grant("r", permission(readOnly, "a", "b"), 7)
	for _, c := range []struct {
		auth     *Auth
		line     release.Line
		user     string
		wanted   access
		key, end string
		want     Truth
	}{
		{a, 5, "bob", writeAccess, "b", "", Yes},
		{a, 5, "bob", writeAccess, "a", "e\x00", Yes},
		{a, 5, "bob", writeAccess, "a", "f", No},
		{a, 5, "bob", readAccess, "a", "d", No},
		{a, 5, "bob", readAccess, "y", "\x00", Yes},
		{a, 1, "bob", readAccess, "y", "", Maybe},
		{a, 5, "bob", writeAccess, "y", "", No},
		{a, 5, "eve", readAccess, "a", "", No},
		{three, 7, "bob", writeAccess, "c9", "a1", No},
		{three, 7, "bob", writeAccess, "c9", "b1", Yes},
		{three, 7, "bob", writeAccess, "z", "a", No},
		{three, 7, root, writeAccess, "z", "a", Yes},
		{contested, 7, "bob", readAccess, "aa", "", Yes},
		{contested, 7, "bob", writeAccess, "aa", "", Maybe},
	} {
		span := request.Span{Key: []byte(c.key), End: []byte(c.end)}
		if got := c.auth.permits(c.user, c.wanted, span, c.line); got != c.want {
			t.Errorf("%s, %s wants %b on %q: got %d, want %d", c.line, c.user, c.wanted, span, got, c.want)
		}
	}
}

// etcdAuth is etcd's own auth store, of the release in go.mod.
type etcdAuth struct{ auth.AuthStore }

const etcdLine release.Line = 7

func newEtcdAuth(t *testing.T) etcdAuth {
	log := zap.NewNop()
	config := backend.DefaultBackendConfig(log)
	config.Path, config.UnsafeNoFsync = filepath.Join(t.TempDir(), "db"), true
	db := backend.New(config)
	tokens, err := auth.NewTokenProvider(log, "", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	store := auth.NewAuthStore(log, schema.NewAuthBackend(log, db), tokens, bcrypt.MinCost)
	t.Cleanup(func() {
		if err := errors.Join(store.Close(), db.Close()); err != nil {
			t.Error(err)
		}
	})
	return etcdAuth{store}
}

// apply drops the results, since a failure shows in the auth revision and the rules.
func (e etcdAuth) apply(c request.AuthChange) {
	p := c.Permission
	switch c.Action {
	case request.EnableAuth:
		_ = e.AuthEnable()
	case request.DisableAuth:
		e.AuthDisable()
	case request.AddUser:
		_, _ = e.UserAdd(&pb.AuthUserAddRequest{Name: c.User, Options: &authpb.UserAddOptions{NoPassword: true}})
	case request.DeleteUser:
		_, _ = e.UserDelete(&pb.AuthUserDeleteRequest{Name: c.User})
	case request.ChangePassword:
		_, _ = e.UserChangePassword(&pb.AuthUserChangePasswordRequest{Name: c.User})
	case request.GrantRole:
		_, _ = e.UserGrantRole(&pb.AuthUserGrantRoleRequest{User: c.User, Role: c.Role})
	case request.RevokeRole:
		_, _ = e.UserRevokeRole(&pb.AuthUserRevokeRoleRequest{Name: c.User, Role: c.Role})
	case request.AddRole:
		_, _ = e.RoleAdd(&pb.AuthRoleAddRequest{Name: c.Role})
	case request.DeleteRole:
		_, _ = e.RoleDelete(&pb.AuthRoleDeleteRequest{Role: c.Role})
	case request.GrantPermission:
		granted := &authpb.Permission{PermType: authpb.Permission_Type(p.Type), Key: p.Key, RangeEnd: p.RangeEnd}
		_, _ = e.RoleGrantPermission(&pb.AuthRoleGrantPermissionRequest{Name: c.Role, Perm: granted})
	case request.RevokePermission:
		_, _ = e.RoleRevokePermission(&pb.AuthRoleRevokePermissionRequest{
			Role: c.Role, Key: p.Key, RangeEnd: p.RangeEnd,
		})
	}
}

func (e etcdAuth) checkWrite(user string, span request.Span) error {
	return e.IsDeleteRangePermitted(&auth.AuthInfo{Username: user, Revision: e.Revision()}, span.Key, span.End)
}

func (e etcdAuth) state(users, roles []string) *Auth {
	a := NewAuth(bolt.Auth{Enabled: e.IsAuthEnabled(), Revision: e.Revision()})
	for _, name := range users {
		if user, err := e.UserGet(&pb.AuthUserGetRequest{Name: name}); err == nil {
			a.Users[name] = user.GetRoles()
		}
	}
	for _, name := range roles {
		role, err := e.RoleGet(&pb.AuthRoleGetRequest{Role: name})
		if err != nil {
			continue
		}
		a.Roles[name] = nil
		for _, p := range role.GetPerm() {
			held := bolt.Permission{Type: int(p.GetPermType()), Key: p.GetKey(), RangeEnd: p.GetRangeEnd()}
			a.Roles[name] = append(a.Roles[name], held)
		}
	}
	return a
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomSpan is a key, an open span, a short span, or one with any two ends.
func randomSpan(random *rand.Rand, keys int) request.Span {
	name := func(number int) []byte { return fmt.Appendf(nil, "%04d", number) }
	first := random.IntN(keys)
	short := name(first + 1 + random.IntN(1+keys/20))
	return request.Span{Key: name(first), End: pick(random, nil, []byte{0}, short, short, name(random.IntN(keys)))}
}

// Few keys make permissions share their first key. Many give trees whose shape is known.
func TestAuthAgreesWithEtcd(t *testing.T) {
	users, roles := []string{root, "bob", "eve", ""}, []string{root, "r", "s", ""}
	actions := slices.Concat(
		[]request.AuthAction{request.DisableAuth, request.DeleteUser, request.ChangePassword, request.RevokeRole},
		slices.Repeat([]request.AuthAction{request.EnableAuth, request.AddUser, request.AddRole, request.GrantRole}, 8),
		slices.Repeat([]request.AuthAction{request.GrantPermission}, 30),
		[]request.AuthAction{request.DeleteRole, request.RevokePermission, request.RevokePermission},
	)
	answers := map[Truth]int{}
	for seed := range uint64(24) {
		random, theirs, ours := rand.New(rand.NewPCG(seed, 0)), newEtcdAuth(t), NewAuth(bolt.Auth{})
		keys := []int{4, 30, 2000}[seed%3]
		for turn := range 400 {
			span := randomSpan(random, keys)
			change := request.AuthChange{
				Action: pick(random, actions...), User: pick(random, users...), Role: pick(random, roles...),
				Permission: bolt.Permission{Type: random.IntN(3), Key: span.Key, RangeEnd: span.End},
			}
			if change.Action == request.GrantPermission && change.Role == root {
				continue // RoleGet hides the permissions of the root role
			}
			theirs.apply(change)
			ours.apply(change, etcdLine)
			stored := theirs.state(users, roles)
			if _, exists := stored.Roles[root]; exists {
				stored.Roles[root] = nil
			}
			if !ours.SameRules(stored) || ours.Revision != stored.Revision || ours.revisionSlack != 0 {
				t.Fatalf("seed %d, turn %d, after %+v:\n got %+v\nwant %+v", seed, turn, change, ours, stored)
			}
			for i := 0; i < 20 && ours.Enabled; i++ {
				user, span := pick(random, "bob", "eve"), randomSpan(random, keys)
				got := ours.permits(user, writeAccess, span, etcdLine)
				err := theirs.checkWrite(user, span)
				if got != Maybe && got != truthOf(err == nil) {
					t.Fatalf("seed %d, turn %d: %s on %q gives %d, and %v in etcd", seed, turn, user, span, got, err)
				}
				answers[got]++
			}
		}
	}
	if answers[Maybe]*10 > min(answers[Yes], answers[No]) {
		t.Errorf("too few answers are certain: %v", answers)
	}
}

func TestTheIntervalTreeHasTheShapeOfEtcds(t *testing.T) {
	answers := map[Truth]int{}
	for seed := range uint64(20) {
		random, theirs, ours := rand.New(rand.NewPCG(seed, 0)), newEtcdAuth(t), NewAuth(bolt.Auth{})
		changes := []request.AuthChange{
			{Action: request.AddUser, User: root}, {Action: request.GrantRole, User: root, Role: root},
			{Action: request.AddUser, User: "bob"}, {Action: request.EnableAuth},
		}
		name := func(number int) string { return fmt.Sprintf("%02d", number) }
		for first := range 3 + int(seed) {
			role := pick(random, "r", "s", "t", "u")
			changes = append(changes,
				request.AuthChange{Action: request.AddRole, Role: role},
				request.AuthChange{Action: request.GrantRole, User: "bob", Role: role},
				request.AuthChange{
					Action: request.GrantPermission, Role: role,
					Permission: permission(writeOnly, name(first), name(first+1+random.IntN(2))),
				})
		}
		for _, change := range changes {
			theirs.apply(change)
			ours.apply(change, etcdLine)
		}
		for key := range 3 + int(seed) {
			for end := range key + 1 {
				span := request.Span{Key: []byte(name(key)), End: []byte(name(end))}
				got := ours.permits("bob", writeAccess, span, etcdLine)
				err := theirs.checkWrite("bob", span)
				if got != truthOf(err == nil) {
					t.Fatalf("seed %d: %q gives %d, and %v in etcd", seed, span, got, err)
				}
				answers[got]++
			}
		}
	}
	if answers[Yes] == 0 || answers[No] == 0 {
		t.Errorf("only one answer occurs: %v", answers)
	}
}
