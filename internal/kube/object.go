package kube

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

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
	// too, and whatever IsSecret accepts has the kind Secret, so that showing the three reveals
	// nothing of the value.
	Kind, Namespace, Name string
	Provider              string // of the encryption, such as aescbc
	Tree                  *Node  // nil if encrypted, or nested beyond the limits

	isIntactSecret, isWellFormed bool
}

const (
	protobufMagic = "k8s\x00"
	cborMagic     = "\xd9\xd9\xf7"
)

var (
	groupVersion    = regexp.MustCompile(`^[-.a-z0-9]+/v[a-z0-9]+$`)
	encryptedPrefix = regexp.MustCompile(`^k8s:enc:(aescbc|aesgcm|secretbox|kms):`)
	kindName        = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,62}$`)
)

// Decode returns nil if the value is not a Kubernetes object.
func Decode(key, value []byte) *Object {
	o := &Object{}
	switch {
	case encryptedPrefix.Match(value):
		return &Object{Encoding: Encrypted, Provider: string(encryptedPrefix.FindSubmatch(value)[1])}
	case bytes.HasPrefix(value, []byte(protobufMagic)):
		o.Encoding, o.Tree = Protobuf, decodeEnvelope(value[len(protobufMagic):])
	case bytes.HasPrefix(value, []byte(cborMagic)):
		o.Encoding, o.Tree = CBOR, decodeCBOR(value[len(cborMagic):])
	case bytes.HasPrefix(value, []byte("{")):
		o.Encoding = JSON
		o.Tree, _ = parseJSON(value)
	}
	o.Kind = o.Tree.at("kind").text()
	if !kindName.MatchString(o.Kind) || o.Tree.at("apiVersion").text() == "" {
		return nil
	}
	if IsSecret(key, o) {
		o.Kind, o.isIntactSecret = "Secret", isIntactSecret(o, value)
	}
	segments := strings.Split(string(key), "/")
	if name := o.Tree.at("metadata", "name").text(); slices.Contains(segments, name) {
		o.Name = name
	}
	if namespace := o.Tree.at("metadata", "namespace").text(); slices.Contains(segments, namespace) {
		o.Namespace = namespace
	}
	o.isWellFormed = !o.Tree.hasField(malformedField)
	if o.Tree.isTooNested() {
		o.Tree, o.isIntactSecret = nil, false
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

func (o *Object) hasTree() bool { return o != nil && o.Tree != nil }

// IsWellFormed reports whether the value decoded to its end. o may be nil.
func (o *Object) IsWellFormed() bool { return o != nil && o.isWellFormed }
