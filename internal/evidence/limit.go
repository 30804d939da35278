package evidence

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// Limits bound the work that evidence can cause, in bytes.
type Limits struct{ DB, WAL, Entry, Unpack int64 }

// DefaultLimits lie well above real use.
var DefaultLimits = Limits{DB: 128 << 30, WAL: 64 << 30, Entry: 256 << 20, Unpack: 512 << 30}

// LimitKind names one field of Limits.
type LimitKind int

// The kinds of limit.
const (
	DBLimit LimitKind = iota + 1
	WALLimit
	EntryLimit
	UnpackLimit
)

// LimitError is a refusal that a higher limit would lift.
type LimitError struct {
	What  string // such as "the db of m1"
	Limit int64
	Kind  LimitKind
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("%s is larger than the limit of %s", e.What, humanize.IBytes(uint64(e.Limit)))
}
