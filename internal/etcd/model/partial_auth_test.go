package model

import (
	"math/rand/v2"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func changeStep(change request.AuthChange) *raftlog.Step {
	return &raftlog.Step{Request: request.Request{Kind: wal.AuthChange, Auth: change}}
}

func putBy(user string, revision uint64, key []byte) *raftlog.Step {
	put := request.Op{Type: request.Put, Span: request.Span{Key: key}}
	return &raftlog.Step{Request: request.Request{Kind: wal.Put, Op: put, User: user, AuthRevision: revision}}
}

var noKeys = keyspace.NewView(keyspace.AtRevision{History: keyspace.Empty(keyTable), Revision: 1})

var keyTable = keyspace.NewKeyTable()

func predictOn(s *ControlState, step *raftlog.Step) *Effect {
	return NewModel(keyTable, 0).Predict(step, noKeys, s)
}

// before returns what a stored state shows of the one before the changes.
func before(stored bolt.Auth, changes ...request.AuthChange) *ControlState {
	s := ControlStateOf(&bolt.State{ClusterVersion: "3.7.0", Auth: stored})
	for _, change := range changes {
		s.Forget(&changeStep(change).Request)
	}
	return s
}

func TestAForgottenChangeLeavesOpenOnlyWhatItTouches(t *testing.T) {
	type changes = []request.AuthChange
	stored := authWith(permission(readWrite, "a", "")).Auth
	stored.Users["ann"], stored.Roles["held"] = []string{root}, nil
	addHeld, addNew := changes{{Action: request.AddRole, Role: "held"}}, changes{{Action: request.AddRole, Role: "new"}}
	promote := changes{{Action: request.GrantRole, User: "ann", Role: root}}
	grant := changes{{Action: request.GrantPermission, Role: "r", Permission: permission(readWrite, "a", "")}}
	setUp := changes{
		{Action: request.AddUser, User: root}, {Action: request.GrantRole, User: root, Role: root},
		{Action: request.EnableAuth}, addHeld[0],
	}
	for name, c := range map[string]struct {
		forgotten changes
		passed    int
		user      string
		revision  uint64
		mustWrite bool
	}{
		"root before a role":                     {addHeld, 0, root, 10, true},
		"a user before a role":                   {addHeld, 0, "bob", 10, true},
		"an older request before a role":         {addHeld, 0, root, 9, false},
		"after a role that is stored":            {addHeld, 1, root, 10, true},
		"after a role that is not stored":        {addNew, 1, root, 11, true},
		"a request that this role may overtake":  {addNew, 1, root, 10, false},
		"a user who is yet to be made root":      {promote, 0, "ann", 10, false},
		"a user who has been made root":          {promote, 1, "ann", 10, true},
		"a user who is yet to get the key":       {grant, 0, "bob", 10, false},
		"root while a user is yet to get it":     {grant, 0, "ann", 10, true},
		"no user before auth is switched on":     {setUp, 2, "", 0, false},
		"root after auth is switched on":         {setUp, 3, root, 10, true},
		"a user who may have been deleted since": {addHeld, 0, "eve", 10, false},
	} {
		s := before(stored, c.forgotten...)
		for _, change := range c.forgotten[:c.passed] {
			s.Apply(changeStep(change), Maybe)
		}
		effect := predictOn(s, putBy(c.user, c.revision, []byte("a")))
		if effect.MustWrite() != c.mustWrite || effect.RefusedWith(0) {
			t.Errorf("%s: refusal %q, variants %q", name, effect.Refusal, effect.Variants)
		}
	}
}

func TestOnlyAProvedWriteBoundsAForgottenAuthRevision(t *testing.T) {
	s := before(authWith().Auth, request.AuthChange{Action: request.AddRole, Role: "r"})
	put := putBy(root, 9, []byte("a"))
	if s.Apply(put, No); predictOn(s, put).MustWrite() {
		t.Error("a write that a replay took to succeed vouches for the next")
	}
	if s.Admit(put); !predictOn(s, put).MustWrite() {
		t.Error("a proved write does not vouch for the next")
	}
}

// TestAuthAgreesWithEtcd holds the exact states to etcd. The stored one lies anywhere among them.
func TestPartialAuthHoldsWhereverTheStoredStateLies(t *testing.T) {
	users, roles := []string{root, "bob", "eve"}, []string{root, "r", "s"}
	actions := []request.AuthAction{
		request.EnableAuth, request.EnableAuth, request.DisableAuth, request.AddUser, request.AddUser,
		request.DeleteUser, request.ChangePassword, request.GrantRole, request.GrantRole, request.GrantRole,
		request.RevokeRole, request.AddRole, request.AddRole, request.DeleteRole, request.GrantPermission,
		request.GrantPermission, request.GrantPermission, request.RevokePermission,
	}
	certain := 0
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		truth, states, changes := NewAuth(bolt.Auth{}), []*Auth(nil), []request.AuthChange(nil)
		for turn := range 101 + random.IntN(8) {
			change := request.AuthChange{
				Action: pick(random, actions...), User: pick(random, users...), Role: pick(random, roles...),
				Permission: permission(random.IntN(3), pick(random, "a", "b"), ""),
			}
			if turn >= 100 {
				states, changes = append(states, truth.Clone()), append(changes, change)
			}
			if random.IntN(10) > 0 { // the others are not root's
				truth.apply(change, etcdLine)
			}
		}
		states = append(states, truth)
		s := before(pick(random, states...).Auth, changes...)
		if !s.Auth.IsPartial() {
			continue
		}
		for at, auth := range states {
			exact := ControlStateOf(&bolt.State{ClusterVersion: "3.7.0", Auth: auth.Auth})
			if !s.Auth.SameRules(auth) || s.Auth.Revision < auth.Revision || s.Auth.LowestRevision() > auth.Revision {
				t.Fatalf("seed %d, after %d changes: got %+v, want %+v", seed, at, s.Auth, auth)
			}
			for range 6 {
				put := putBy(pick(random, users...), auth.Revision-uint64(random.IntN(2)), []byte("a"))
				got, want := predictOn(s, put), predictOn(exact, put)
				if got.MustWrite() && !want.MustWrite() || got.RefusedWith(0) && want.MustWrite() {
					t.Fatalf("seed %d, after %d changes: %+v gives %+v, want %+v", seed, at, put.Request, got, want)
				}
				if got.MustWrite() {
					certain++
				}
				if want.MustWrite() && random.IntN(4) == 0 {
					s.Admit(put)
				}
			}
			if at < len(changes) {
				s = s.Clone()
				s.Apply(changeStep(changes[at]), Maybe)
			}
		}
	}
	if certain < 2500 {
		t.Errorf("only %d writes are certain", certain)
	}
}
