package kube

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// What a real API server makes of the other kinds is tested by make undelete.
func TestManifestsOfWhatNeedsNodes(t *testing.T) {
	const claim = `"kind": "PersistentVolumeClaim", "spec": {"volumeName": "%s"}`
	world := World{
		Live: func(key []byte) *Object {
			return map[string]*Object{"/registry/persistentvolumes/kept": {}}[string(key)]
		},
		Deleted: func([]byte) *Object { return nil },
	}
	for fields, want := range map[string]string{
		fmt.Sprintf(claim, "kept"):                                       "[volume-released] spec: volumeName: kept",
		fmt.Sprintf(claim, "gone"):                                       "[volume-gone] spec: {}",
		`"kind": "Pod", "status": {"phase": "Succeeded"}`:                "finished[]",
		`"kind": "Pod", "spec": {"nodeName": "a", "hostname": "b"}`:      "[] spec: hostname: b",
		`"kind": "PersistentVolume", "spec": {"claimRef": {"uid": "1"}}`: "[] spec: claimRef: {}",
		`"kind": "Secret", "type": "kubernetes.io/service-account-token", "data": {"token": "YQ=="}`: "[token-dropped] type: " +
			"kubernetes.io/service-account-token",
	} {
		key := []byte("/registry/things/shop/a")
		m, err := NewManifest(key, Decode(key, []byte(`{"apiVersion": "v1", `+fields+`}`)), world)
		words := strings.Fields(string(m.YAML))
		if got := strings.TrimSpace(fmt.Sprint(m.LeftOut, m.Edits, " ", strings.Join(words[min(len(words), 4):], " "))); err != nil || got != want {
			t.Errorf("%s gives %q, %v; want %q", fields, got, err, want)
		}
	}
}

func TestKeysOfEachShape(t *testing.T) {
	for key, want := range map[string]string{
		"/registry/services/specs/shop/web": "Service shop web", "/registry/minions/a": "Node  a",
		"/registry/networkpolicies/shop/a": "NetworkPolicy shop a", "/kubernetes.io/ingress/shop/a": "Ingress shop a",
		"/registry/example.com/pods/shop/a":                              "pods.example.com shop a",
		"/registry/apiextensions.k8s.io/customresourcedefinitions/a.b.c": "CustomResourceDefinition  a.b.c",
		"/registry/health": "", "/app/pods/shop/a": "",
	} {
		got := ""
		if ref, ok := ParseKey([]byte(key)); ok {
			got = ref.Kind() + " " + ref.Namespace + " " + ref.Name
		}
		if got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
}

func FuzzStampsAndManifest(f *testing.F) {
	f.Add([]byte(`{"apiVersion": "v1", "kind": "Service", "metadata": {"creationTimestamp": "2026-03-09T12:00:00Z"}, "spec": {"ports": [{"port": 1}]}}`))
	f.Add([]byte("k8s\x00\x0a\x09\x0a\x02v1\x12\x03Pod\x12\x0a\x0a\x08\x42\x06\x08\x80\x80\x80\xc8\x06"))
	none := func([]byte) *Object { return nil }
	f.Fuzz(func(t *testing.T, value []byte) {
		if stamps := StampsOf(value); stamps.Latest() != plausible(stamps.Latest()) {
			t.Errorf("its time is %s", stamps.Latest())
		}
		key := []byte("/registry/pods/shop/a")
		if m, err := NewManifest(key, Decode(key, value), World{Live: none, Deleted: none}); err == nil && m.YAML != nil {
			if _, err := yaml.YAMLToJSON(m.YAML); err != nil && !strings.Contains(string(m.YAML), "<<") {
				t.Errorf("%v: %s", err, m.YAML)
			}
		}
	})
}

func TestCustomResourcesKeepWhatIsTheirOwn(t *testing.T) {
	key := []byte("/registry/example.com/widgets/shop/a")
	const widget = `{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"<<": {"a": 1}}, "status": 1}`
	for spec, want := range map[string]string{
		`{}`:                               `[] {"<<":{"a":1}} 1`,
		`{"subresources": {"status": {}}}`: `[] {"<<":{"a":1}} `,
		``:                                 `[definition-gone] {"<<":{"a":1}} `,
	} {
		find := func(key []byte) *Object {
			if spec == "" {
				return nil
			}
			return Decode(key, []byte(`{"apiVersion": "v1", "kind": "CustomResourceDefinition", "spec": `+spec+`}`))
		}
		m, err := NewManifest(key, Decode(key, []byte(widget)), World{Live: find, Deleted: find})
		asJSON, _ := yaml.YAMLToJSON(m.YAML)
		var got struct{ Spec, Status json.RawMessage }
		err = cmp.Or(err, json.Unmarshal(bytes.ReplaceAll(asJSON, []byte(`\u003c`), []byte("<")), &got))
		if text := fmt.Sprintf("%v %s %s", m.Edits, got.Spec, got.Status); err != nil || text != want {
			t.Errorf("with the definition %s: %s, %v; want %s", spec, text, err, want)
		}
	}
}
