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
}

// Sweep is a range delete, or the revoke of a lease that is older than the log.
type Sweep struct {
	Index uint64
	// Spans is empty for a revoke, which may concern any key.
	Spans []request.Span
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

func (s *Solution) findDoubts() *Doubts {
	z, b := s.z, s.start.turned()
	d := &Doubts{
		script: &Script{slots: z.slots}, state: make([]period, len(z.keys)), origin: make([]period, len(z.keys)),
	}
	note := func(at slot, index uint64) {
		f := fact{}
		for i := range b.branches {
			f = f.or(b.read(&b.branches[i], at))
		}
		d.state[at].note(index, f.isCertain())
		d.origin[at].note(index, f.hasCertainOrigin())
	}
	for at := range slot(len(z.keys)) {
		note(at, 0)
	}
	b.follow(slices.Clone(s.lattice), func(edges []edge) {
		index, sweep := z.entries[edges[0].position].index, Sweep{}
		for i := range edges {
			for made := (&repetition{move: edges[i].move, next: edges[i].again}); made != nil; made = made.next {
				p := &z.paths[made.path]
				if !made.action.makesRevision() {
					continue
				}
				for _, write := range z.writesOf(p) {
					note(write.slot, index)
				}
				if p.sweeps {
					sweep = Sweep{index, append(sweep.Spans, z.swept[made.path]...)}
				}
			}
		}
		if sweep.Index != 0 {
			d.Sweeps = append(d.Sweeps, sweep)
		}
	})
	return d
}
