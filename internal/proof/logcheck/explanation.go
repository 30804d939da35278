package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// explanation is one reason why an entry that must write does not yield the db's next revision.
type explanation struct {
	kind FaultKind
	// resume is where log and db meet again if it is true.
	resume position
	// first is the entry at which the fault begins, or 0 if the db holds a revision of no entry.
	first uint64
}

// rank breaks a tie. An explanation by a logged write beats one by which the db merely happens to
// hold that write's bytes, and a changed record beats one out of nowhere.
func (e explanation) rank() int {
	return map[FaultKind]int{Skipped: 2, Repeated: 2, Altered: 1}[e.kind]
}

// byLoggedWrites lists the explanations under which some other entry wrote the next revision.
func (w *walker) byLoggedWrites() []explanation {
	limits := w.c.limits
	if w.result.FaultCount > 0 {
		near := append(w.c.asSkipped(&w.at, limits.nearAfter, 1), w.asRepeated(limits.nearBefore)...)
		if len(near) > 0 || w.fruitlessSearches >= limits.fruitlessSearches {
			return near
		}
	}
	all := append(w.c.asSkipped(&w.at, w.c.end, 1), w.asRepeated(limits.repeatReach)...)
	if len(all) == 0 {
		w.fruitlessSearches++
	}
	return all
}

// asSkipped supposes that the member left out every write up to an entry that yields the next
// revision, for the first few such entries within reach. If the db ends here, it left out all the rest.
func (c *checker) asSkipped(from *position, reach uint64, most int) []explanation {
	var found []explanation
	p := from.trial(from.index, from.revision)
	isAtHead := p.revision >= c.db.Head
	for p.index < c.end && (isAtHead || p.index-from.index <= reach) && len(found) < most && !c.interrupted(p.index) {
		result, effect := c.test(&p)
		if result == wrote {
			// From here on both share the control state, so neither may change it in place.
			p.control = p.control.borrow()
			resume := p
			c.pass(&resume, wrote, effect)
			found, result = append(found, explanation{kind: Skipped, resume: resume, first: from.index + 1}), unwritten
		}
		c.pass(&p, result, effect)
	}
	if isAtHead {
		return []explanation{{kind: Skipped, resume: p, first: from.index + 1}}
	}
	return found
}

// asRepeated supposes that the member applied again the entries from some earlier one on, as a
// restart does if the data was saved without the applied index.
func (w *walker) asRepeated(reach uint64) []explanation {
	c, last, control := w.c, w.at.index, w.at.control.ControlState
	wasRefused := func(index uint64) bool { return w.result.Alignment.outcomeOf(index).IsRefusal() }
	var found []explanation
	for first := last; first >= c.log.First && last-first < reach && len(found) < c.limits.runs; first-- {
		if w.result.Alignment.outcomeOf(first) == model.Skipped || !c.yields(first, w.at.revision+1, control) {
			continue
		}
		if wasRefused(first) && c.predict(first, w.at.revision, control).Refusal != model.NotKnown {
			continue // it was refused, and would be again
		}
		revision := w.at.revision
		for index := first; index <= last; index++ {
			if c.yields(index, revision+1, control) && (index == first || !wasRefused(index)) {
				revision++
			}
		}
		found = append(found, explanation{kind: Repeated, resume: w.at.trial(last, revision), first: first})
	}
	return found
}

// byOtherBytes lists the explanations under which no entry asks for what the next revision holds: it
// stands in the place of the entry's writes, or before them.
func (w *walker) byOtherBytes(writes []keyspace.Record, stored []*keyspace.Record) []explanation {
	if len(stored) == 0 {
		return nil
	}
	index, next := w.at.index+1, w.at.revision+1
	inPlace := explanation{kind: Unexplained, resume: w.at.trial(index, next)}
	if resembles(writes, stored) {
		inPlace.kind, inPlace.first = Altered, index
	}
	return []explanation{inPlace, {kind: Unexplained, resume: w.at.trial(index-1, next)}}
}

// resembles reports whether stored could be writes with some bytes changed.
func resembles(writes []keyspace.Record, stored []*keyspace.Record) bool {
	return slices.EqualFunc(writes, stored, func(want keyspace.Record, got *keyspace.Record) bool {
		isSameButForKey := want.Value == got.Value && want.Create == got.Create && want.Tombstone == got.Tombstone
		return want.Key == got.Key || isSameButForKey
	})
}
