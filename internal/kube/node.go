package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Node is a JSON value: an object, an array, or else a scalar.
type Node struct {
	Fields map[string]*Node
	Items  []*Node
	Scalar json.RawMessage
}

func scalar[T string | int64 | uint64 | bool | float64 | []byte](value T) *Node {
	encoded, err := json.Marshal(value)
	if err != nil { // NaN
		return scalar(fmt.Sprint(value))
	}
	return &Node{Scalar: encoded}
}

// MarshalJSON implements json.Marshaler.
func (n *Node) MarshalJSON() ([]byte, error) { return n.appendJSON(nil), nil }

// appendJSON does not leave the nesting to json.Marshal, which would check and copy the text at every level.
func (n *Node) appendJSON(text []byte) []byte {
	comma := []byte(",")
	switch {
	case n.Fields != nil:
		text = append(text, '{')
		for _, name := range slices.Sorted(maps.Keys(n.Fields)) {
			text = append(append(text, scalar(name).Scalar...), ':')
			text = append(n.Fields[name].appendJSON(text), comma...)
		}
		return append(bytes.TrimSuffix(text, comma), '}')
	case n.Items != nil:
		text = append(text, '[')
		for _, item := range n.Items {
			text = append(item.appendJSON(text), comma...)
		}
		return append(bytes.TrimSuffix(text, comma), ']')
	case n.Scalar == nil:
		return append(text, "null"...)
	}
	return append(text, n.Scalar...)
}

func parseJSON(data []byte) (*Node, bool) {
	if !json.Valid(data) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return readNode(decoder), true
}

// readNode reads from a document that is known to be valid.
func readNode(decoder *json.Decoder) *Node {
	token, _ := decoder.Token()
	n := &Node{}
	switch token {
	case json.Delim('{'):
		for n.Fields = map[string]*Node{}; decoder.More(); {
			name, _ := decoder.Token()
			n.Fields[fmt.Sprint(name)] = readNode(decoder)
		}
	case json.Delim('['):
		for n.Items = []*Node{}; decoder.More(); {
			n.Items = append(n.Items, readNode(decoder))
		}
	default:
		n.Scalar, _ = json.Marshal(token)
		return n
	}
	_, _ = decoder.Token()
	return n
}

// at follows field names, and returns nil if one is absent.
func (n *Node) at(path ...string) *Node {
	for _, name := range path {
		if n != nil {
			n = n.Fields[name]
		}
	}
	return n
}

// hasField reports whether an object at any depth has a field of that name.
func (n *Node) hasField(name string) bool {
	for own, field := range n.Fields {
		if own == name || field.hasField(name) {
			return true
		}
	}
	return slices.ContainsFunc(n.Items, func(item *Node) bool { return item.hasField(name) })
}

func (n *Node) text() string {
	var text string
	if n == nil || json.Unmarshal(n.Scalar, &text) != nil {
		return ""
	}
	return text
}

// Change is one field that differs. A side is nil where the field is absent.
type Change struct {
	Path          []string // field names, and "[2]" for an array's item
	Before, After *Node
}

// Changes lists the fields in which two trees differ. Who last wrote each field is bookkeeping,
// so managedFields counts as one.
func Changes(before, after *Node) []Change { return appendChanges(nil, nil, before, after) }

func appendChanges(changes []Change, path []string, a, b *Node) []Change {
	below := func(name string) []string { return append(slices.Clip(path), name) }
	switch {
	case a == nil || b == nil:
	case slices.Equal(path, []string{"metadata", "managedFields"}):
		if len(Changes(a, b)) == 0 {
			return changes
		}
	case a.Fields != nil && b.Fields != nil:
		names := slices.AppendSeq(slices.Collect(maps.Keys(a.Fields)), maps.Keys(b.Fields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			changes = appendChanges(changes, below(name), a.Fields[name], b.Fields[name])
		}
		return changes
	case a.Items != nil && b.Items != nil:
		for i := range max(len(a.Items), len(b.Items)) {
			changes = appendChanges(changes, below(fmt.Sprintf("[%d]", i)), itemAt(a, i), itemAt(b, i))
		}
		return changes
	case a.Scalar != nil && bytes.Equal(a.Scalar, b.Scalar):
		return changes
	}
	return append(changes, Change{Path: path, Before: a, After: b})
}

func itemAt(n *Node, i int) *Node {
	if i < len(n.Items) {
		return n.Items[i]
	}
	return nil
}
