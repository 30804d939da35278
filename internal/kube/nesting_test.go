package kube_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

// nested returns objects of a kind, in each encoding, in which count numbers lie at a depth.
func nested(kind string, depth, count int) map[string][]byte {
	arrays := func(levels int) string {
		return strings.Repeat("[", levels) + strings.Repeat("0,", count-1) + "0" + strings.Repeat("]", levels)
	}
	text := func(s string) string { return string([]byte{0x40 + byte(len(s))}) + s }
	const toFieldsV1 = 4 // metadata, managedFields, its item, fieldsV1
	return map[string][]byte{
		"json": []byte(`{"apiVersion":"v1","kind" : "` + kind + `","spec":` + arrays(depth-1) + "}"),
		"cbor": []byte("\xd9\xd9\xf7\xa3" + text("apiVersion") + text("v1") + text("kind") + text(kind) + text("spec") +
			strings.Repeat("\x81", depth-2) + "\x9f" + strings.Repeat("\x00", count) + "\xff"),
		"protobuf": envelope("v1", kind, message(1, message(1, "a"), message(17, message(7, message(1, arrays(depth-toFieldsV1)))))),
	}
}

func TestNestingLimits(t *testing.T) {
	key := []byte("/registry/configmaps/shop/a")
	for _, c := range []struct {
		depth, count int
		isDecoded    bool
	}{{100, 1, true}, {101, 1, false}, {100, 39_900, true}, {100, 40_000, false}} {
		for encoding, value := range nested("ConfigMap", c.depth, c.count) {
			view := kube.Show(key, value, hidden)
			if (view.Object != nil) != c.isDecoded || view.Secret {
				t.Errorf("%s, %+v: shown as an object %v, as a Secret %v", encoding, c, view.Object != nil, view.Secret)
			}
			// Decryption takes a value that is not well formed for the work of a wrong key.
			object := kube.Decode(key, value)
			if !object.IsWellFormed() {
				t.Errorf("%s, %+v: not well formed", encoding, c)
			}
			if c.isDecoded {
				continue
			}
			if manifest, err := kube.NewManifest(key, object, kube.World{}); err != nil || manifest.LeftOut != kube.Opaque {
				t.Errorf("%s, %+v: the manifest is left out as %q: %v", encoding, c, manifest.LeftOut, err)
			}
		}
	}
}

func TestANestedSecretStaysHidden(t *testing.T) {
	key := []byte("/only/the/value/says/so")
	// The parsers of CBOR and JSON give up at 1,000 and 10,000 levels.
	for _, depth := range []int{101, 2000, 20_000} {
		for encoding, value := range nested("Secret", depth, 1) {
			if view := kube.Show(key, value, hidden); !view.Secret || view.Object != nil {
				t.Errorf("%s at depth %d: %+v", encoding, depth, view)
			}
			if view := kube.Show(key, value, kube.Secrets{Shown: true}); view.Secret {
				t.Errorf("%s at depth %d: hidden though asked for", encoding, depth)
			}
			object := kube.Decode(key, value)
			if changes, ok := kube.ShowChanges(key, object, object, hidden); ok {
				t.Errorf("%s at depth %d: compared by field: %v", encoding, depth, changes)
			}
		}
	}
}

func TestATreeIsWrittenAsTheLibraryWould(t *testing.T) {
	const value = `{"\u003c\n":[[],{},[null,","],{"a":1.5,"b":{"c":true}}],"apiVersion":"v1","kind":"W"}`
	if got, err := json.Marshal(kube.Decode(nil, []byte(value)).Tree); err != nil || string(got) != value {
		t.Errorf("got %s: %v", got, err)
	}
}
