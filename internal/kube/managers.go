package kube

import (
	"bytes"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// Managers are two of an object's field managers, which are the names that clients give themselves. Each is empty
// if the object has none, and lasts only as long as the value.
type Managers struct {
	// First is the one that has gone longest without a change, leaving aside subresources such as status. That is
	// mostly the one that created the object.
	First []byte
	// Last made the latest change.
	Last []byte
}

// ManagersOf is quick enough to run on every record. It finds none in a value that is encrypted or no object.
func ManagersOf(value []byte) Managers {
	switch {
	case bytes.HasPrefix(value, []byte(protobufMagic)):
		return managersInProtobuf(value[len(protobufMagic):])
	case bytes.HasPrefix(value, []byte(cborMagic)):
		if tree := decodeCBOR(value[len(cborMagic):]); tree != nil {
			text, _ := tree.MarshalJSON()
			return managersInJSON(text)
		}
	case bytes.HasPrefix(value, []byte("{")):
		return managersInJSON(value)
	}
	return Managers{}
}

// managerPicker takes the entries of managedFields. T is a time in any form that sorts.
type managerPicker[T uint64 | string] struct {
	Managers
	firstAt, lastAt T
}

func (p *managerPicker[T]) add(name []byte, at T, isSubresource bool) {
	if !isSubresource && (p.First == nil || at < p.firstAt) {
		p.First, p.firstAt = name, at
	}
	if at >= p.lastAt {
		p.Last, p.lastAt = name, at
	}
}

func managersInProtobuf(envelope []byte) Managers {
	const managedFields, manager, managedAt, subresource = 17, 1, 4, 8
	var picker managerPicker[uint64]
	for fields := wire.Scan(wire.Find(wire.Find(envelope, 2), 1)); fields.Next(); {
		if entry := fields.Bytes; fields.Field == managedFields {
			picker.add(wire.Find(entry, manager), wire.FindInt(wire.Find(entry, managedAt), 1), len(wire.Find(entry, subresource)) > 0)
		}
	}
	return picker.Managers
}

func managersInJSON(value []byte) Managers {
	var picker managerPicker[string]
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
		picker.add([]byte(name), at, subresource != "")
		return true
	})
	return picker.Managers
}
