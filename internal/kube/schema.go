package kube

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

//go:embed table.json.gz
var packedTable []byte

type field struct {
	Name     string `json:"n"` // empty if inlined
	Type     string `json:"t"`
	Shape    string `json:"s"` // list, map or empty
	OmitZero bool   `json:"o"`
}

type table struct {
	Kinds     map[string]string // "apps/v1 Deployment" to its message
	Messages  map[string]map[int]field
	Resources []string
	names     map[string]bool
}

var schema = sync.OnceValue(func() *table {
	t := &table{names: map[string]bool{"apiVersion": true, "kind": true}}
	plain, err := gzip.NewReader(bytes.NewReader(packedTable))
	if err == nil {
		err = json.NewDecoder(plain).Decode(t)
	}
	if err != nil {
		panic("the embedded Kubernetes table is broken: " + err.Error())
	}
	// Kubernetes stores a few things under names that are not their resource's.
	t.Resources = append(t.Resources,
		"minions", "masterleases", "ranges", "controllers", "ingress", "apiextensions.k8s.io", "apiregistration.k8s.io")
	for _, fields := range t.Messages {
		for _, f := range fields {
			t.names[f.Name] = true
		}
	}
	return t
})

// IsFieldName reports whether a built-in kind has a field of this name.
func IsFieldName(name string) bool { return schema().names[name] }

// IsBuiltIn reports whether kind is one of Kubernetes' own.
func IsBuiltIn(kind string) bool {
	for known := range schema().Kinds {
		if strings.HasSuffix(known, " "+kind) {
			return true
		}
	}
	return false
}

// Resource returns the part of a Kubernetes key that names its resource, or "".
func Resource(key []byte) string {
	for _, root := range []string{"/registry/", "/kubernetes.io/", "/openshift.io/"} {
		if rest, ok := bytes.CutPrefix(key, []byte(root)); ok {
			resource, _, _ := bytes.Cut(rest, []byte("/"))
			return string(resource)
		}
	}
	return ""
}

// PublicSegments is how many of a key's slash-separated segments are the same in every Kubernetes
// cluster: 3 for /registry/secrets/shop/db, counting the empty one in front.
func PublicSegments(key []byte) int {
	switch resource := Resource(key); {
	case resource == "":
		return 0
	case slices.Contains(schema().Resources, resource):
		return 3
	}
	return 2
}

// Prefix returns the start of a key under which it is counted: its Kubernetes resource, or else
// its first two levels.
func Prefix(key []byte) []byte {
	levels := 2
	if resource := Resource(key); strings.Contains(resource, ".") {
		levels = 3 // a group, followed by the resource
	}
	end := 0
	for at := 1; at < len(key) && levels > 0; at++ {
		if key[at] == '/' {
			end, levels = at+1, levels-1
		}
	}
	return key[:end]
}
