package boot

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

const unexpectedEOF = "unexpected EOF"

// schema is a protobuf message's name, and the wire types of its fields from 1 on.
type schema struct {
	name  string
	types []protowire.Type
}

const number, text = protowire.VarintType, protowire.BytesType

var (
	recordSchema   = schema{"Record", []protowire.Type{number, number, text}}
	entrySchema    = schema{"Entry", []protowire.Type{number, number, number, text}}
	stateSchema    = schema{"HardState", []protowire.Type{number, number, number}}
	snapshotSchema = schema{"Snapshot", []protowire.Type{number, number, text}}
	metadataSchema = schema{"Metadata", []protowire.Type{number, number}}
	keyValueSchema = schema{"KeyValue", []protowire.Type{text, number, number, number, text, number}}
)

// message holds the fields of a decoded message, by field number.
type message struct {
	numbers [7]uint64
	texts   [7][]byte
}

// decode returns the message, or the error that gogo/protobuf or else Google's library gives.
func (s schema) decode(data []byte, isGogo bool) (m message, problem string) {
	for len(data) > 0 && problem == "" {
		data, problem = s.field(&m, data, isGogo)
	}
	if problem != "" && !isGogo {
		problem = "cannot parse invalid wire-format data"
	}
	return m, problem
}

func (s schema) field(m *message, data []byte, isGogo bool) (rest []byte, problem string) {
	tag, n := protowire.ConsumeVarint(data)
	if n < 0 {
		return nil, malformed(n)
	}
	field, kind := protowire.Number(tag>>3), protowire.Type(tag&7)
	isKnown := field >= 1 && int(field) <= len(s.types)
	switch data = data[n:]; {
	case kind == protowire.EndGroupType:
		return nil, "proto: " + s.name + ": wiretype end group for non-group"
	case tag == 0:
		return nil, "proto: " + s.name + ": illegal tag 0 (wire type 0)"
	case field <= 0 || !isGogo && tag>>3 > uint64(protowire.MaxValidNumber):
		return nil, "proto: " + s.name + ": illegal tag ..."
	case isKnown && kind != s.types[field-1] && isGogo:
		return nil, fmt.Sprintf("proto: wrong wireType = %d for field ...", kind)
	case !isKnown || kind != s.types[field-1]:
		n = protowire.ConsumeFieldValue(field, kind, data)
	case kind == number:
		m.numbers[field], n = protowire.ConsumeVarint(data)
	default:
		m.texts[field], n = protowire.ConsumeBytes(data)
	}
	if n < 0 && kind == protowire.StartGroupType {
		return nil, "..."
	} else if n < 0 {
		return nil, malformed(n)
	}
	return data[n:], ""
}

func malformed(code int) string {
	if protowire.ParseError(code).Error() == unexpectedEOF {
		return unexpectedEOF
	}
	return "proto: ..."
}
