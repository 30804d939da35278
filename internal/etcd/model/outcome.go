// Package model is a model of what a committed entry does to etcd's replicated state.
//
// It shares no code with etcd's apply, mvcc, lease or auth packages, which would repeat the bugs
// that it is meant to find. Given the keys, an entry can do one of two things: make its writes, or
// be refused. Where the choice depends on the patch release or on state that the evidence does not
// show, the model states a Doubt and the caller lets the db decide.
package model

import (
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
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

// Variant is a set of reasons why an entry may or may not have been refused.
type Variant uint16

// The doubts. The numbers are stored in digests.
const (
	UnknownState Variant = 1 << iota // leases, auth or alarms from before the log starts
	NestedQuota
	NestedAuth
	TxnPutAuth
	RevokeAuth
	AlarmChain
	TxnRange
	Retry
	lastVariant = Retry
)

var variantNames = map[Variant]string{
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
func (d Variant) Each() []Variant {
	var each []Variant
	for one := Variant(1); one <= lastVariant; one <<= 1 {
		if d&one != 0 {
			each = append(each, one)
		}
	}
	return each
}

func (d Variant) String() string {
	var names []string
	for _, one := range d.Each() {
		names = append(names, variantNames[one])
	}
	return strings.Join(names, "; ")
}

// Effect is the model's prediction for one entry.
type Effect struct {
	// Writes is what the entry writes unless it is refused. It lasts until the next prediction.
	Writes []keyspace.Record
	// Idle says why Writes is empty.
	Idle Outcome
	// Refusal is set if every release refuses the entry.
	Refusal Outcome
	// Variants may each refuse it; those in NewestBehaviour do so on the newest patch of this release.
	Variants, NewestBehaviour Variant
	// DependsOnControlState is set if the outcome depends on the cluster version, on the compaction point, or
	// on a lease that Writes do not show.
	DependsOnControlState bool
	variantRefusal        Outcome
}

// MayRefuse reports whether writing nothing is a correct outcome.
func (e *Effect) MayRefuse() bool { return e.Refusal != NotKnown || e.Variants != 0 }

// MustWrite reports whether every correct member makes a revision.
func (e *Effect) MustWrite() bool { return len(e.Writes) > 0 && !e.MayRefuse() }

// RefusedWith reports whether the entry is refused when the doubts in flipped go the unlikely way.
func (e *Effect) RefusedWith(flipped Variant) bool {
	return e.Refusal != NotKnown || (e.NewestBehaviour^flipped)&e.Variants != 0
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
	case e.Variants != 0:
		return e.variantRefusal
	}
	return Skipped
}

// refuse records a reason for refusal, which is certain if doubt is 0.
func (e *Effect) refuse(reason Outcome, doubt Variant, likely bool) {
	if doubt == 0 {
		if e.Refusal == NotKnown {
			e.Refusal = reason
		}
		return
	}
	if e.Variants == 0 || likely && e.NewestBehaviour == 0 {
		e.variantRefusal = reason
	}
	if e.Variants |= doubt; likely {
		e.NewestBehaviour |= doubt
	}
}
