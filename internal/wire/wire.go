// Package wire scans protobuf messages without allocating.
//
// Generated types copy every value and silently drop fields they do not know. Evidence needs
// neither: values are large, and an unknown field must lead to "cannot tell".
package wire

import "google.golang.org/protobuf/encoding/protowire"

// Scanner steps through the fields of one message.
type Scanner struct {
	Field int    // number of the current field
	Int   uint64 // its value, if it is a number
	Bytes []byte // its value, if it is length-delimited; aliases the message
	IsInt bool
	rest  []byte
	bad   bool
}

// Scan starts before the first field of message.
func Scan(message []byte) Scanner { return Scanner{rest: message} }

// Next moves to the next field. It returns false at the end and on malformed bytes.
func (s *Scanner) Next() bool {
	if len(s.rest) == 0 || s.bad {
		return false
	}
	// Nearly every field has a one-byte tag, followed by a number or length of one byte.
	if rest := s.rest; len(rest) >= 2 && rest[0] >= 8 && rest[0]|rest[1] < 0x80 {
		switch end := 2 + int(rest[1]); protowire.Type(rest[0] & 7) {
		case protowire.VarintType:
			s.Field, s.Int, s.Bytes, s.IsInt, s.rest = int(rest[0]>>3), uint64(rest[1]), nil, true, rest[2:]
			return true
		case protowire.BytesType:
			if end <= len(rest) {
				s.Field, s.Int, s.Bytes, s.IsInt, s.rest = int(rest[0]>>3), 0, rest[2:end], false, rest[end:]
				return true
			}
		default:
		}
	}
	number, kind, n := protowire.ConsumeTag(s.rest)
	if n < 0 {
		s.bad = true
		return false
	}
	body := s.rest[n:]
	s.Field, s.Int, s.Bytes, s.IsInt = int(number), 0, nil, true
	switch kind {
	case protowire.VarintType:
		s.Int, n = protowire.ConsumeVarint(body)
	case protowire.BytesType:
		s.IsInt = false
		s.Bytes, n = protowire.ConsumeBytes(body)
	case protowire.Fixed64Type:
		s.Int, n = protowire.ConsumeFixed64(body)
	case protowire.Fixed32Type:
		var narrow uint32
		narrow, n = protowire.ConsumeFixed32(body)
		s.Int = uint64(narrow)
	default:
		n = -1
	}
	if n < 0 {
		s.bad = true
		return false
	}
	s.rest = body[n:]
	return true
}

// Number returns the current field as a number, and rejects the message if it is not one.
func (s *Scanner) Number() uint64 {
	s.bad = s.bad || !s.IsInt
	return s.Int
}

// Signed is Number for int64 fields.
func (s *Scanner) Signed() int64 { return int64(s.Number()) }

// Data returns the current field as bytes, and rejects the message if it is a number.
func (s *Scanner) Data() []byte {
	s.bad = s.bad || s.IsInt
	return s.Bytes
}

// Require rejects the message unless ok.
func (s *Scanner) Require(ok bool) { s.bad = s.bad || !ok }

// Reject marks the message as not understood.
func (s *Scanner) Reject() { s.bad = true }

// OK reports whether everything scanned so far was well formed and accepted.
func (s *Scanner) OK() bool { return !s.bad }

// Find returns the first length-delimited field with the given number, or nil.
func Find(message []byte, field int) []byte {
	for s := Scan(message); s.Next(); {
		if s.Field == field && !s.IsInt {
			return s.Bytes
		}
	}
	return nil
}

// FindInt returns the first numeric field with the given number, or 0.
func FindInt(message []byte, field int) uint64 {
	for s := Scan(message); s.Next(); {
		if s.Field == field && s.IsInt {
			return s.Int
		}
	}
	return 0
}
