package kube

import (
	"bytes"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// A damaged length or tag moves bytes from one field to another, so that a Secret's data can turn
// up in a name, a label or an unknown field. This file is the allow-list against that: a Secret is
// intact only if it is laid out exactly as kube-apiserver writes one.

func isIntactSecret(o *Object, value []byte) bool {
	if o.Tree.at("metadata", "name").text() == "" || !secretShape(o.Tree) {
		return false
	}
	switch o.Encoding {
	case Protobuf:
		envelope := value[len(protobufMagic):]
		return isCanonical(envelope, envelopeFields) &&
			isCanonical(wire.Find(envelope, 2), schema().Messages[schema().Kinds["v1 Secret"]])
	case CBOR:
		return hasTaggedData(value[len(cborMagic):])
	default:
		return true
	}
}

// A shape reports whether a node is what may stand in some place.
type shape func(*Node) bool

var (
	// Text that has run on into another field holds a tag or a header, which is a control character
	// in protobuf and not UTF-8 in CBOR.
	plainText = regexp.MustCompile(`^[^\p{Cc}\x{FFFD}]*$`)
	entryName = regexp.MustCompile(`^[-./\w]+$`)

	secretShape = record(map[string]shape{
		"apiVersion": exactly("v1"), "kind": exactly("Secret"), "type": isPlain, "immutable": isPlain,
		"data": mapOf(isScalar), "stringData": mapOf(isScalar),
		"metadata": record(map[string]shape{
			"name": isPlain, "generateName": isPlain, "namespace": isPlain, "selfLink": isPlain, "uid": isPlain,
			"resourceVersion": isPlain, "generation": isPlain, "creationTimestamp": isPlain,
			"deletionTimestamp": isPlain, "deletionGracePeriodSeconds": isPlain,
			"labels": mapOf(isPlain), "annotations": mapOf(isScalar), "finalizers": listOf(isPlain),
			"#15": listOf(exactly("")), // clusterName, which older releases write and leave empty
			"ownerReferences": listOf(record(map[string]shape{
				"apiVersion": isPlain, "kind": isPlain, "name": isPlain, "uid": isPlain,
				"controller": isPlain, "blockOwnerDeletion": isPlain,
			})),
			"managedFields": listOf(record(map[string]shape{
				"manager": isPlain, "operation": isPlain, "apiVersion": isPlain, "time": isPlain,
				"fieldsType": isPlain, "fieldsV1": isFieldSet, "subresource": isPlain,
			})),
		}),
	})
)

func isScalar(n *Node) bool { return n.Scalar != nil }

func isPlain(n *Node) bool { return isScalar(n) && plainText.MatchString(n.text()) }

func exactly(text string) shape {
	want := scalar(text).Scalar
	return func(n *Node) bool { return bytes.Equal(n.Scalar, want) }
}

func listOf(item shape) shape {
	return func(n *Node) bool {
		return n.Items != nil && !slices.ContainsFunc(n.Items, func(n *Node) bool { return !item(n) })
	}
}

func mapOf(value shape) shape {
	return func(n *Node) bool {
		return everyField(n, func(name string, field *Node) bool { return entryName.MatchString(name) && value(field) })
	}
}

func record(shapes map[string]shape) shape {
	return func(n *Node) bool {
		return everyField(n, func(name string, field *Node) bool { return shapes[name] != nil && shapes[name](field) })
	}
}

// isFieldSet accepts the tree of names in managedFields, which holds no values.
func isFieldSet(n *Node) bool {
	return everyField(n, func(name string, field *Node) bool {
		return plainText.MatchString(name) && isFieldSet(field)
	})
}

func everyField(n *Node, accept func(name string, field *Node) bool) bool {
	for name, field := range n.Fields {
		if !accept(name, field) {
			return false
		}
	}
	return n.Fields != nil
}

// The messages that the table lacks, because the decoder reads them by hand.
var (
	envelopeFields = map[int]field{1: {Type: "bytes"}, 2: {Type: "bytes"}, 3: {Type: "string"}, 4: {Type: "string"}}
	timeFields     = map[int]field{1: {Type: "int"}, 2: {Type: "int"}}
)

// isCanonical checks what the lenient decoder passes over: fields come in ascending order, only
// lists and maps repeat, and no nested message holds bytes that the tree leaves out.
func isCanonical(message []byte, fields map[int]field) bool {
	s := wire.Scan(message)
	for last := 0; s.Next(); last = s.Field {
		f := fields[s.Field]
		s.Require(s.Field > last || s.Field == last && f.Shape != "")
		switch {
		case f.Shape == "map":
			s.Require(isMapEntry(s.Data(), f.Type))
		case f.Type == "int", f.Type == "bool":
			s.Number()
		case f.Type == "string":
			s.Require(utf8.Valid(s.Data()))
		case f.Type == "bytes", f.Type == "json":
			s.Data()
		case f.Type == "time":
			s.Require(isCanonical(s.Data(), timeFields))
		default: // a message, or an unknown field, which passes only if it is empty
			s.Require(len(s.Data()) == 0 || f.Type != "" && isCanonical(s.Bytes, schema().Messages[f.Type]))
		}
	}
	return s.OK()
}

// isMapEntry accepts a key and its value. Kubernetes leaves out only a value that is nil bytes.
func isMapEntry(entry []byte, valueType string) bool {
	hasValue := wire.Find(entry, 2) != nil || valueType == "bytes"
	return hasValue && isCanonical(entry, map[int]field{1: {Type: "string"}, 2: {Type: valueType}})
}

// hasTaggedData reports whether each value in a CBOR Secret's data begins with the tag that asks for
// base64, which shows that the decoder has kept step with the encoder.
func hasTaggedData(data []byte) bool {
	const base64Tag = 0xd6
	var fields, entries map[cbor.ByteString]cbor.RawMessage
	if cbor.Unmarshal(data, &fields) != nil {
		return false
	}
	if fields["data"] != nil && cbor.Unmarshal(fields["data"], &entries) != nil {
		return false
	}
	for _, value := range entries {
		if value[0] != base64Tag {
			return false
		}
	}
	return true
}

var kubernetesAnnotation = regexp.MustCompile(`^([a-z]+\.)*(kubernetes|k8s)\.io/[-.a-z]+$`)

// isCertainCBORName reports whether a name in a map of secret values cannot be a piece of one.
//
// CBOR nests no lengths, and the header of a short string is a capital letter, so a flipped length
// can leave a well-formed map with other boundaries. In data the tags fix where each name ends, and
// a false name is the end of a value followed by the true name with its header. Among plain strings
// nothing is fixed, so only Kubernetes' own names pass.
func isCertainCBORName(parent []string, name string) bool {
	if parent[0] != "data" {
		return kubernetesAnnotation.MatchString(name)
	}
	const shortHeader, longHeader, longFrom = 0x40, 0x58, 24
	for i := 1; i < len(name)-1; i++ {
		rest := len(name) - i - 1
		isShortHeader := rest < longFrom && int(name[i]) == shortHeader+rest
		isLongHeader := name[i] == longHeader && int(name[i+1]) == rest-1
		if isShortHeader || isLongHeader {
			return false
		}
	}
	return true
}
