package rewind

import (
	"bytes"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// puzzle is a script with the db that it must lead to.
type puzzle struct {
	*Script
	ctx context.Context
	db  *keyspace.History
	// end is the db's revision after the script's last entry, and stored its keys there, by slot.
	end    int64
	stored []fact
	// ties is, by path, how unlikely it is to fit the db by chance. See tieOfValue.
	ties      []uint8
	revisions revisionIndex
	// swept holds, by path, the spans that it deletes.
	swept map[int32][]request.Span
	// discarded is memory for the facts of the next beam.
	discarded []fact

	limits Limits
	// budget is how many more moves may be tried.
	budget int64
}

// The weights of a tie: see the package's documentation.
const (
	// tieOfValue is for an entry that alone asks for the value which its key has in the db.
	tieOfValue = 3
	// tieOfGuard is for an entry whose guard names a newer revision than any earlier write to its key did.
	tieOfGuard = 1
	// decisiveTies is the lead at which a branch dismisses another.
	decisiveTies = 3 * tieOfValue
)

func newPuzzle(ctx context.Context, s *Script, end keyspace.AtRevision, limits Limits) *puzzle {
	z := &puzzle{Script: s, ctx: ctx, db: end.History, end: end.Revision, limits: limits}
	z.budget = limits.Moves + limits.MovesPerEntry*int64(len(s.entries))
	z.expandSweeps()
	z.stored = make([]fact, len(z.keys))
	for at := range z.stored {
		z.stored[at] = unknown
		z.requireStored(&z.stored[at], slot(at), z.end)
	}
	z.weighTies()
	z.indexRevisions()
	return z
}

// requireStored holds a fact against the db, at a revision that it retains.
func (z *puzzle) requireStored(f *fact, at slot, revision int64) {
	key := z.keys[at]
	if record := z.db.Get(key, revision); record != nil || !z.db.HasDoubtfulTombstone(key) {
		f.require(record)
	}
}

// expandSweeps turns each range delete and revoke into terms on single keys. If those are too many,
// the script loses its earlier entries.
func (z *puzzle) expandSweeps() {
	x := expander{puzzle: z, view: keyspace.NewView(keyspace.AtRevision{History: z.db, Revision: z.end})}
	z.swept = map[int32][]request.Span{}
	for at, e := range slices.Backward(z.entries) {
		for id := e.firstPath; id < e.end; id++ {
			x.expand(id)
		}
		if x.work > z.limits.Terms {
			z.First, z.entries = e.index+1, z.entries[at+1:]
			return
		}
	}
}

type expander struct {
	*puzzle
	view *keyspace.View
	// sorted and leased are made when they are first needed.
	sorted []keyspace.KeyID
	leased map[int64][]slot
	found  []keyspace.KeyID
	work   int
}

func (x *expander) expand(id int32) {
	p := &x.paths[id]
	if !slices.ContainsFunc(x.writesOf(p), func(t term) bool { return t.kind >= removeSpan }) {
		return
	}
	guards, writes, first := x.guardsOf(p), x.writesOf(p), int32(len(x.terms))
	x.terms = append(x.terms, guards...)
	for _, write := range writes {
		switch write.kind {
		case removeSpan:
			span := x.spans[write.number]
			x.swept[id] = append(x.swept[id], span)
			x.found = x.view.InSpan(x.found[:0], span)
			x.addTerms(term{kind: remove}, x.namedIn(span))
		case revokeLease:
			x.found = x.view.Leased(x.found[:0], write.number, math.MaxInt)
			x.addTerms(term{kind: expire, number: write.number}, x.putWith(write.number))
		default:
			x.terms = append(x.terms, write)
		}
	}
	p.first, p.writes, p.end = first, first+int32(len(guards)), int32(len(x.terms))
}

// addTerms adds one for each of the slots, and for each key that the db holds all the same.
func (x *expander) addTerms(like term, slots []slot) {
	for _, key := range x.found {
		slots = append(slots, x.name(key))
	}
	slices.Sort(slots)
	for _, like.slot = range slices.Compact(slots) {
		x.terms = append(x.terms, like)
	}
	x.work += len(slots)
}

func (x *expander) namedIn(span request.Span) (slots []slot) {
	if x.sorted == nil {
		x.sorted = slices.Clone(x.keys)
		x.table.Sort(x.sorted)
	}
	from, _ := slices.BinarySearchFunc(x.sorted, span.Key, func(key keyspace.KeyID, wanted []byte) int {
		return bytes.Compare(x.table.Key(key), wanted)
	})
	for _, key := range x.sorted[from:] {
		if !span.Contains(x.table.Key(key)) {
			break
		}
		slots = append(slots, x.find(key))
	}
	return slots
}

func (x *expander) putWith(lease int64) []slot {
	if x.leased == nil {
		x.leased = map[int64][]slot{}
		for _, t := range x.terms {
			if slots := x.leased[t.number]; t.kind == put && t.number != 0 {
				if len(slots) == 0 || slots[len(slots)-1] != t.slot {
					x.leased[t.number] = append(slots, t.slot)
				}
			}
		}
	}
	return slices.Clone(x.leased[lease])
}

func (z *puzzle) weighTies() {
	z.ties = make([]uint8, len(z.paths))
	isStored := func(write *term) bool {
		f := &z.stored[write.slot]
		return !write.keepsValue && f.valueRule == thisValue && f.value == write.value
	}
	// newestGuard holds 1 + the highest revision that a put of the key has named so far.
	askers, newestGuard := make([]int32, len(z.keys)), make([]int64, len(z.keys))
	z.eachPut(func(_ *entry, id int32, write *term) {
		if isStored(write) {
			askers[write.slot]++
		}
		named := int64(math.MaxInt64 - 1) // an unguarded put could have made any revision
		for _, guard := range z.guardsOf(&z.paths[id]) {
			if guard.kind == holds && guard.slot == write.slot && guard.namesRevision() {
				named = min(named, guard.number)
			}
		}
		if named >= newestGuard[write.slot] && named < z.end {
			z.ties[id] = tieOfGuard
		}
		newestGuard[write.slot] = max(newestGuard[write.slot], named+1)
	})
	z.eachPut(func(_ *entry, id int32, write *term) {
		if isStored(write) && askers[write.slot] == 1 {
			z.ties[id] = tieOfValue
		}
	})
}

func (t *term) namesRevision() bool { return t.target == request.Mod && t.relation == request.Equal }

func (z *puzzle) hasRunOut() bool { return z.budget < 0 }
