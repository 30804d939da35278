package wire

// The Take functions read a message whose fields have numbers below 16 and come in ascending
// order, as etcd writes its rows and WAL records. They are several times quicker than a Scanner.
// An absent or malformed field is left in place, so a message is sound only if nothing remains.

// TakeNumber splits off the leading field if it is the given varint field.
func TakeNumber(message []byte, field byte) (uint64, []byte) { return takeVarint(message, field<<3) }

// TakeBytes splits off the leading field if it is the given length-delimited field.
func TakeBytes(message []byte, field byte) (value, rest []byte) {
	length, rest := takeVarint(message, field<<3|2)
	if length > uint64(len(rest)) {
		return nil, message
	}
	return rest[:length], rest[length:]
}

func takeVarint(message []byte, tag byte) (value uint64, rest []byte) {
	for i := 1; i < len(message) && i <= 10 && message[0] == tag; i++ {
		value |= uint64(message[i]&0x7f) << ((7*i - 7) & 63)
		if message[i] < 0x80 {
			return value, message[i+1:]
		}
	}
	return 0, message
}
