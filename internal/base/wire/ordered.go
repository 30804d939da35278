package wire

// These functions read a message whose fields have numbers below 16 and come in ascending order,
// as etcd writes its rows and WAL records. They are several times quicker than a Scanner. Each
// takes a position and returns the next; a message is sound only if the final position is its end.

// Number reads the varint field at a position. If another field or none is there, it gives 0.
func Number(message []byte, at int, field byte) (value uint64, next int) {
	return tagged(message, at, field<<3)
}

// Bytes reads the length-delimited field at a position. If another field or none is there, it gives nil.
func Bytes(message []byte, at int, field byte) (value []byte, next int) {
	length, start := Length(message, at, field)
	if start == at || length > uint64(len(message)-start) {
		return nil, at
	}
	return message[start : start+int(length)], start + int(length)
}

// Length reads only the length of the field at a position, and returns where its value starts. It
// suits a message's last field: the caller must check that exactly length bytes are left.
func Length(message []byte, at int, field byte) (length uint64, start int) {
	return tagged(message, at, field<<3|2)
}

// tagged is written to be small enough for the compiler to inline. It stays in place on bad bytes.
func tagged(message []byte, at int, tag byte) (value uint64, next int) {
	if uint(at) < uint(len(message)) && message[at] == tag {
		for i, b := range message[at+1:] {
			value |= uint64(b&0x7f) << (7 * i & 63)
			if b < 0x80 && i<<7+int(b) < overflow {
				return value, at + i + 2
			}
		}
	}
	return 0, at
}

// A varint overflows 64 bits if it has more than ten bytes, or if its tenth is above 1. tagged tests
// both in one comparison, of the last byte's position times 128 plus its value with overflow.
const overflow = 9<<7 + 2
