package kube

import (
	"bytes"
	"cmp"
	"path"
	"strings"
	"sync"
)

// CompactorKey is the key that kube-apiserver rewrites before each compaction, whatever its prefix.
const CompactorKey = "compact_rev_key"

// Ref is the object that a key stands for.
type Ref struct {
	// Resource is the plural that the API uses. Group is empty where the key does not spell it, as for most
	// built-in kinds.
	Resource, Group string
	Namespace, Name string
}

// storedAs lists the resources that Kubernetes stores under another name.
var storedAs = map[string]string{
	"minions": "nodes", "controllers": "replicationcontrollers", "ingress": "ingresses",
	"services/specs": "services", "services/endpoints": "endpoints",
}

// ParseKey reports false unless the key is ROOT/[GROUP/]RESOURCE/[NAMESPACE/]NAME.
func ParseKey(key []byte) (ref Ref, ok bool) {
	if Resource(key) == "" {
		return Ref{}, false
	}
	segments := strings.Split(string(key), "/")[2:]
	ref.Resource, segments = segments[0], segments[1:]
	switch {
	case len(segments) < 2:
	case strings.Contains(ref.Resource, "."):
		ref.Group, ref.Resource, segments = ref.Resource, segments[0], segments[1:]
	case ref.Resource == "services":
		ref.Resource, segments = "services/"+segments[0], segments[1:]
	}
	ref.Resource = cmp.Or(storedAs[ref.Resource], ref.Resource)
	switch len(segments) {
	case 1:
		ref.Name = segments[0]
	case 2:
		ref.Namespace, ref.Name = segments[0], segments[1]
	}
	return ref, ref.Name != ""
}

// IsNamespace reports whether the object is a Namespace.
func (r Ref) IsNamespace() bool { return r.Resource == "namespaces" && r.Group == "" }

// NamespaceNamedBy returns the name of the Namespace that a key stands for, or "".
func NamespaceNamedBy(key []byte) string {
	for _, prefix := range []string{"/registry/namespaces/", "/kubernetes.io/namespaces/"} {
		if name, ok := bytes.CutPrefix(key, []byte(prefix)); ok {
			return string(name)
		}
	}
	return ""
}

// Scope is the namespace that the object is in, or that it is.
func (r Ref) Scope() string {
	if r.IsNamespace() {
		return r.Name
	}
	return r.Namespace
}

var kindOfResource = sync.OnceValue(func() map[string]string {
	kinds := map[string]string{}
	for known := range schema().Kinds {
		_, kind, _ := strings.Cut(known, " ")
		plural := strings.ToLower(kind) + "s"
		switch {
		case kind == "Endpoints":
			plural = "endpoints"
		case strings.HasSuffix(kind, "s"):
			plural = strings.ToLower(kind) + "es"
		case strings.HasSuffix(kind, "y"):
			plural = strings.TrimSuffix(plural, "ys") + "ies"
		}
		kinds[plural] = kind
	}
	return kinds
})

// IsCustom reports whether the resource is not one of Kubernetes' own.
func (r Ref) IsCustom() bool {
	return kindOfResource()[r.Resource] == "" || r.Group != "" && !strings.HasSuffix(r.Group, ".k8s.io")
}

// Kind names what the object is: "Deployment", or as kubectl takes a custom resource, "widgets.example.com".
func (r Ref) Kind() string {
	if r.IsCustom() {
		return strings.TrimSuffix(r.Resource+"."+r.Group, ".")
	}
	return kindOfResource()[r.Resource]
}

// IsChurn reports whether a key is one that a healthy cluster rewrites or drops all the time, and that
// nobody misses: a Lease, an Event, or kube-apiserver's own bookkeeping.
func IsChurn(key []byte) bool {
	switch Resource(key) {
	case "leases", "events", "masterleases", "peerserverleases":
		return true
	}
	return string(key) == CompactorKey
}

// KeyBeside returns the key of a built-in object in the same cluster as another key. stored is the resource as
// keys spell it, and namespace may be empty.
func KeyBeside(other []byte, stored, namespace, name string) []byte {
	root := "/registry"
	if !strings.HasPrefix(string(other), root+"/") {
		root = "/kubernetes.io" // OpenShift keeps only its own kinds under /openshift.io
	}
	return []byte(path.Join(root, stored, namespace, name))
}
