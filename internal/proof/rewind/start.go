package rewind

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// startMaker chooses a state for each key before the script.
type startMaker struct {
	*puzzle
	revision int64
	// start is the beam and on its branch; isSpent holds, by slot, whether a write has since replaced the key.
	start   *beam
	on      *branch
	isSpent []bool
	// isNamed holds the revisions that guards name, of the keys whose revision is open.
	isNamed  map[slotRevision]bool
	records  []keyspace.Record
	invented []keyspace.KeyID
	// isThere and leases hold, by slot, each key's state as the course goes on.
	isThere []bool
	leases  []int64
}

type slotRevision struct {
	slot     slot
	revision int64
}

// makeUpStart leaves out every key that can be left out, but gives each deletion something to delete.
func (z *puzzle) makeUpStart(l lattice, b *beam, on *branch) (start keyspace.AtRevision, invented []keyspace.KeyID) {
	m := &startMaker{puzzle: z, revision: on.revision, start: b, on: on}
	m.isSpent, m.isNamed, m.leases = make([]bool, len(z.keys)), map[slotRevision]bool{}, make([]int64, len(z.keys))
	m.isThere, m.records = make([]bool, len(z.keys)), make([]keyspace.Record, 0, len(z.keys))
	for i := range z.terms {
		if t := &z.terms[i]; t.kind < put && t.namesRevision() && t.number > 0 && t.number <= m.revision {
			if f := b.read(m.on, t.slot); !f.mod.isSingle() {
				m.isNamed[slotRevision{t.slot, t.number}] = true
			}
		}
	}
	for at := range slot(len(z.keys)) {
		if f := b.read(m.on, at); !f.mayLack {
			m.leases[at], m.isThere[at] = m.add(at, f), true
		}
	}
	for _, e := range slices.Backward(l) {
		if e.action.makesRevision() {
			m.follow(&e)
		}
	}
	builder := keyspace.NewBuilder(z.table)
	for _, at := range inRevisionOrder(m.records) {
		builder.AddInterned(&m.records[at.position])
	}
	history := builder.Finish(keyspace.Bounds{Compacted: m.revision, Head: m.revision})
	return keyspace.AtRevision{History: history, Revision: m.revision}, m.invented
}

type place struct {
	revision      int64
	sub, position int32
}

// inRevisionOrder sorts places, since records are slow to move.
func inRevisionOrder(records []keyspace.Record) []place {
	places := make([]place, len(records))
	for i := range records {
		places[i] = place{records[i].Revision, records[i].Sub, int32(i)}
	}
	slices.SortFunc(places, func(a, b place) int {
		if a.revision != b.revision {
			return cmp.Compare(a.revision, b.revision)
		}
		return cmp.Or(cmp.Compare(a.sub, b.sub), cmp.Compare(a.position, b.position))
	})
	return places
}

// follow keeps track of which keys are there, and adds one to the start if an edge would delete none.
func (m *startMaker) follow(e *edge) {
	p := &m.paths[e.path]
	hasChanged := p.hasPut
	for _, write := range m.writesOf(p) {
		switch at := write.slot; {
		case write.kind == put && !write.keepsLease:
			m.leases[at], m.isThere[at] = write.number, true
		case write.kind != put && m.isThere[at] && (write.kind == remove || m.leases[at] == write.number):
			hasChanged, m.isThere[at] = true, false
		}
	}
	for _, write := range m.writesOf(p) {
		if !hasChanged && !p.sweeps && !m.isSpent[write.slot] {
			if f := m.start.read(m.on, write.slot); f.mayLack && hit(f, &write).mayHold {
				hasChanged = true
				m.add(write.slot, hit(f, &write))
			}
		}
		m.isSpent[write.slot] = m.isSpent[write.slot] || write.kind != expire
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
	for record.Revision > f.mod.lo && m.isNamed[slotRevision{at, record.Revision}] {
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
