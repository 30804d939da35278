package kube

import (
	"bytes"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// A stored object is "k8s\x00" and then {1 {1 apiVersion, 2 kind}, 2 the object's own message}.
const deepestMessage = 100

// malformedField holds the bytes of a message that does not parse.
const malformedField = "#malformed"

func decodeEnvelope(envelope []byte) *Node {
	meta := wire.Find(envelope, 1)
	version, kind := string(wire.Find(meta, 1)), string(wire.Find(meta, 2))
	fields, known := schema().Messages[schema().Kinds[version+" "+kind]]
	if !known {
		fields = map[int]field{1: {Name: "metadata", Type: "apimachinery/pkg/apis/meta/v1.ObjectMeta"}}
	}
	tree := &Node{Fields: map[string]*Node{"apiVersion": scalar(version), "kind": scalar(kind)}}
	decodeMessage(tree, wire.Find(envelope, 2), fields, 0)
	return tree
}

func decodeMessage(into *Node, message []byte, fields map[int]field, depth int) {
	s := wire.Scan(message)
	for s.Next() {
		f, known := fields[s.Field]
		isNumber := f.Type == "int" || f.Type == "bool" || f.Type == "float64"
		if !known || depth > deepestMessage || (isNumber && f.Shape != "map") != s.IsInt {
			f = field{Name: "#" + strconv.Itoa(s.Field), Type: "bytes", Shape: "list"}
			if s.IsInt {
				f.Type = "int"
			}
		}
		switch {
		case f.Name == "":
			decodeMessage(into, s.Bytes, schema().Messages[f.Type], depth+1)
		case f.Shape == "list":
			list := child(into, f.Name)
			list.Items = append(list.Items, decodeValue(f.Type, s.Int, s.Bytes, depth))
		case f.Shape == "map":
			entries := child(into, f.Name)
			if entries.Fields == nil {
				entries.Fields = map[string]*Node{}
			}
			name := string(wire.Find(s.Bytes, 1))
			entries.Fields[name] = decodeValue(f.Type, wire.FindInt(s.Bytes, 2), wire.Find(s.Bytes, 2), depth)
		case !f.OmitZero || s.Int != 0 || len(s.Bytes) > 0:
			into.Fields[f.Name] = decodeValue(f.Type, s.Int, s.Bytes, depth)
		}
	}
	if !s.OK() {
		into.Fields[malformedField] = scalar(message)
	}
}

func child(parent *Node, name string) *Node {
	if parent.Fields[name] == nil {
		parent.Fields[name] = &Node{}
	}
	return parent.Fields[name]
}

func decodeValue(kind string, number uint64, data []byte, depth int) *Node {
	switch kind {
	case "int":
		return scalar(int64(number))
	case "bool":
		return scalar(number != 0)
	case "float64":
		return scalar(math.Float64frombits(number))
	case "string":
		if utf8.Valid(data) {
			return scalar(string(data))
		}
		return scalar(data)
	case "bytes":
		return scalar(append([]byte{}, data...))
	case "time":
		if len(data) == 0 {
			return &Node{Scalar: []byte("null")}
		}
		seconds, nanoseconds := int64(wire.FindInt(data, 1)), int64(wire.FindInt(data, 2))
		return scalar(time.Unix(seconds, nanoseconds).UTC().Format(time.RFC3339Nano))
	case "duration":
		return scalar(time.Duration(wire.FindInt(data, 1)).String())
	case "quantity":
		return scalar(string(wire.Find(data, 1)))
	case "intorstring":
		if wire.FindInt(data, 1) == 0 {
			return scalar(int64(wire.FindInt(data, 2)))
		}
		return scalar(string(wire.Find(data, 3)))
	case "json":
		if node, ok := parseJSON(wire.Find(data, 1)); ok {
			return node
		}
		return scalar(bytes.Clone(data))
	case "strings":
		list := &Node{Items: []*Node{}}
		for s := wire.Scan(data); s.Next(); {
			list.Items = append(list.Items, decodeValue("string", 0, s.Bytes, depth))
		}
		return list
	}
	message := &Node{Fields: map[string]*Node{}}
	decodeMessage(message, data, schema().Messages[kind], depth+1)
	return message
}
