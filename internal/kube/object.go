// Package kube decodes the objects that Kubernetes stores in etcd, and finds the fields in which
// two of them differ.
//
// Protobuf is decoded with a generated table of all built-in kinds (see gen). A field that the
// table lacks appears under its number, so that it cannot make two values look equal.
package kube

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// Encoding is how an object is stored.
type Encoding string

// The encodings.
const (
	Protobuf  Encoding = "protobuf"
	JSON      Encoding = "json"
	CBOR      Encoding = "cbor"
	Encrypted Encoding = "encrypted"
)

// Object is a decoded value.
type Object struct {
	Encoding Encoding
	// Kind is empty for an encrypted value. Namespace and Name are set only if the key spells them
	// too, so that showing them reveals nothing of the value.
	Kind, Namespace, Name string
	Provider              string // of the encryption, such as aescbc
	Tree                  *Node  // nil if encrypted
}

var (
	encryptedPrefix = regexp.MustCompile(`^k8s:enc:(aescbc|aesgcm|secretbox|kms):`)
	kindName        = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,62}$`)
)

// Decode returns nil if the value is not a Kubernetes object.
func Decode(key, value []byte) *Object {
	o := &Object{}
	switch {
	case encryptedPrefix.Match(value):
		return &Object{Encoding: Encrypted, Provider: string(encryptedPrefix.FindSubmatch(value)[1])}
	case bytes.HasPrefix(value, []byte("k8s\x00")):
		o.Encoding, o.Tree = Protobuf, decodeEnvelope(value[4:])
	case bytes.HasPrefix(value, []byte{0xd9, 0xd9, 0xf7}):
		o.Encoding, o.Tree = CBOR, decodeCBOR(value[3:])
	case bytes.HasPrefix(value, []byte("{")):
		o.Encoding = JSON
		o.Tree, _ = parseJSON(value)
	}
	if o.Kind = o.Tree.at("kind").text(); !kindName.MatchString(o.Kind) || o.Tree.at("apiVersion").text() == "" {
		return nil
	}
	segments := strings.Split(string(key), "/")
	if name := o.Tree.at("metadata", "name").text(); slices.Contains(segments, name) {
		o.Name = name
	}
	if namespace := o.Tree.at("metadata", "namespace").text(); slices.Contains(segments, namespace) {
		o.Namespace = namespace
	}
	return o
}

func decodeCBOR(data []byte) *Node {
	// Kubernetes writes text as byte strings, and binary data under a tag that asks for base64.
	mode, err := cbor.DecOptions{
		DefaultMapType: reflect.TypeFor[map[string]any](), DefaultByteStringType: reflect.TypeFor[string](),
		ByteStringToString: cbor.ByteStringToStringAllowedWithExpectedLaterEncoding, MaxNestedLevels: 1000,
	}.DecMode()
	var tree any
	if err != nil || mode.Unmarshal(data, &tree) != nil {
		return nil
	}
	encoded, err := json.Marshal(tree)
	if err != nil {
		return nil
	}
	node, _ := parseJSON(encoded)
	return node
}

// IsSecret reports whether a value is, or is stored as, a Secret. o may be nil.
func IsSecret(key []byte, o *Object) bool {
	if o != nil && o.Encoding == Encrypted {
		return false
	}
	return o != nil && o.Kind == "Secret" || Resource(key) == "secrets"
}

// HideSecretData blanks everything of a Secret that can hold its data; kubectl copies it into an
// annotation.
func (o *Object) HideSecretData() {
	for name, node := range o.Tree.Fields {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, name) {
			hide(node)
		}
	}
	hide(o.Tree.at("metadata", "annotations"))
}

func hide(n *Node) {
	if n == nil {
		return
	}
	if n.Scalar != nil {
		n.Scalar = scalar("(hidden; see --show-secrets)").Scalar
	}
	for _, child := range n.Fields {
		hide(child)
	}
	for _, child := range n.Items {
		hide(child)
	}
}

// WrittenAt returns the latest time that the object records of itself, which estimates when this
// version was written. It is zero if there is none.
func (o *Object) WrittenAt() time.Time {
	stamps := []*Node{o.Tree.at("metadata", "creationTimestamp"), o.Tree.at("spec", "renewTime"), o.Tree.at("lastTimestamp")}
	if managed := o.Tree.at("metadata", "managedFields"); managed != nil {
		for _, entry := range managed.Items {
			stamps = append(stamps, entry.at("time"))
		}
	}
	var latest time.Time
	for _, stamp := range stamps {
		if at, err := time.Parse(time.RFC3339, stamp.text()); err == nil && at.After(latest) {
			latest = at.UTC()
		}
	}
	return latest
}

// LeaseHolder returns who holds a Lease object, or "".
func (o *Object) LeaseHolder() string { return o.Tree.at("spec", "holderIdentity").text() }
