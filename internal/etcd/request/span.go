package request

import "bytes"

// Span is a key, or the keys [Key, End). An End of "\x00" means every key from Key on.
type Span struct{ Key, End []byte }

// IsOpen reports whether the span has no upper end.
func (s Span) IsOpen() bool { return len(s.End) == 1 && s.End[0] == 0 }

// Contains reports whether key lies in the span.
func (s Span) Contains(key []byte) bool {
	if len(s.End) == 0 {
		return bytes.Equal(key, s.Key)
	}
	return bytes.Compare(key, s.Key) >= 0 && (s.IsOpen() || bytes.Compare(key, s.End) < 0)
}

// IsEmpty reports whether the span ends at or before its start, and so holds no key. etcd accepts
// such a span in a request.
func (s Span) IsEmpty() bool { return !s.Contains(s.Key) }

// Overlaps reports whether one span holds the other's start. Unless a span IsEmpty, that is
// whether some key lies in both.
func (s Span) Overlaps(other Span) bool { return s.Contains(other.Key) || other.Contains(s.Key) }

// Prefix returns the span of all keys that start with prefix.
func Prefix(prefix []byte) Span {
	end := bytes.Clone(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) == 0 {
		return Span{Key: prefix, End: []byte{0}}
	}
	end[len(end)-1]++
	return Span{Key: prefix, End: end}
}
