package rewind

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Course is one way to the db, from a start that is made up wherever the evidence leaves a choice. It
// is a proposal: only a replay shows whether it is right.
type Course struct {
	// Start holds the keys that the script names, as they were before it. A record whose value is not
	// known has no Source.
	Start keyspace.AtRevision
	// Keys lists those keys, and Invented the ones that stand in for what a sweep has deleted.
	Keys, Invented []keyspace.KeyID
	// Steps has one for each entry that can write.
	Steps []Step
}

// Step is what happened at one entry.
type Step struct {
	Index uint64
	// Revision is the one after it.
	Revision int64
	Action   Action
	// IsProved is set if every course has this action between these revisions.
	IsProved bool
	// IsLevelAfter is set if every course has this Revision.
	IsLevelAfter bool
	// Damaged is the key that is Unstored. With KeepsOld it stayed as it was. Otherwise it took the
	// record that the db has, or was lost.
	Damaged  keyspace.KeyID
	KeepsOld bool
	// Again lists the entries that were applied a second time after it.
	Again []Repeated
}

// Repeated is an entry that was applied a second time.
type Repeated struct {
	Index  uint64
	Action Action
}

// Courses yields a few courses, the likeliest first. It may miss one that there is.
func (s *Solution) Courses() iter.Seq[*Course] {
	return func(yield func(*Course) bool) {
		if s.lattice == nil {
			return
		}
		isAlone := len(s.lattice) == len(s.z.entries)
		for attempt := range s.z.limits.Courses {
			l, start := s.lattice, s.start
			if !isAlone {
				l = s.pick(attempt)
			}
			if len(l) > 0 && (!isAlone || len(start.oldLeases) > 1) {
				l, start = s.z.narrowBackward(slices.Clone(l), true)
			}
			if len(l) > 0 && !yield(s.courseOf(l, start)) || isAlone || s.z.hasRunOut() {
				return
			}
		}
	}
}

// pick returns the edges of one course, or none. Where courses meet it keeps the first, so each attempt
// has its own order.
func (s *Solution) pick(attempt int) lattice {
	l := slices.Clone(s.lattice)
	for edges := range l.forwards() {
		if len(edges) == 1 {
			continue
		}
		// A refusal is the least likely, and is the hardest to stage.
		rank := func(e edge) uint64 {
			if attempt == 0 {
				return uint64(e.action)
			}
			return scramble(uint64(attempt), uint64(e.position), uint64(e.path), uint64(e.action), uint64(e.before.revision))
		}
		slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Compare(rank(a), rank(b)) })
	}
	b := s.start.turned()
	b.isPicking = true
	return b.narrowForward(l)
}

// scramble mixes numbers into one that looks random, and is the same in every run.
func scramble(parts ...uint64) (mixed uint64) {
	for _, part := range parts {
		mixed = (mixed ^ part) * 0x9e3779b97f4a7c15
		mixed ^= mixed >> 29
	}
	return mixed
}

// courseOf turns a lattice with one edge for each entry into a course. The beam stands at its start.
func (s *Solution) courseOf(l lattice, start *beam) *Course {
	z, c := s.z, &Course{Keys: s.z.keys, Steps: make([]Step, 0, len(l))}
	for all := range s.lattice.forwards() {
		e := &l[len(l)-1-len(c.Steps)]
		step := Step{Index: z.entries[e.position].index, Revision: e.after.revision, Action: e.action}
		step.IsLevelAfter = !slices.ContainsFunc(all, func(other edge) bool { return other.after.revision != step.Revision })
		step.IsProved = step.IsLevelAfter && !slices.ContainsFunc(all, func(other edge) bool { return !e.isLike(&other) })
		if e.action == Unstored {
			step.Damaged, step.KeepsOld = z.keys[e.damaged], e.keepsOld
		}
		for again := e.again; again != nil; again = again.next {
			step.Again = append(step.Again, Repeated{z.entries[again.position].index, again.action})
		}
		c.Steps = append(c.Steps, step)
	}
	c.Start, c.Invented = z.makeUpStart(l, start)
	return c
}

// isLike reports whether two edges make the same records. Why an entry made none does not matter.
func (e *edge) isLike(other *edge) bool {
	if e.before.revision != other.before.revision || (e.again == nil) != (other.again == nil) {
		return false
	}
	isIdle := func(e *edge) bool { return e.action == HadNothing || e.action == Refused }
	return e.move == other.move || isIdle(e) && isIdle(other)
}

