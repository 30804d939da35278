package rewind

import (
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Doubts says where a replay of a Course shows what was made up, and not what is proved.
type Doubts struct {
	// Sweeps lists the entries that may have deleted keys which no entry names, in order.
	Sweeps []Sweep

	script *Script
	// state and origin hold, by slot, when the key's record is in doubt, and when its version and create
	// revision are.
	state, origin []period
	// mayHaveLacked holds, by entry, the keys that it deletes if they are there, which is not proved.
	mayHaveLacked map[uint64]map[slot]bool
}

// Sweep is a range delete, or the revoke of a lease that is older than the log.
type Sweep struct {
	Index uint64
	// Spans is empty for a revoke, which may concern any key.
	Spans []request.Span
}

// Concerns reports whether it may have deleted a key in a span.
func (s Sweep) Concerns(span request.Span) bool {
	return len(s.Spans) == 0 || slices.ContainsFunc(s.Spans, span.Overlaps)
}

// period is the time after the entries from first up to, but not including, end.
type period struct{ first, end uint64 }

const stillOpen = math.MaxUint64

func (p *period) note(index uint64, isCertain bool) {
	switch {
	case !isCertain && p.end == 0:
		*p = period{index, stillOpen}
	case !isCertain:
		p.end = stillOpen
	case p.end == stillOpen:
		p.end = index
	}
}

func (p period) holds(index uint64) bool { return p.first <= index && index < p.end }

// Names reports whether the key is one that a Course has a state for.
func (d *Doubts) Names(key keyspace.KeyID) bool { return d.script.find(key) >= 0 }

// Keys lists those.
func (d *Doubts) Keys() []keyspace.KeyID { return d.script.keys }

// IsDeletedBy reports whether a key that a replay deletes at an entry is proved to have been there.
func (d *Doubts) IsDeletedBy(key keyspace.KeyID, index uint64) bool {
	return d.Names(key) && !d.mayHaveLacked[index][d.script.find(key)]
}

// MayDeleteMore reports whether it is open which keys an entry deleted.
func (d *Doubts) MayDeleteMore(index uint64) bool { return d.mayHaveLacked[index] != nil }

// SettledAt returns the entry after which a named key is never in doubt again.
func (d *Doubts) SettledAt(key keyspace.KeyID) uint64 {
	at := d.script.find(key)
	return max(d.state[at].end, d.origin[at].end)
}

// HasState reports whether it is proved, after the entry at index, that a named key is missing, or else
// which put it holds.
func (d *Doubts) HasState(key keyspace.KeyID, index uint64) bool {
	at := d.script.find(key)
	return at >= 0 && !d.state[at].holds(index)
}

// HasOrigin reports whether a named key's version and create revision are proved after the entry at index.
func (d *Doubts) HasOrigin(key keyspace.KeyID, index uint64) bool {
	at := d.script.find(key)
	return at >= 0 && !d.origin[at].holds(index)
}

// doubtFinder goes forward along all the courses at once, and notes where they differ.
type doubtFinder struct {
	*Doubts
	b *beam
}

// Doubts finds which keys differ between the courses, or are unknown on them. There must be some.
func (s *Solution) Doubts() *Doubts {
	z := s.z
	f := doubtFinder{b: s.start.turned(), Doubts: &Doubts{
		script: &Script{slots: z.slots, keys: z.keys}, mayHaveLacked: map[uint64]map[slot]bool{},
		state: make([]period, len(z.keys)), origin: make([]period, len(z.keys)),
	}}
	for at := range slot(len(z.keys)) {
		f.note(at, 0, false)
	}
	for edges := range slices.Clone(s.lattice).forwards() {
		index := z.entries[edges[0].position].index
		z.eachWritingMove(edges, func(m move) { f.noteDeletions(m, index) })
		f.b.followEntry(edges)
		z.eachWritingMove(edges, func(m move) {
			for _, write := range z.writesOf(&z.paths[m.path]) {
				f.note(write.slot, index, false)
			}
		})
		// A replay shows the write that the key has lost.
		z.eachWritingMove(edges, func(m move) {
			if m.action == Unstored {
				f.note(m.damaged, index, true)
			}
		})
	}
	return f.Doubts
}

func (z *puzzle) eachWritingMove(edges []edge, visit func(move)) {
	for i := range edges {
		for made := (&repetition{move: edges[i].move, next: edges[i].again}); made != nil; made = made.next {
			if made.action.makesRevision() {
				visit(made.move)
			}
		}
	}
}

// onAll returns what holds of a key on every branch.
func (f *doubtFinder) onAll(at slot) (joined fact) {
	for i := range f.b.branches {
		joined = joined.or(f.b.read(&f.b.branches[i], at))
	}
	return joined
}

func (f *doubtFinder) note(at slot, index uint64, isDamaged bool) {
	joined := f.onAll(at)
	f.state[at].note(index, joined.isCertain() && !isDamaged)
	f.origin[at].note(index, joined.hasCertainOrigin() && !isDamaged)
}

// noteDeletions is called before a move is made.
func (f *doubtFinder) noteDeletions(m move, index uint64) {
	p, writes := &f.b.paths[m.path], f.b.writesOf(&f.b.paths[m.path])
	doubt := func() map[slot]bool {
		if f.mayHaveLacked[index] == nil {
			f.mayHaveLacked[index] = map[slot]bool{}
		}
		return f.mayHaveLacked[index]
	}
	if p.sweeps {
		if doubt(); len(f.Sweeps) == 0 || f.Sweeps[len(f.Sweeps)-1].Index != index {
			f.Sweeps = append(f.Sweeps, Sweep{Index: index})
		}
		sweep := &f.Sweeps[len(f.Sweeps)-1]
		sweep.Spans = append(sweep.Spans, f.b.swept[m.path]...)
	}
	for i := 0; i < len(writes) && (p.sweeps || len(writes) > 1); i++ {
		if write := &writes[i]; write.kind != put {
			before := f.onAll(write.slot)
			if left := spared(before, write); hit(before, write).mayHold && !left.isImpossible() {
				doubt()[write.slot] = true
			}
		}
	}
}
