// Package incidenttest opens and analyses evidence for the tests of other packages.
package incidenttest

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/digest"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Must fails the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Args unpacks a fixture and returns its members as arguments. Those of a trap are its one folder.
func Args(t testing.TB, name string) []string {
	t.Helper()
	folder := fixtures.Unpack(t, name)
	if strings.HasPrefix(name, "traps/") {
		return []string{folder}
	}
	return fixtures.Load(t, name).ArgsIn(folder)
}

// Open opens evidence until the test ends.
func Open(t testing.TB, arguments ...string) *evidence.Set {
	t.Helper()
	set, err := evidence.Open(t.Context(), arguments, evidence.Options{Limits: evidence.DefaultLimits})
	Must(t, err)
	t.Cleanup(set.Close)
	return set
}

// Analyze analyses evidence as the compare command does.
func Analyze(t testing.TB, arguments ...string) *incident.Incident {
	t.Helper()
	options := incident.Options{Policy: &redact.Policy{}, Departures: true}
	in, err := incident.Analyze(t.Context(), Open(t, arguments...), options)
	Must(t, err)
	return in
}

// Fixture is Analyze for all members of a fixture.
func Fixture(t testing.TB, name string) *incident.Incident {
	t.Helper()
	return Analyze(t, Args(t, name)...)
}

// Of analyses members that were made in memory. They must have keys, and share one table.
func Of(t testing.TB, members ...*member.Member) *incident.Incident {
	t.Helper()
	checked := make([]crosscheck.Checked, len(members))
	for i, m := range members {
		checked[i].Member = m
		if m.Log != nil {
			var err error
			checked[i].Own, err = logcheck.Check(t.Context(), m, logcheck.Options{})
			Must(t, err)
		}
	}
	comparison, err := crosscheck.Compare(t.Context(), checked, crosscheck.Options{})
	Must(t, err)
	return &incident.Incident{Comparison: comparison, Table: members[0].DB.History.Table}
}

// Named returns the member of a name.
func Named(t testing.TB, in *incident.Incident, name string) *incident.Member {
	t.Helper()
	found := in.Where(func(m *incident.Member) bool { return m.Name == name })
	if len(found) != 1 {
		t.Fatalf("%s is not one of %v", name, crosscheck.Names(in.Members))
	}
	return found[0]
}

// Key writes a key file, and returns its path and the policy that uses it.
func Key(t testing.TB, content string) (string, *redact.Policy) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	secret, err := redact.ReadSecret(path)
	Must(t, err)
	return path, &redact.Policy{Secret: secret}
}

// Digest writes a member's digest, and returns it as an argument that keeps the member's name.
func Digest(t testing.TB, m *incident.Member, policy *redact.Policy) string {
	t.Helper()
	var stored bytes.Buffer
	Must(t, digest.Write(t.Context(), &stored, m.Checked, policy))
	path := filepath.Join(t.TempDir(), "digest")
	Must(t, os.WriteFile(path, stored.Bytes(), 0o600))
	return m.Name + "=" + path
}
