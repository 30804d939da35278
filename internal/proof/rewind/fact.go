package rewind

import (
	"math"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// numbers is the set from lo to hi, without except.
type numbers struct{ lo, hi, except int64 }

const noException = math.MinInt64

var (
	anyNumber = numbers{math.MinInt64, math.MaxInt64, noException}
	noNumber  = numbers{1, 0, noException}
	positive  = numbers{1, math.MaxInt64, noException}
)

func only(n int64) numbers { return numbers{n, n, noException} }

func (s numbers) isEmpty() bool  { return s.lo > s.hi }
func (s numbers) isSingle() bool { return s.lo == s.hi }

func (s numbers) has(n int64) bool {
	return s.lo <= n && n <= s.hi && (n != s.except || n == noException)
}

// without can remember one gap only. Forgetting another makes the set larger, which is safe.
func (s numbers) without(n int64) numbers {
	switch {
	case !s.has(n):
	case s.isSingle():
		return noNumber
	case n == s.lo:
		return s.within(n+1, s.hi)
	case n == s.hi:
		return s.within(s.lo, n-1)
	default:
		s.except = n
	}
	return s
}

func (s numbers) within(lo, hi int64) numbers {
	part := numbers{max(s.lo, lo), min(s.hi, hi), noException}
	if s.except == noException {
		return part
	}
	return part.without(s.except)
}

// where keeps the numbers for which a relation to n has the given truth.
func (s numbers) where(relation request.Relation, n int64, holds bool) numbers {
	switch {
	case relation == request.Greater && !holds:
		return s.within(math.MinInt64, n)
	case relation == request.Less && !holds:
		return s.within(n, math.MaxInt64)
	case relation == request.Greater:
		return s.within(n, math.MaxInt64).without(n)
	case relation == request.Less:
		return s.within(math.MinInt64, n).without(n)
	case holds == (relation == request.Equal):
		return s.within(n, n)
	}
	return s.without(n)
}

// or returns a set that holds both, neither of which may be empty.
func (s numbers) or(other numbers) numbers {
	both := numbers{min(s.lo, other.lo), max(s.hi, other.hi), noException}
	for _, n := range [...]int64{s.except, other.except} {
		if n != noException && !s.has(n) && !other.has(n) {
			both.except = n
		}
	}
	return both
}

// plus moves a set of versions by one step. One without an upper end keeps none.
func (s numbers) plus(step int64) numbers {
	moved := numbers{min(s.lo, math.MaxInt64-1) + step, s.hi, noException}
	if s.hi != math.MaxInt64 {
		moved.hi += step
	}
	if s.except != noException {
		moved.except = s.except + step
	}
	return moved
}

// valueRule is what a fact's fingerprint means.
type valueRule uint8

const (
	anyValue valueRule = iota
	thisValue
	otherValue
)

// fact is every state that one key may be in at some point. It may allow too much, never too little.
type fact struct {
	// The rest describes the key's record, if it may have one.
	version, create, mod, lease numbers
	value                       keyspace.Fingerprint
	valueRule                   valueRule

	mayLack, mayHold bool
	// isFromStart is set if it describes the time before the first entry, and nothing has read it since.
	isFromStart bool
	// revokes counts the revokes of old leases before the point that it describes.
	revokes int32
}

var (
	absent  = fact{mayLack: true}
	present = fact{mayHold: true, version: positive, create: positive, mod: positive, lease: anyNumber}
	unknown = present.or(absent)
)

// factOf returns the fact that a record is, or nil for no record.
func factOf(record *keyspace.Record) fact {
	if record == nil {
		return absent
	}
	return fact{
		mayHold: true, version: only(record.Version), create: only(record.Create), mod: only(record.Revision),
		lease: only(record.Lease), value: record.Value, valueRule: thisValue,
	}
}

func (f *fact) isImpossible() bool { return !f.mayLack && !f.mayHold }

// isCertain reports whether it allows one value, revision and lease only, or no record at all.
func (f *fact) isCertain() bool {
	return !f.mayHold || !f.mayLack && f.valueRule == thisValue && f.mod.isSingle() && f.lease.isSingle()
}

// hasCertainOrigin reports whether it allows one version and create revision only.
func (f *fact) hasCertainOrigin() bool {
	return !f.mayHold || !f.mayLack && f.version.isSingle() && f.create.isSingle()
}

func (f *fact) dropRecord() { *f = fact{mayLack: f.mayLack, revokes: f.revokes} }

func (f *fact) tidy() {
	if f.version.isEmpty() || f.create.isEmpty() || f.mod.isEmpty() || f.lease.isEmpty() {
		f.dropRecord()
	}
}

// notAfter rules out records that were written after a revision.
func (f *fact) notAfter(revision int64) {
	if f.mayHold && max(f.mod.hi, f.create.hi) > revision {
		f.mod, f.create = f.mod.within(f.create.lo, revision), f.create.within(math.MinInt64, revision)
		f.tidy()
	}
}

// requireValue rules out records whose value is, or is not, the given one.
func (f *fact) requireValue(value keyspace.Fingerprint, isEqual bool) {
	switch {
	case !f.mayHold:
	case f.valueRule == thisValue && (f.value == value) != isEqual,
		f.valueRule == otherValue && f.value == value && isEqual:
		f.dropRecord()
	case isEqual:
		f.value, f.valueRule = value, thisValue
	case f.valueRule == anyValue:
		f.value, f.valueRule = value, otherValue
	}
}

// assume keeps the states in which a guard has the given truth. As in etcd, a missing key fails every
// compare of values, and has zeros for the others.
func (f *fact) assume(guard *term, holds bool) {
	passesIfAbsent := guard.target != request.Value && only(0).where(guard.relation, guard.number, true).has(0)
	f.mayLack = f.mayLack && passesIfAbsent == holds
	if !f.mayHold {
		return
	}
	var set *numbers
	switch guard.target {
	case request.Version:
		set = &f.version
	case request.Create:
		set = &f.create
	case request.Mod:
		set = &f.mod
	case request.Lease:
		set = &f.lease
	default:
		f.requireValue(guard.value, holds == (guard.relation == request.Equal))
		return
	}
	*set = set.where(guard.relation, guard.number, holds)
	f.tidy()
}

// require keeps the one state that a record is, or nil for no record.
func (f *fact) require(record *keyspace.Record) {
	if record == nil {
		f.dropRecord()
		return
	}
	f.requireValue(record.Value, true)
	fits := f.mayHold && f.version.has(record.Version) && f.create.has(record.Create) &&
		f.mod.has(record.Revision) && f.lease.has(record.Lease)
	if *f = factOf(record); !fits {
		f.dropRecord()
	}
}

// or returns a fact that allows all that either does.
func (f fact) or(other fact) fact {
	mayLack := f.mayLack || other.mayLack
	switch {
	case !f.mayHold:
		f = other
	case other.mayHold:
		f.version, f.create = f.version.or(other.version), f.create.or(other.create)
		f.mod, f.lease = f.mod.or(other.mod), f.lease.or(other.lease)
		if f.value != other.value || f.valueRule != other.valueRule {
			f.value, f.valueRule = keyspace.Fingerprint{}, anyValue
		}
	}
	f.mayLack = mayLack
	return f
}

// afterPut returns the state that a put at a revision leaves.
func (f fact) afterPut(put *term, revision int64) fact {
	after := fact{}
	if f.mayHold {
		after = f
		after.mayLack, after.version = false, f.version.plus(1)
	}
	if f.mayLack && !put.keepsValue && !put.keepsLease {
		after = after.or(fact{mayHold: true, version: only(1), create: only(revision)})
	}
	after.mod = only(revision)
	if !put.keepsLease {
		after.lease = only(put.number)
	}
	if !put.keepsValue {
		after.value, after.valueRule = put.value, thisValue
	}
	return after
}

// beforePut returns the states from which a put at a revision leads to one that f allows.
func (f fact) beforePut(put *term, revision int64) fact {
	if !put.keepsValue {
		f.requireValue(put.value, true)
	}
	if !f.mayHold || !f.mod.has(revision) || !put.keepsLease && !f.lease.has(put.number) {
		return fact{}
	}
	f.mayLack = f.version.has(1) && f.create.has(revision)
	f.version, f.mod = f.version.within(2, math.MaxInt64).plus(-1), positive
	if !put.keepsLease {
		f.lease = anyNumber
	}
	if !put.keepsValue {
		f.value, f.valueRule = keyspace.Fingerprint{}, anyValue
	}
	f.tidy()
	return f
}
