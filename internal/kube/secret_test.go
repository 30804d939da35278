package kube_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

var hidden = kube.Secrets{Placeholder: "(hidden)"}

// sample holds the parts of a Secret that no output may show.
type sample struct{ password, token, note string }

// newSample draws from letters that are also CBOR headers and protobuf tags, and varies the lengths,
// so that a decoder that has lost step has every chance to find it again.
func newSample(seed uint64) sample {
	random := rand.New(rand.NewPCG(seed, 1))
	draw := func() string {
		const letters = "ABCDEFGHIJKLMNOPQRSTUVWXZbjr2"
		text := make([]byte, 12+random.IntN(24))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	return sample{draw(), draw(), draw()}
}

func (s sample) applied() string { return `{"stringData":{"password":"` + s.password + `"}}` }

func message(number protowire.Number, parts ...string) string {
	tag := protowire.AppendTag(nil, number, protowire.BytesType)
	return string(protowire.AppendString(tag, strings.Join(parts, "")))
}

func entry(number protowire.Number, name, value string) string {
	return message(number, message(1, name), message(2, value))
}

func envelope(version, kind string, fields ...string) []byte {
	return []byte("k8s\x00" + entry(1, version, kind) + message(2, fields...) + message(3) + message(4))
}

func (s sample) encodings(t *testing.T) map[string][]byte {
	t.Helper()
	tree := map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": "Opaque",
		"data": map[string][]byte{"password": []byte(s.password), "token": []byte(s.token), "user": []byte(s.note)},
		"metadata": map[string]any{
			"name": "db", "namespace": "shop", "creationTimestamp": nil, "labels": map[string]string{"app": "web"},
			"annotations": map[string]string{"a": s.token, "note": s.note, lastApplied: s.applied()},
			"managedFields": []any{
				map[string]any{"manager": "kubectl", "fieldsV1": map[string]any{"f:data": struct{}{}}},
			},
		},
	}
	asJSON, err := json.Marshal(tree)
	if err != nil {
		t.Fatal(err)
	}
	mode, err := cbor.EncOptions{
		Sort: cbor.SortBytewiseLexical, String: cbor.StringToByteString,
		ByteSliceLaterFormat: cbor.ByteSliceLaterFormatBase64,
	}.EncMode()
	if err != nil {
		t.Fatal(err)
	}
	asCBOR, err := mode.Marshal(tree)
	if err != nil {
		t.Fatal(err)
	}
	metadata := message(1, message(1, "db"), message(2), message(3, "shop"), message(4), message(5, "6f1c"), "\x38\x00",
		message(8, "\x08\x80\xa0\xb0\xc0\x06\x10\x00"), entry(11, "app", "web"),
		entry(12, "a", s.token), entry(12, lastApplied, s.applied()), entry(12, "note", s.note), message(15),
		message(17, message(1, "kubectl"), message(7, message(1, `{"f:data":{}}`))))
	return map[string][]byte{
		"json": asJSON, "cbor": append([]byte("\xd9\xd9\xf7"), asCBOR...),
		"protobuf": envelope("v1", "Secret", metadata,
			entry(2, "password", s.password), entry(2, "token", s.token), entry(2, "user", s.note),
			message(3, "Opaque")),
	}
}

// pieces returns every run of five secret bytes, and how six look in base64.
func (s sample) pieces() (pieces []string) {
	for _, secret := range []string{s.password, s.token, s.note} {
		for i := 0; i+6 <= len(secret); i++ {
			encoded := base64.StdEncoding.EncodeToString([]byte(secret[i : i+6]))
			pieces = append(pieces, secret[i:i+5], secret[i+1:i+6], encoded)
		}
	}
	return pieces
}

// damaged yields every single-bit flip of some bytes, and every cut of their start or end.
func damaged(intact []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for at := range intact {
			if !yield(fmt.Sprint("cut at ", at), intact[:at]) || !yield(fmt.Sprint("cut before ", at), intact[at:]) {
				return
			}
			for bit := range 8 {
				flipped := bytes.Clone(intact)
				flipped[at] ^= 1 << bit
				if !yield(fmt.Sprintf("flip of bit %d.%d", at, bit), flipped) {
					return
				}
			}
		}
	}
}

