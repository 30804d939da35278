package clock

import (
	"cmp"
	"time"
)

// Bounds is what is known of when something happened. A side that is open is zero.
type Bounds struct {
	Earliest, Latest time.Time
	likely           time.Time
}

// IsKnown reports whether there is a bound on each side.
func (b Bounds) IsKnown() bool { return !b.Earliest.IsZero() && !b.Latest.IsZero() }

// Time is the best estimate. The bounds must be known.
func (b Bounds) Time() time.Time {
	if b.likely.IsZero() {
		return b.Earliest.Add(b.Latest.Sub(b.Earliest) / 2)
	}
	return earlier(later(b.likely, b.Earliest), b.Latest)
}

// Error is the most that Time can be off.
func (b Bounds) Error() time.Duration { return max(b.Time().Sub(b.Earliest), b.Latest.Sub(b.Time())) }

// IsBefore reports whether it is sure to be at or before a time.
func (b Bounds) IsBefore(at time.Time) bool { return !b.Latest.IsZero() && !b.Latest.After(at) }

// IsAfter reports whether it is sure to be after a time.
func (b Bounds) IsAfter(at time.Time) bool { return b.Earliest.After(at) }

// isSharp reports whether it is not worth reading further anchors.
func (b Bounds) isSharp() bool { return b.IsKnown() && b.Error() <= 2*longestWrite }

// narrowed takes what other adds, unless the two contradict each other.
func (b Bounds) narrowed(other Bounds) Bounds {
	both := Bounds{Earliest: later(b.Earliest, other.Earliest), Latest: earlier(b.Latest, other.Latest), likely: b.likely}
	if both.IsKnown() && both.Latest.Before(both.Earliest) {
		return b
	}
	if !b.IsKnown() || other.IsKnown() && other.Error() < b.Error() {
		both.likely = cmp.Or(other.likely, b.likely)
	}
	return both
}

// Between is the bounds of what happened no sooner than first and no later than last.
func Between(first, last Bounds) Bounds {
	if first.Earliest.After(last.Latest) && !last.Latest.IsZero() {
		return Bounds{}
	}
	return Bounds{Earliest: first.Earliest, Latest: last.Latest}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// earlier passes over a zero time.
func earlier(a, b time.Time) time.Time {
	if b.IsZero() || !a.IsZero() && a.Before(b) {
		return a
	}
	return b
}

// Span is the times that a user asks for. A side that is open is zero.
type Span struct{ Since, Until time.Time }

// IsAll reports whether the span has no bound.
func (s Span) IsAll() bool { return s.Since.IsZero() && s.Until.IsZero() }

// Holds goes by the estimate. What has none is left out only if it is sure to lie outside.
func (s Span) Holds(b Bounds) bool {
	if b.IsKnown() {
		b.Earliest, b.Latest = b.Time(), b.Time()
	}
	isEarly := !b.Latest.IsZero() && b.Latest.Before(s.Since)
	return !isEarly && (s.Until.IsZero() || !b.IsAfter(s.Until))
}
