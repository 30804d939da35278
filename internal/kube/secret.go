package kube

import (
	"bytes"
	"regexp"
	"slices"
)

// hiddenName stands in place of a name that could be part of a Secret's data.
const hiddenName = "(hidden)"

// Secrets says how the data of Secrets is treated. The zero value hides it.
type Secrets struct {
	Shown       bool
	Placeholder string // stands in place of each hidden value
}

// View is what may be shown of a value.
type View struct {
	// Object is nil if the value is no Kubernetes object, or if none of its fields may be shown.
	Object *Object
	// Secret is set if the value's bytes must not be shown.
	Secret bool
}

// Show decodes a value for display. Unless secrets are shown, an intact Secret keeps only its
// metadata and the names of its data, and anything else that may be a Secret keeps nothing.
func Show(key, value []byte, secrets Secrets) View {
	o := Decode(key, value)
	if o != nil && o.Encoding != Encrypted && !o.hasTree() {
		return View{Secret: !secrets.Shown && (IsSecret(key, o) || mentionsSecretKind(value))}
	}
	switch {
	case secrets.Shown:
		return View{Object: o}
	case o == nil:
		return View{Secret: IsSecret(key, nil) || mentionsSecretKind(value)}
	case !IsSecret(key, o):
		return View{Object: o}
	case !o.isIntactSecret:
		return View{Secret: true}
	}
	o.Tree = mask{placeholder: secrets.Placeholder, isCBOR: o.Encoding == CBOR}.node(nil, o.Tree)
	return View{Object: o, Secret: true}
}

// ShowChanges is Changes for display, under the rule of Show. It reports false if the objects
// cannot be compared field by field: one has no tree, or even its field names could hold a
// Secret's data. It changes neither object.
func ShowChanges(key []byte, before, after *Object, secrets Secrets) ([]Change, bool) {
	if !before.hasTree() || !after.hasTree() {
		return nil, false
	}
	involvesSecret := IsSecret(key, before) || IsSecret(key, after)
	if secrets.Shown || !involvesSecret {
		return Changes(before.Tree, after.Tree), true
	}
	if !before.isIntactSecret || !after.isIntactSecret {
		return nil, false
	}
	m := mask{placeholder: secrets.Placeholder, isCBOR: before.Encoding == CBOR || after.Encoding == CBOR}
	changes := Changes(before.Tree, after.Tree)
	for i, c := range changes {
		changes[i] = Change{Path: m.path(c.Path), Before: m.node(c.Path, c.Before), After: m.node(c.Path, c.After)}
	}
	return changes, true
}

// IsSecret reports whether a value is, or may once have been, a Secret. o may be nil.
//
// The key and the value are two witnesses, and either suffices, since damage may have hit the other.
// kube-apiserver's etcd prefix can be any path, so a segment "secrets" counts wherever it stands
// in the key, unless the value is plainly another kind of object in a namespace of that name.
func IsSecret(key []byte, o *Object) bool {
	switch {
	case o != nil && o.Encoding == Encrypted:
		return false
	case o != nil && o.Kind == "Secret", Resource(key) == "secrets":
		return true
	case o != nil && o.isOtherKind():
		return false
	}
	return bytes.HasPrefix(key, []byte("secrets/")) || bytes.Contains(key, []byte("/secrets/"))
}

// isOtherKind reports whether the object's type is too far from "v1 Secret" to be damage.
func (o *Object) isOtherKind() bool {
	version := o.Tree.at("apiVersion").text()
	_, isBuiltIn := schema().Kinds[version+" "+o.Kind]
	return isBuiltIn || groupVersion.MatchString(version)
}

var secretKindInJSON = regexp.MustCompile(`"kind"\s*:\s*"Secret"`)

// mentionsSecretKind looks for a Secret's kind in a value that does not decode, as protobuf, JSON,
// CBOR and YAML spell it.
func mentionsSecretKind(value []byte) bool {
	spellings := []string{"\x12\x06Secret", "kind\x46Secret", "kind\x66Secret", "kind: Secret\n"}
	return slices.ContainsFunc(spellings, func(s string) bool { return bytes.Contains(value, []byte(s)) }) ||
		secretKindInJSON.Match(value)
}

// mask copies parts of an intact Secret without its data.
type mask struct {
	placeholder string
	isCBOR      bool
}

// holdsData reports whether the field at a path is a map of secret values. Annotations are one:
// kubectl copies the whole Secret into them.
func holdsData(path []string) bool {
	return slices.Equal(path, []string{"data"}) || slices.Equal(path, []string{"stringData"}) ||
		slices.Equal(path, []string{"metadata", "annotations"})
}

func (m mask) node(path []string, n *Node) *Node {
	switch {
	case n == nil:
		return nil
	case len(path) > 0 && holdsData(path[:len(path)-1]):
		return scalar(m.placeholder)
	case n.Fields == nil:
		return n
	}
	masked := &Node{Fields: map[string]*Node{}}
	for name, field := range n.Fields {
		masked.Fields[m.name(path, name)] = m.node(append(slices.Clip(path), name), field)
	}
	return masked
}

func (m mask) path(path []string) []string {
	masked := make([]string, len(path))
	for i, name := range path {
		masked[i] = m.name(path[:i], name)
	}
	return masked
}

func (m mask) name(parent []string, name string) string {
	if m.isCBOR && holdsData(parent) && !isCertainCBORName(parent, name) {
		return hiddenName
	}
	return name
}
