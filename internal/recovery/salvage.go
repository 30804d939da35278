package recovery

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/recovery/dbfile"
)

// salvageRows returns what the source's pages hold of users, roles and leases, if its tree has lost any.
func (r *rebuild) salvageRows(ctx context.Context) (*dbfile.Rows, error) {
	m := r.state.Source.Member
	if m == nil || m.DB.CanRead("lease") && !r.lacksAuth() {
		return &dbfile.Rows{}, nil
	}
	return dbfile.SalvageRows(ctx, m.DB.Store)
}

func (r *rebuild) lacksAuth() bool {
	m := r.state.Source.Member
	return m != nil && (!m.DB.CanRead("authUsers") || !m.DB.CanRead("authRoles"))
}

// mendAuth fills unreadable users and roles from salvaged rows, or else from other dbs. With auth on and no root,
// nobody could ever mend them, so auth is then turned off.
func (r *rebuild) mendAuth(ctx context.Context, salvaged *dbfile.Rows) error {
	if !r.lacksAuth() {
		return nil
	}
	s, count := r.state, r.adoptAuth(salvaged)
	hasRoot := func() bool { return slices.Contains(s.Auth.Users["root"], "root") }
	for _, m := range r.olderDBs() {
		// An older db would also bring back those that were deleted since.
		if count > 0 && (hasRoot() || !s.Auth.Enabled) {
			break
		}
		credentials, err := dbfile.CredentialsOf(ctx, m.DB.Store)
		if err != nil {
			return err
		}
		count += r.adoptAuth(&dbfile.Rows{Users: m.DB.State.Auth.Users, Roles: m.DB.State.Auth.Roles, Credentials: credentials})
	}
	if count > 0 {
		r.fallShort(Shortfall{Kind: SalvagedAuth, Count: count})
	}
	if s.Auth.Enabled && !hasRoot() {
		s.Auth.Enabled = false
		r.fallShort(Shortfall{Kind: AuthTurnedOff})
	}
	return nil
}

// adoptAuth adds the users and roles that the state lacks and its db may have lost, and counts them.
func (r *rebuild) adoptAuth(rows *dbfile.Rows) (count int) {
	s, db := r.state, r.state.Source.Member.DB
	for name, roles := range rows.Users {
		if _, has := s.Auth.Users[name]; !has && !db.CanRead("authUsers") {
			s.Auth.Users[name], count = roles, count+1
			s.Credentials.Adopt(name, rows.Credentials)
		}
	}
	for name, permissions := range rows.Roles {
		if _, has := s.Auth.Roles[name]; !has && !db.CanRead("authRoles") {
			s.Auth.Roles[name], count = permissions, count+1
		}
	}
	return count
}