// shown is all that a report may print of a value, alone and against its intact version.
func shown(t *testing.T, key, value, intact []byte) string {
	t.Helper()
	view := kube.Show(key, value, hidden)
	parts := []any{view.Object}
	if !view.Secret {
		parts = append(parts, value, string(value))
	}
	o := kube.Decode(key, value)
	if o != nil {
		changes, _ := kube.ShowChanges(key, kube.Decode(key, intact), o, hidden)
		parts = append(parts, o.Kind, o.Namespace, o.Name, changes)
	}
	text, err := json.Marshal(parts)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestDamageNeverUnmasksASecret(t *testing.T) {
	prefixes := []string{"/registry/", "/tenant-a/", "/a/b/", "tenant/", "/", ""}
	for seed, prefix := range prefixes {
		s, key := newSample(uint64(seed)), []byte(prefix+"secrets/shop/db")
		pieces := s.pieces()
		for encoding, intact := range s.encodings(t) {
			check := func(damage string, key, value []byte) {
				text := shown(t, key, value, intact)
				if slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(text, piece) }) {
					t.Fatalf("seed %d, %s under %q, %s: %s", seed, encoding, key, damage, text)
				}
			}
			for damage, value := range damaged(intact) {
				check(damage, key, value)
			}
			for damage, key := range damaged(key) {
				check("key "+damage, key, intact)
				if encoding != "json" { // whose kind comes after the data here
					check("value cut and key "+damage, key, intact[:len(intact)-9])
				}
			}
		}
	}
}

func TestIntactSecretShowsMetadataAndNames(t *testing.T) {
	key, s := []byte("/tenant-a/secrets/shop/db"), newSample(1)
	for encoding, value := range s.encodings(t) {
		text := shown(t, key, value, value)
		for _, want := range []string{`"password":"(hidden`, lastApplied, `"app":"web"`, "Opaque", "f:data", "shop"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %s: %s", encoding, want, text)
			}
		}
		if view := kube.Show(key, value[:len(value)-1], kube.Secrets{Shown: true}); view.Secret {
			t.Errorf("%s stays hidden although secrets are asked for", encoding)
		}
		rotated := sample{s.password, s.token, "other"}.encodings(t)[encoding]
		changes, _ := kube.ShowChanges(key, kube.Decode(key, value), kube.Decode(key, rotated), hidden)
		if len(changes) != 2 || !slices.Equal(changes[0].Path, []string{"data", "user"}) {
			t.Errorf("%s: want data.user and an annotation to differ, got %v", encoding, changes)
		}
	}
}

func TestWhatCountsAsASecret(t *testing.T) {
	for _, c := range []struct {
		key, value string
		want       bool
	}{
		{"/app/config", "plain", false},
		{"/app/secrets", "plain", false},
		{"/app/nosecrets/db", "plain", false},
		{"/app/secrets/db", "plain", true},
		{"/app/manifest", "kind: Secret\ndata: {}\n", true},
		{"/a/secrets/shop/db", "k8s:enc:aescbc:v1:key:...", false},
		{"/a/configmaps/secrets/db", string(envelope("v1", "ConfigMap")), false},
		{"/a/example.com/widgets/secrets/db", `{"apiVersion":"example.com/v1","kind":"Widget"}`, false},
	} {
		if got := kube.Show([]byte(c.key), []byte(c.value), hidden).Secret; got != c.want {
			t.Errorf("%s = %q: secret is %v", c.key, c.value, got)
		}
	}
}

func TestStoredSecretsAreIntact(t *testing.T) {
	intact := 0
	for _, record := range storedByKubernetes(t) {
		view := kube.Show(record.Key, record.Value, hidden)
		if view.Object == nil {
			t.Errorf("%s at revision %d cannot be shown", record.Key, record.Revision)
		} else if view.Secret {
			intact++
		}
	}
	if intact == 0 {
		t.Error("found no Secret")
	}
}
