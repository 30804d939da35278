package wire

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Scanner steps through the fields of one message.
type Scanner struct {
	Field   int    // number of the current field
	Int     uint64 // its value, if it is a number
	Bytes   []byte // its value, if it is length-delimited; aliases the message
	IsInt   bool
	message []byte
	at      int
	bad     bool
}

// Scan starts before the first field of message.
func Scan(message []byte) Scanner { return Scanner{message: message} }

// Next moves to the next field. It returns false at the end and on malformed bytes.
func (s *Scanner) Next() bool { return s.at < len(s.message) && !s.bad && s.read() }

func (s *Scanner) read() bool {
	message := s.message
	// Most fields have a one-byte tag and a one-byte length.
	if at := s.at; at+1 < len(message) && isShortBytesField(message[at], message[at+1]) {
		if end := at + 2 + int(message[at+1]); end <= len(message) {
			s.Field, s.Int, s.Bytes, s.IsInt, s.at = int(message[at]>>3), 0, message[at+2:end], false, end
			return true
		}
	}
	tag, at := varint(message, s.at)
	s.Field, s.Int, s.Bytes, s.IsInt = int(tag>>3), 0, nil, true
	switch kind, left := protowire.Type(tag&7), len(message)-at; {
	case kind == protowire.VarintType:
		s.Int, at = varint(message, at)
	case kind == protowire.BytesType:
		length, start := varint(message, at)
		if at = len(message) + 1; start < at && length <= uint64(len(message)-start) {
			at = start + int(length)
			s.Bytes, s.IsInt = message[start:at], false
		}
	case kind == protowire.Fixed64Type && left >= 8:
		s.Int, at = binary.LittleEndian.Uint64(message[at:]), at+8
	case kind == protowire.Fixed32Type && left >= 4:
		s.Int, at = uint64(binary.LittleEndian.Uint32(message[at:])), at+4
	default:
		tag = 0
	}
	s.at, s.bad = at, at > len(message) || tag>>3 == 0 || tag>>3 > math.MaxInt32
	return !s.bad
}

// isShortBytesField reports whether two bytes are the tag of a length-delimited field numbered 1 to
// 15, and a length below 128.
func isShortBytesField(tag, length byte) bool {
	return tag > 7 && tag&0x87 == byte(protowire.BytesType) && length < 0x80
}

// varint reads the number at a position. On bad bytes, next lies past the end.
func varint(message []byte, at int) (value uint64, next int) {
	for shift := 0; uint(at) < uint(len(message)) && shift < 64; shift += 7 {
		b := message[at]
		at, value = at+1, value|uint64(b&0x7f)<<(shift&63)
		if b < 0x80 && (shift < 63 || b < 2) { // the tenth byte has room for one bit
			return value, at
		}
	}
	return 0, len(message) + 1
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
