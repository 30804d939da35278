package boot

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
)

// Fate is what becomes of etcd at one step of its start.
type Fate uint8

// The fates.
const (
	Passes Fate = iota
	Unsure
	Dies
)

// Cause names the deaths that have a remedy of their own.
type Cause uint8

// The causes.
const (
	BadBytes    Cause = iota
	CutRecord         // the last record of the WAL runs past the end of its file
	LargeEntry        // a sound record of the WAL is over the release's cap
	PurgedLog         // the release refuses every log whose first segment was purged
	NoSegment         // the segments' names do not lead on from the snapshot
	EntriesJump       // entries after the snapshot are absent
)

// Result is the fate of one step.
type Result struct {
	Fate  Fate
	Cause Cause
	// Says is what etcd logs as it dies, with "..." for what varies. It is empty if that is not known.
	Says string
	// Page is the db page at fault, or 0.
	Page uint64
}

var unsure = Result{Fate: Unsure}

func dies(format string, numbers ...uint64) Result {
	arguments := make([]any, len(numbers))
	for i, number := range numbers {
		arguments[i] = number
	}
	return Result{Fate: Dies, Says: fmt.Sprintf(format, arguments...)}
}

func (r Result) on(page uint64) Result { r.Page = page; return r }

func (r Result) of(cause Cause) Result { r.Cause = cause; return r }

// Worded picks between capnslog's and zap's words for one failure.
func Worded(v release.Version, plain, zap string) string {
	if v.Has(release.PlainLog) {
		return plain
	}
	return zap
}