// startMaker chooses a state for each key before the script.
type startMaker struct {
	*puzzle
	revision int64
	facts    []fact
	records  []keyspace.Record
	invented []keyspace.KeyID
	// leases holds, by slot, the lease of each key that is there, as the course goes on.
	leases map[slot]int64
}

// makeUpStart leaves out every key that can be left out, but gives each deletion something to delete.
func (z *puzzle) makeUpStart(l lattice, b *beam) (start keyspace.AtRevision, invented []keyspace.KeyID) {
	on := &b.branches[0]
	m := &startMaker{puzzle: z, revision: on.revision, facts: make([]fact, len(z.keys)), leases: map[slot]int64{}}
	needsLeases := slices.ContainsFunc(l, func(e edge) bool { return e.action == Wrote && !z.paths[e.path].hasPut })
	for at := range slot(len(z.keys)) {
		if m.facts[at] = b.read(on, at); !m.facts[at].mayLack {
			if lease := m.add(at, m.facts[at]); needsLeases {
				m.leases[at] = lease
			}
		}
	}
	for _, e := range slices.Backward(l) {
		if e.action.makesRevision() && needsLeases {
			m.follow(&e)
		}
	}
	slices.SortStableFunc(m.records, func(a, b keyspace.Record) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Sub, b.Sub))
	})
	builder := keyspace.NewBuilder(z.table)
	for i := range m.records {
		builder.AddInterned(&m.records[i])
	}
	history := builder.Finish(keyspace.Bounds{Compacted: m.revision, Head: m.revision})
	return keyspace.AtRevision{History: history, Revision: m.revision}, m.invented
}

// follow keeps track of which keys are there, and adds one to the start if an edge would delete none.
func (m *startMaker) follow(e *edge) {
	p := &m.paths[e.path]
	hasChanged := p.hasPut
	for _, write := range m.writesOf(p) {
		lease, isThere := m.leases[write.slot]
		switch {
		case write.kind == put && !write.keepsLease:
			m.leases[write.slot] = write.number
		case write.kind != put && isThere && (write.kind == remove || lease == write.number):
			hasChanged = true
			delete(m.leases, write.slot)
		}
	}
	for _, write := range m.writesOf(p) {
		if f := hit(m.facts[write.slot], &write); !hasChanged && !p.sweeps && f.mayHold && m.facts[write.slot].mayLack {
			hasChanged = true
			m.add(write.slot, f)
		}
		if write.kind != expire {
			m.facts[write.slot] = fact{} // its state at the start can matter no more
		}
	}
	if !hasChanged && p.sweeps {
		m.invent(e)
	}
}

// invent adds a key that only the edge's sweep deletes.
func (m *startMaker) invent(e *edge) {
	record := keyspace.Record{Revision: 1, Create: 1, Version: 1, Lease: m.entries[e.position].lease}
	name := fmt.Appendf(nil, "\x00unknown key %d", m.entries[e.position].index)
	if spans := m.swept[e.path]; len(spans) > 0 {
		name = keyIn(spans[0], name)
	}
	record.Key, record.Sub = m.table.Intern(name), int32(len(m.records))
	m.records, m.invented = append(m.records, record), append(m.invented, record.Key)
}

func keyIn(span request.Span, suffix []byte) []byte {
	if key := slices.Concat(span.Key, suffix); span.Contains(key) {
		return key
	}
	return span.Key
}

// add gives a key a record that a fact allows, and returns its lease.
func (m *startMaker) add(at slot, f fact) (lease int64) {
	key := m.keys[at]
	if stored := m.db.Get(key, max(m.revision, m.db.Compacted)); stored != nil && stored.Revision <= m.revision {
		same := f
		if same.require(stored); same.mayHold {
			m.records = append(m.records, *stored)
			return stored.Lease
		}
	}
	record := keyspace.Record{Key: key, Sub: int32(len(m.records)), Version: f.version.lo, Create: f.create.lo}
	// A revision that a guard names would make that guard hold.
	record.Revision = f.mod.hi
	isNamed := func(c claim) bool { return c.slot == at }
	for record.Revision > f.mod.lo && slices.ContainsFunc(m.claimsOn(record.Revision), isNamed) {
		f.mod = f.mod.without(record.Revision)
		record.Revision = f.mod.hi
	}
	if !f.lease.has(0) {
		record.Lease = f.lease.hi
	}
	if f.valueRule == thisValue {
		record.Value = f.value
	}
	m.records = append(m.records, record)
	return record.Lease
}
