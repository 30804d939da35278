package redact_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func secretOf(t *testing.T, letter string) *redact.Secret {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(strings.Repeat(letter, 16)), 0o600); err != nil {
		t.Fatal(err)
	}
	secret, err := redact.ReadSecret(path)
	if err != nil {
		t.Fatal(err)
	}
	return secret
}

func TestAliasesAreNumberedInOrderOfAppearance(t *testing.T) {
	p := &redact.Policy{Anonymize: true}
	for _, c := range []struct{ got, want string }{
		{p.KeyText([]byte("/registry/secrets/shop/db")), "/registry/secrets/k-1/k-2"},
		{p.KeyText([]byte("/registry/acme.io/db")), "/registry/k-3/k-2"},
		{p.KeyText([]byte("/shop//db/")), "/k-1//k-2/"},
		{p.Name(redact.User, "shop"), "user-1"},
		{p.Name(redact.User, ""), ""},
		{p.File("0000000000000001-00000000000000ff.wal"), "0000000000000001-00000000000000ff.wal"},
		{p.File("acme.db"), "path-1"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	want := map[string]string{"k-1": "shop", "k-2": "db", "k-3": "acme.io", "user-1": "shop", "path-1": "acme.db"}
	if got := p.Aliases(); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestKeyedAliasesDependOnlyOnTheSecret(t *testing.T) {
	first := &redact.Policy{Anonymize: true, Secret: secretOf(t, "a")}
	second := &redact.Policy{Anonymize: true, Secret: secretOf(t, "a"), Remember: true}
	other := &redact.Policy{Anonymize: true, Secret: secretOf(t, "b")}
	second.Name(redact.User, "earlier")
	alias := first.Name(redact.User, "root")
	if second.Name(redact.User, "root") != alias || other.Name(redact.User, "root") == alias {
		t.Errorf("%s must come from the same secret, and from no other", alias)
	}
	if len(first.Aliases()) != 0 || second.Aliases()[alias] != "root" {
		t.Errorf("remembered %v and %v", first.Aliases(), second.Aliases())
	}
	var sum [16]byte
	if sealed := first.Secret.Seal(sum); sealed != second.Secret.Seal(sum) || sealed == other.Secret.Seal(sum) {
		t.Errorf("%x must come from the same secret, and from no other", sealed)
	}
}

func TestZeroPolicyShowsNamesAndHidesSecrets(t *testing.T) {
	var p redact.Policy
	if got := p.Name(redact.Member, "m1\x1b[2J"); got != `"m1\x1b[2J"` {
		t.Errorf("got %s", got)
	}
	if got := p.Secrets(); got.Shown || got.Placeholder != "(hidden)" {
		t.Errorf("got %+v", got)
	}
	p.SecretsHint = "ask"
	if got := p.Secrets().Placeholder; got != "(hidden; ask)" {
		t.Errorf("got %s", got)
	}
}
