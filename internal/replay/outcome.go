// Package replay is a model of what a committed entry does to etcd's replicated state.
//
// It shares no code with etcd's apply, mvcc, lease or auth packages, which would repeat the bugs
// that it is meant to find. Given the keys, an entry can do one of two things: make its writes, or
// be refused. Where the choice depends on the patch release or on state that the evidence does not
// show, the model states a Doubt and the caller lets the db decide.
package replay

import (
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/history"
)

// Outcome is what an entry did on one member. The numbers are stored in digests.
type Outcome uint8

// The outcomes. Those from Denied on are refusals.
const (
	NotKnown Outcome = iota
	Wrote
	NoKeys // the request does not concern keys
	CompareFailed
	NothingMatched
	Skipped // it should have written, and the db shows no write
	Denied
	StaleAuth
	NoSpace
	CorruptAlarm
	NoLease
	NoKey
	BadRevision
	BadLease
	Refused // for a reason that the evidence does not show
)

var outcomeNames = [...]string{
	"not known", "wrote", "no key change", "compare failed", "nothing to write", "SKIPPED", "permission denied",
	"auth revision too old", "refused under NOSPACE", "refused under CORRUPT", "lease not found", "key not found",
	"revision out of range", "lease exists or is invalid", "refused, reason unknown",
}

func (o Outcome) String() string {
	if int(o) >= len(outcomeNames) {
		o = NotKnown
	}
	return outcomeNames[o]
}

// IsRefusal reports whether the client got an error.
func (o Outcome) IsRefusal() bool { return o >= Denied }

// Doubt is a set of reasons why an entry may or may not have been refused.
type Doubt uint16

// The doubts. The numbers are stored in digests.
const (
	UnknownState Doubt = 1 << iota // leases, auth or alarms from before the log starts
	NestedQuota
	NestedAuth
	TxnPutAuth
	RevokeAuth
	AlarmChain
	TxnRange
	Retry
	lastDoubt = Retry
)

var doubtNames = map[Doubt]string{
	UnknownState: "leases, auth or alarms from before the log",
	NestedQuota:  "whether NOSPACE stops a nested put",
	NestedAuth:   "whether nested transactions are checked for permission",
	TxnPutAuth:   "whether prev_kv and leases in a transaction are checked for permission",
	RevokeAuth:   "whether a lease's keys are checked for permission",
	AlarmChain:   "which checks an alarm switches off",
	TxnRange:     "whether an invalid or forbidden read stops its transaction",
	Retry:        "whether a restart retried a refused entry",
}

// Each returns the single doubts in the set.
func (d Doubt) Each() []Doubt {
	var each []Doubt
	for one := Doubt(1); one <= lastDoubt; one <<= 1 {
		if d&one != 0 {
			each = append(each, one)
		}
	}
	return each
}

func (d Doubt) String() string {
	var names []string
	for _, one := range d.Each() {
		names = append(names, doubtNames[one])
	}
	return strings.Join(names, "; ")
}

// Effect is the model's prediction for one entry.
type Effect struct {
	// Writes is what the entry writes unless it is refused. It lasts until the next prediction.
	Writes []history.Record
	// Idle says why Writes is empty.
	Idle Outcome
	// Refusal is set if every release refuses the entry.
	Refusal Outcome
	// Doubts may each refuse it; those in Likely do so on the newest patch of this release.
	Doubts, Likely Doubt
	// Intricate is set if the outcome depends on the cluster version, on the compaction point, or
	// on a lease that Writes do not show.
	Intricate bool
	doubtedAs Outcome
}

// MayRefuse reports whether writing nothing is a correct outcome.
func (e *Effect) MayRefuse() bool { return e.Refusal != NotKnown || e.Doubts != 0 }

// MustWrite reports whether every correct member makes a revision.
func (e *Effect) MustWrite() bool { return len(e.Writes) > 0 && !e.MayRefuse() }

// RefusedWith reports whether the entry is refused when the doubts in flipped go the unlikely way.
func (e *Effect) RefusedWith(flipped Doubt) bool {
	return e.Refusal != NotKnown || (e.Likely^flipped)&e.Doubts != 0
}

// Outcome names what happened, given whether the entry was refused.
func (e *Effect) Outcome(refused bool) Outcome {
	switch {
	case !refused && len(e.Writes) > 0:
		return Wrote
	case !refused:
		return e.Idle
	case e.Refusal != NotKnown:
		return e.Refusal
	case e.Doubts != 0:
		return e.doubtedAs
	}
	return Skipped
}

// refuse records a reason for refusal, which is certain if doubt is 0.
func (e *Effect) refuse(reason Outcome, doubt Doubt, likely bool) {
	if doubt == 0 {
		if e.Refusal == NotKnown {
			e.Refusal = reason
		}
		return
	}
	if e.Doubts == 0 || likely && e.Likely == 0 {
		e.doubtedAs = reason
	}
	if e.Doubts |= doubt; likely {
		e.Likely |= doubt
	}
}
