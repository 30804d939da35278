package page

// Fault is a page that could not be used, and the keys [Low, High) that were under it.
// A nil bound is open.
type Fault struct {
	Page      uint64
	Cause     Cause
	Reason    string
	Low, High []byte
}

// Cause names the faults that bbolt itself is sure to notice, or to make worse. It is empty for all others.
type Cause string

// The causes.
const (
	NotItself Cause = "not-itself"
	BadLink   Cause = "bad-link"
	Freed     Cause = "freed"
)

// flaw is an error with a Cause.
type flaw struct {
	cause  Cause
	reason string
}

func (f flaw) Error() string { return f.reason }
