package redact_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func TestAKeyFileIsTheSameHoweverItWasSaved(t *testing.T) {
	const key = "0123456789abcdef0123"
	ids := map[[16]byte]bool{}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(key+"\n", ""), "\x00") + "\x00"
	for _, content := range []string{
		key, key + "\n", key + " \r\n\r\n", "\ufeff" + key, utf16, key + "\u00e9", key + "e\u0301",
	} {
		path := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		secret, err := redact.ReadSecret(path)
		if err != nil {
			t.Fatal(err)
		}
		ids[secret.ID()] = true
	}
	if len(ids) != 2 {
		t.Errorf("got %d secrets from the spellings of two keys", len(ids))
	}
}

func TestWhatIsPrintedCanBeTyped(t *testing.T) {
	for _, key := range []string{"/a b", "\x00\xff", "\x1b[2J", `"quoted"`, " edge", "\u202eevil", `back\x00slash`} {
		printed := redact.Printable(key)
		if string(redact.Typed(printed)) != key || redact.Defuse(printed) != printed {
			t.Errorf("%q is printed as %s", key, printed)
		}
	}
}
