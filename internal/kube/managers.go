package kube

import (
	"bytes"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// Managers are an object's field managers, which are the names that clients give themselves. They last only as long
// as the value.
type Managers struct {
	// Owners manage its fields, leaving aside subresources such as status. They are in no order: nothing records
	// which one created it.
	Owners [][]byte
	// Last made the latest change.
	Last []byte
}

// Read is quick enough to run on every record. It finds none in a value that is encrypted or no object.
func (m *Managers) Read(value []byte) {
	m.Owners, m.Last = m.Owners[:0], nil
	switch {
	case bytes.HasPrefix(value, []byte(protobufMagic)):
		m.readProtobuf(value[len(protobufMagic):])
	case bytes.HasPrefix(value, []byte(cborMagic)):
		if tree := decodeCBOR(value[len(cborMagic):]); tree != nil {
			text, _ := tree.MarshalJSON()
			m.readJSON(text)
		}
	case bytes.HasPrefix(value, []byte("{")):
		m.readJSON(value)
	}
}

func (m *Managers) add(name []byte, isLatest, isSubresource bool) {
	if !isSubresource {
		m.Owners = append(m.Owners, name)
	}
	if isLatest {
		m.Last = name
	}
}

func (m *Managers) readProtobuf(envelope []byte) {
	const managedFields, manager, managedAt, subresource = 17, 1, 4, 8
	var latest uint64
	for fields := wire.Scan(wire.Find(wire.Find(envelope, 2), 1)); fields.Next(); {
		if entry := fields.Bytes; fields.Field == managedFields {
			at := wire.FindInt(wire.Find(entry, managedAt), 1)
			latest = max(latest, at)
			m.add(wire.Find(entry, manager), at == latest, len(wire.Find(entry, subresource)) > 0)
		}
	}
}

func (m *Managers) readJSON(value []byte) {
	var latest string
	// gjson.GetBytes would copy the managed fields, which are often half of the object.
	gjson.Get(unsafe.String(&value[0], len(value)), "metadata.managedFields").ForEach(func(_, entry gjson.Result) bool {
		var name, at, subresource string
		entry.ForEach(func(field, text gjson.Result) bool {
			switch field.Str {
			case "manager":
				name = text.Str
			case "time":
				at = text.Str
			case "subresource":
				subresource = text.Str
			}
			return true
		})
		latest = max(latest, at)
		m.add([]byte(name), at == latest, subresource != "")
		return true
	})
}
