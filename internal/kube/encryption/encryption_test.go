package encryption

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored returns the configuration of a real kube-apiserver, and one value that it sealed with each provider.
func stored(t testing.TB) (config []byte, values map[string][]byte) {
	folder := fixtures.Unpack(t, "story/namespace")
	config, err := os.ReadFile(folder + "/encryption.yaml")
	must(t, err)
	content, err := os.ReadFile(folder + "/backup.db")
	must(t, err)
	db, err := bolt.Open(t.Context(), strings.NewReader(string(content)), int64(len(content)))
	must(t, err)
	values = map[string][]byte{}
	_, err = db.Records(t.Context(), func(r *bolt.Record) error {
		if ref, _ := kube.ParseKey(r.Key); IsEncrypted(r.Value) && ref.Namespace == "payments" && ref.Name != "kube-root-ca.crt" {
			values[string(r.Key)] = []byte(string(r.Value))
		}
		return nil
	})
	if must(t, err); len(values) != 3 {
		t.Fatalf("found %d values", len(values))
	}
	return config, values
}

func TestAWrongKeyIsNamedAndYieldsNothing(t *testing.T) {
	config, values := stored(t)
	var right, wrong Keyring
	must(t, right.AddConfig(config))
	random := rand.NewChaCha8([32]byte{})
	for _, key := range right.keys {
		// Enough for some to pass the padding of aescbc.
		for range 1500 {
			key.secret = make([]byte, 32)
			_, _ = random.Read(key.secret)
			wrong.keys = append(wrong.keys, key)
		}
	}
	both := Keyring{append(wrong.keys, right.keys...)}
	for key, value := range values {
		if plain, err := both.Open([]byte(key), value); err != nil || kube.Decode([]byte(key), plain).Namespace != "payments" {
			t.Errorf("%s: %v", key, err)
		}
		for want, keys := range map[Problem]*Keyring{WrongKey: &wrong, MissingKey: nil} {
			plain, err := keys.Open([]byte(key), value)
			failure, _ := errors.AsType[*Error](err)
			if plain != nil || failure == nil || failure.Problem != want || !strings.Contains(string(config), failure.Name+`", `) &&
				!strings.Contains(string(config), failure.Name+", ") {
				t.Errorf("%s: got %v, want problem %d", key, err, want)
			}
		}
	}
}

func TestKMSNamesItsKey(t *testing.T) {
	_, err := new(Keyring).Open(nil, []byte("k8s:enc:kms:v2:vault:\x0a\x02ab\x12\x05key-7\x1a\x01x"))
	if err == nil || err.Error() != `only the KMS provider "vault" can open it, with its key "key-7"` {
		t.Errorf("got %v", err)
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	for _, config := range []string{
		"kind: EncryptionConfiguration\nresources: CANARY", "CANARY", "kind: CANARY", "{CANARY",
		"kind: EncryptionConfig\nresources: [{providers: [{aescbc: {keys: [{name: a, secret: CANARY!}]}}]}]",
		"kind: EncryptionConfig\nresources: [{providers: [{secretbox: {keys: [{name: a, secret: CANARYAA}]}}]}]",
	} {
		if err := new(Keyring).AddConfig([]byte(config)); err == nil || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%q gives %v", config, err)
		}
	}
}

func TestTheTokenOfK3sOpensItsConfiguration(t *testing.T) {
	config, values := stored(t)
	secret, err := pbkdf2.Key(sha1.New, "pass:word", []byte("0123abcd"), 4096, 32)
	must(t, err)
	block, err := aes.NewCipher(secret)
	must(t, err)
	mode, err := cipher.NewGCMWithRandomNonce(block)
	must(t, err)
	token, err := ParseToken("K10ab12::server:pass:word\r\n")
	if must(t, err); string(token.Key()) != "/bootstrap/ae1aa8be6984" {
		t.Errorf("the key is %s", token.Key())
	}
	for _, form := range []string{`{"Timestamp": "2026-03-09T12:00:00Z", "Content": %q}`, "%q"} {
		files := fmt.Sprintf(`{"ServerCAKey": {}, "EncryptionConfig": `+form+`}`, base64.StdEncoding.EncodeToString(config))
		value := []byte("0123abcd:" + base64.StdEncoding.EncodeToString(mode.Seal(nil, nil, []byte(files), nil)))
		var keys Keyring
		if keys.AddBootstrap(Token{"other"}, value) == nil {
			t.Error("another token opens it")
		}
		must(t, keys.AddBootstrap(token, value))
		for key, value := range values {
			_, err := keys.Open([]byte(key), value)
			must(t, err)
		}
	}
}

func FuzzConfigAndValue(f *testing.F) {
	config, values := stored(f)
	for key, value := range values {
		f.Add(config, []byte(key), value)
	}
	f.Fuzz(func(t *testing.T, config, key, value []byte) {
		var keys Keyring
		_, _ = keys.AddConfig(config), keys.AddBootstrap(Token{"a"}, value[:min(len(value), 60)])
		if plain, err := keys.Open(key, value); err == nil && IsEncrypted(value) && kube.Decode(key, plain) == nil {
			t.Errorf("opened to %q", plain)
		}
	})
}
