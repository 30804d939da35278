package rewind

import (
	"bytes"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// slot numbers the keys that a script names, from 0.
type slot = int32

type termKind uint8

const (
	holds     termKind = iota // a guard that is true
	mayFail                   // one of several guards in a row, of which at least one is false
	lastFails                 // the last of those
	put
	remove
	expire // removes the key if its lease is the term's number
	// These two stand for the removes and expires that they come to, once all keys are known.
	removeSpan
	revokeLease
)

// term is a guard or a write, on one key.
type term struct {
	value keyspace.Fingerprint
	// number is a guard's operand, the lease of a put, expire or revokeLease, or a position in Script.spans.
	number   int64
	slot     slot
	kind     termKind
	target   request.Target
	relation request.Relation
	options
}

type options struct{ keepsValue, keepsLease bool }

// path is one way through an entry's compares: terms[first:writes] are its guards, and the writes follow up to end.
type path struct {
	first, writes, end int32
	isRefused          model.Truth
	hasPut             bool
	// sweeps is set if it may delete keys that the script does not name.
	sweeps bool
}

// entry is one that can make a revision.
type entry struct {
	index          uint64
	firstPath, end int32
	// lease is the one that it revokes, or 0.
	lease int64
}

// Script is consecutive entries of a log, reduced to their guards and writes. It holds no values.
type Script struct {
	// First is the index from which on it has the entries.
	First uint64

	table   *keyspace.KeyTable
	entries []entry
	paths   []path
	terms   []term
	spans   []request.Span
	keys    []keyspace.KeyID // by slot
	slots   []slot           // by key: 1 + its slot, or 0
	// isNew holds the leases that can have no key from before the script.
	isNew map[int64]bool
	// room spares Add three allocations for each entry.
	room struct {
		op     [1]request.Op
		guards [4]term
		chosen [4]*request.Op
	}
}

// NewScript returns an empty script, to which the entries from first on are to be added, about count of them.
func NewScript(table *keyspace.KeyTable, first uint64, count int) *Script {
	// A guarded write has two paths and three terms.
	return &Script{
		First: first, table: table, isNew: map[int64]bool{},
		entries: make([]entry, 0, count), paths: make([]path, 0, 2*count), terms: make([]term, 0, 3*count),
	}
}

// Admission says whether an entry is refused if its compares choose these operations.
type Admission func(chosen []*request.Op) model.Truth

// mostPaths bounds the ways through one transaction, which nesting multiplies.
const mostPaths = 256

// Add appends the next entry. One that it cannot follow may have written anything, so the script then
// begins anew after it.
func (s *Script) Add(step *raftlog.Step, isRefused Admission) {
	e := entry{index: step.Entry.Index, firstPath: int32(len(s.paths))}
	switch step.Kind {
	case wal.LeaseGrant:
		s.isNew[step.Lease] = s.isNew[step.Lease] || isChosenByServer(step)
		return
	case wal.LeaseRevoke:
		first, refusal := int32(len(s.terms)), isRefused(nil)
		s.terms, e.lease = append(s.terms, term{kind: revokeLease, number: step.Lease}), step.Lease
		s.paths = append(s.paths, path{first, first, first + 1, refusal, false, !s.isNew[step.Lease]})
		s.isNew[step.Lease] = s.isNew[step.Lease] || refusal == model.No
	case wal.Put, wal.Delete, wal.Txn:
		room := &s.room
		room.op[0] = step.Op
		s.follow(&pending{ops: room.op[:]}, room.guards[:0], room.chosen[:0], isRefused, len(s.paths)+mostPaths)
	case wal.Unknown:
	default:
		return
	}
	e.end = int32(len(s.paths))
	if s.entries = append(s.entries, e); step.Kind == wal.Unknown || e.end-e.firstPath >= mostPaths {
		*s = *NewScript(s.table, e.index+1, 0)
	}
}

// isChosenByServer recognises a lease that cannot have existed before its grant. etcd draws its ID
// from the counter of request IDs, just before that of the request.
func isChosenByServer(grant *raftlog.Step) bool {
	const mostBetween = 16
	drawnSince := int64(grant.ID&math.MaxInt64) - grant.Lease
	return grant.ID > math.MaxUint32 && drawnSince > 0 && drawnSince <= mostBetween
}

// pending is the operations that a path has yet to go through.
type pending struct {
	ops  []request.Op
	then *pending
}

// follow adds every path that goes on from the guards and operations so far, until there are limit in all.
func (s *Script) follow(rest *pending, guards []term, chosen []*request.Op, isRefused Admission, limit int) {
	for ; rest != nil; rest = rest.then {
		for i := range rest.ops {
			op := &rest.ops[i]
			if op.Type != request.Txn {
				chosen = append(chosen, op)
				continue
			}
			after := &pending{rest.ops[i+1:], rest.then}
			if len(s.paths) < limit {
				s.follow(&pending{op.Success, after}, s.allHold(guards, op.Compares), chosen, isRefused, limit)
			}
			if len(s.paths) < limit && len(op.Compares) > 0 {
				s.follow(&pending{op.Failure, after}, s.oneFails(guards, op.Compares), chosen, isRefused, limit)
			}
			return
		}
	}
	// A put that keeps the value or the lease is refused if its key is missing.
	var needed []request.Compare
	for _, op := range chosen {
		if op.Type == request.Put && (op.IgnoreValue || op.IgnoreLease) {
			needed = append(needed, request.Compare{Span: op.Span, Relation: request.Greater, HasOperand: true})
		}
	}
	s.addPath(s.allHold(guards, needed), chosen, isRefused)
	if len(needed) > 0 {
		s.addPath(s.oneFails(guards, needed), nil, isRefused)
	}
}

// isFollowed reports whether a fact can hold what a compare says. Any other may go either way.
func isFollowed(c *request.Compare) bool {
	isOrdering := c.Relation == request.Greater || c.Relation == request.Less
	return len(c.End) == 0 && c.HasOperand && (c.Target != request.Value || !isOrdering)
}

func (s *Script) guard(c *request.Compare, kind termKind) term {
	guard := term{kind: kind, slot: s.slotOf(c.Key), target: c.Target, relation: c.Relation, number: c.Number}
	if c.Target == request.Value {
		guard.value = keyspace.FingerprintOf(c.Value)
	}
	return guard
}

func (s *Script) allHold(guards []term, compares []request.Compare) []term {
	for i := range compares {
		if isFollowed(&compares[i]) {
			guards = append(guards, s.guard(&compares[i], holds))
		}
	}
	return guards
}

func (s *Script) oneFails(guards []term, compares []request.Compare) []term {
	if slices.ContainsFunc(compares, func(c request.Compare) bool { return !isFollowed(&c) }) {
		return guards
	}
	for i := range compares {
		guards = append(guards, s.guard(&compares[i], mayFail))
	}
	guards[len(guards)-1].kind = lastFails
	return guards
}

func (s *Script) addPath(guards []term, chosen []*request.Op, isRefused Admission) {
	p := path{first: int32(len(s.terms)), writes: int32(len(s.terms) + len(guards)), isRefused: model.No}
	s.terms = append(s.terms, guards...)
	for _, op := range chosen {
		switch {
		case op.Type == request.Put:
			p.hasPut, s.terms = true, append(s.terms, term{
				kind: put, slot: s.slotOf(op.Key), value: keyspace.FingerprintOf(op.Value), number: op.Lease,
				options: options{op.IgnoreValue, op.IgnoreLease},
			})
		case op.Type == request.Delete && len(op.End) == 0:
			s.terms = append(s.terms, term{kind: remove, slot: s.slotOf(op.Key)})
		case op.Type == request.Delete && !op.IsEmpty():
			p.sweeps, s.terms = true, append(s.terms, term{kind: removeSpan, number: int64(len(s.spans))})
			s.spans = append(s.spans, request.Span{Key: bytes.Clone(op.Key), End: bytes.Clone(op.End)})
		}
	}
	if p.end = int32(len(s.terms)); p.end > p.writes {
		p.isRefused = isRefused(chosen)
	}
	s.paths = append(s.paths, p)
}

func (s *Script) slotOf(key []byte) slot {
	// A guard and its write nearly always name one key, and the table is slow to ask.
	if n := len(s.terms); n > 0 && s.terms[n-1].kind < removeSpan {
		if last := s.terms[n-1].slot; bytes.Equal(s.table.Key(s.keys[last]), key) {
			return last
		}
	}
	return s.name(s.table.Intern(key))
}

// name gives a key a slot, unless it has one.
func (s *Script) name(key keyspace.KeyID) slot {
	if int(key) >= len(s.slots) {
		s.slots = append(s.slots, make([]slot, s.table.Len()-len(s.slots))...)
	}
	if s.slots[key] == 0 {
		s.keys = append(s.keys, key)
		s.slots[key] = slot(len(s.keys))
	}
	return s.slots[key] - 1
}

// find returns a key's slot, or -1.
func (s *Script) find(key keyspace.KeyID) slot {
	if int(key) >= len(s.slots) {
		return -1
	}
	return s.slots[key] - 1
}

func (s *Script) guardsOf(p *path) []term { return s.terms[p.first:p.writes] }
func (s *Script) writesOf(p *path) []term { return s.terms[p.writes:p.end] }

// EachPut visits what each entry puts, on any branch.
func (s *Script) EachPut(visit func(index uint64, key keyspace.KeyID, value keyspace.Fingerprint)) {
	s.eachPut(func(e *entry, _ int32, write *term) { visit(e.index, s.keys[write.slot], write.value) })
}

// eachPut visits the puts of the entries in order, with the path that each is on.
func (s *Script) eachPut(visit func(e *entry, id int32, write *term)) {
	for at := range s.entries {
		e := &s.entries[at]
		for id := e.firstPath; id < e.end; id++ {
			writes := s.writesOf(&s.paths[id])
			for i := range writes {
				if writes[i].kind == put {
					visit(e, id, &writes[i])
				}
			}
		}
	}
}
