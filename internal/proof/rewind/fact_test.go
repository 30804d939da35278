package rewind

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// The naive twin of a fact is the list of the states that it allows, in a small world. nil is a missing key.
type states []*keyspace.Record

const largest = 4

var values = []keyspace.Fingerprint{{Lo: 1}, {Lo: 2}}

func everyState() states {
	all := states{nil}
	for n := range int64(largest * largest * largest * 2 * 2) {
		all = append(all, &keyspace.Record{
			Revision: 1 + n%largest, Create: 1 + n/largest%largest, Version: 1 + n/largest/largest%largest,
			Lease: n / largest / largest / largest % 2, Value: values[n/largest/largest/largest/2],
		})
	}
	return slices.DeleteFunc(all, func(r *keyspace.Record) bool { return r != nil && r.Create > r.Revision })
}

func (s states) where(keeps func(*keyspace.Record) bool) states {
	return slices.DeleteFunc(slices.Clone(s), func(r *keyspace.Record) bool { return !keeps(r) })
}

func (f fact) allows(state *keyspace.Record) bool {
	f.require(state)
	return !f.isImpossible()
}

func randomGuard(random *rand.Rand) *term {
	targets := []request.Target{request.Version, request.Create, request.Mod, request.Lease, request.Value}
	relations := []request.Relation{request.Equal, request.NotEqual, request.Greater, request.Less}
	guard := &term{target: targets[random.IntN(5)], number: random.Int64N(largest + 1), value: values[random.IntN(2)]}
	if guard.relation = relations[random.IntN(4)]; guard.target == request.Value {
		guard.relation = relations[random.IntN(2)]
	}
	return guard
}

func passes(state *keyspace.Record, guard *term) bool {
	if guard.target == request.Value {
		return state != nil && (state.Value == guard.value) == (guard.relation == request.Equal)
	}
	if state == nil {
		state = &keyspace.Record{}
	}
	n := map[request.Target]int64{
		request.Version: state.Version, request.Create: state.Create, request.Mod: state.Revision, request.Lease: state.Lease,
	}[guard.target]
	return map[request.Relation]bool{
		request.Equal: n == guard.number, request.NotEqual: n != guard.number,
		request.Greater: n > guard.number, request.Less: n < guard.number,
	}[guard.relation]
}

// randomFact assumes a few guards.
func randomFact(random *rand.Rand) (fact, states) {
	f, allowed := unknown, everyState()
	for range random.IntN(4) {
		guard, holds := randomGuard(random), random.IntN(2) == 0
		f.assume(guard, holds)
		allowed = allowed.where(func(r *keyspace.Record) bool { return passes(r, guard) == holds })
	}
	return f, allowed
}

func requireAllowed(t *testing.T, what string, f fact, wanted states) {
	t.Helper()
	for _, state := range wanted {
		if !f.allows(state) {
			t.Fatalf("%s is %+v, which rules out %+v", what, f, state)
		}
	}
}

func TestOneGuardLeavesExactlyTheStatesThatPassIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		f, guard, holds := unknown, randomGuard(random), random.IntN(2) == 0
		f.assume(guard, holds)
		for _, state := range everyState() {
			if f.allows(state) != (passes(state, guard) == holds) {
				t.Fatalf("%+v being %t gives %+v, which is wrong about %+v", guard, holds, f, state)
			}
		}
	}
}

func TestAFactNeverAllowsTooLittle(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 1000 {
		a, inA := randomFact(random)
		b, inB := randomFact(random)
		requireAllowed(t, "a fact", a, inA)
		requireAllowed(t, "a union", a.or(b), slices.Concat(inA, inB))
		last := 1 + random.Int64N(largest)
		a.notAfter(last)
		requireAllowed(t, "an earlier fact", a, inA.where(func(r *keyspace.Record) bool {
			return r == nil || r.Revision <= last
		}))
	}
}

func TestAPutIsFollowedInBothDirections(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 1000 {
		write := &term{kind: put, value: values[random.IntN(2)], number: random.Int64N(2)}
		write.keepsValue, write.keepsLease = random.IntN(4) == 0, random.IntN(4) == 0
		f, _ := randomFact(random)
		for _, before := range everyState() {
			after := &keyspace.Record{Revision: largest, Create: largest, Version: 1, Lease: write.number, Value: write.value}
			if before == nil && (write.keepsValue || write.keepsLease) || before != nil && before.Revision == largest {
				continue
			}
			if before != nil {
				after.Create, after.Version = before.Create, before.Version+1
			}
			if write.keepsValue {
				after.Value = before.Value
			}
			if write.keepsLease {
				after.Lease = before.Lease
			}
			if f.allows(before) {
				requireAllowed(t, "the fact after a put", f.afterPut(write, largest), states{after})
			}
			if f.allows(after) {
				requireAllowed(t, "the fact before a put", f.beforePut(write, largest), states{before})
			}
		}
	}
}
