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
	NoKeys // the request does not concern keys, or wrote nothing for one of several reasons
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

// The variants. The numbers are stored in digests.
const (
	UnknownState Variant = 1 << iota // control state that the evidence does not show
	NestedQuota                      // release.NestedPutsIgnoreNoSpace
	NestedAuth                       // release.NestedTxnsSkipAuth
	TxnPutAuth                       // release.TxnPutOptionsSkipAuth
	RevokeAuth                       // release.LeaseKeysSkipAuth and release.LeaseKeysCheckedForRoot
	AlarmChain                       // release.AlarmReplacesChecks
	TxnRange                         // release.OnlyProposerChecksReads
	Retry                            // release.RetriesRefusedEntries
	lastVariant  = Retry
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

// Each returns the single variants in the set.
func (v Variant) Each() []Variant {
	var each []Variant
	for one := Variant(1); one <= lastVariant; one <<= 1 {
		if v&one != 0 {
			each = append(each, one)
		}
	}
	return each
}

func (v Variant) String() string {
	var names []string
	for _, one := range v.Each() {
		names = append(names, variantNames[one])
	}
	return strings.Join(names, "; ")
}

// Effect is the model's prediction for one entry.
type Effect struct {
	// Writes is what the entry writes unless it is refused. It lasts until the next prediction.
	Writes []keyspace.Record
	// Idle says why Writes is empty. It is NotKnown for a request that was not decoded.
	Idle Outcome
	// Refusal is set if every release refuses the entry. There are then no Variants.
	Refusal Outcome
	// Variants may each refuse it; those in NewestBehaviour do so on the newest patch of this release.
	Variants, NewestBehaviour Variant
	// DependsOnControlState is set if, even without alarms and auth, the outcome depends on control
	// state other than the leases that Writes name: the cluster version, the compaction revision, or
	// the lease of a put that ignores it.
	DependsOnControlState bool

	variantRefusal Outcome // the reason, if one of the Variants refuses the entry
}

// MayRefuse reports whether writing nothing is a correct outcome.
func (e *Effect) MayRefuse() bool { return e.Refusal != NotKnown || e.Variants != 0 }

// MustWrite reports whether every correct member makes a revision.
func (e *Effect) MustWrite() bool { return len(e.Writes) > 0 && !e.MayRefuse() }

// RefusedWith reports whether the entry is refused by a member that has the older behaviour in the
// variants given, and the newest in all others.
func (e *Effect) RefusedWith(older Variant) bool {
	refusing := (e.NewestBehaviour ^ older) & e.Variants
	return e.Refusal != NotKnown || refusing != 0
}

// Outcome names what happened, given whether the entry was refused.
func (e *Effect) Outcome(refused bool) Outcome {
	switch {
	case !refused && len(e.Writes) > 0:
		return Wrote
	case !refused && e.Variants != 0:
		return NoKeys // it may have been refused before its compares were looked at
	case !refused:
		return e.Idle
	case e.Refusal != NotKnown:
		return e.Refusal
	case e.Variants != 0:
		return e.variantRefusal
	}
	return Skipped
}

// condition says which members act on a reason for refusal.
type condition struct {
	variant Variant // what it depends on, or 0 if all do
	newest  bool    // whether the newest behaviour is to refuse
}

var (
	always = condition{newest: true}
	// possibly is for control state that the evidence does not show.
	possibly = condition{variant: UnknownState}
)

// and is the condition that holds where both do.
func (c condition) and(other condition) condition {
	return condition{c.variant | other.variant, c.newest && other.newest}
}

// refuse records a reason for refusal.
func (e *Effect) refuse(reason Outcome, when condition) {
	if e.Refusal != NotKnown {
		return
	}
	if when == always {
		e.Refusal, e.Variants, e.NewestBehaviour = reason, 0, 0
		return
	}
	// The first reason names the outcome, unless a later one is the first that the newest behaviour has.
	if e.Variants == 0 || when.newest && e.NewestBehaviour == 0 {
		e.variantRefusal = reason
	}
	e.Variants |= when.variant
	if when.newest {
		e.NewestBehaviour |= when.variant
	}
}
