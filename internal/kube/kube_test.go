package kube_test

import (
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

func TestFieldsThatDiffer(t *testing.T) {
	const pod = "k8s\x00\x0a\x09\x0a\x02v1\x12\x03Pod\x12\x08\x0a\x03\x0a\x01a"
	const cbor = "\xd9\xd9\xf7\xa3\x44kind\x41W\x4aapiVersion\x42v1\x44size"
	for want, values := range map[string][2]string{
		"#99":  {pod + "\x98\x06\x01", pod + "\x98\x06\x02"},
		"size": {cbor + "\x01", cbor + "\x02"},
		"big": {
			`{"kind":"W","apiVersion":"v1","big":9007199254740992}`,
			`{"kind":"W","apiVersion":"v1","big":9007199254740993}`,
		},
	} {
		key := []byte("/registry/x/a")
		a, b := kube.Decode(key, []byte(values[0])), kube.Decode(key, []byte(values[1]))
		if changes := kube.Changes(a.Tree, b.Tree); len(changes) != 1 || !slices.Contains(changes[0].Path, want) {
			t.Errorf("want a change in %s, got %+v", want, changes)
		}
	}
}
