package logcheck

import (
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// anchorSearch looks for the place where a log without a known start meets the db's history. An anchor
// is an entry that, by its content, may have written a revision.
type anchorSearch struct {
	c *checker
	// control holds only what is true throughout the log.
	control        *model.ControlState
	lastAuthChange uint64
	walks          []*Result
	hasRunOut      bool                      // of anchors
	unique         map[*Result]uniqueMatches // of the walks that were asked about
	reader         reader
	isReanchored   bool
}

// checkWithoutStart checks what the log and the retained history have in common. No file says which
// entry wrote which revision, so it proposes anchors and lets a walk from each judge them.
func (c *checker) checkWithoutStart() *Result {
	switch {
	case c.end+1 < c.log.First || c.log.Last < c.log.First:
		return unchecked(Gap{Kind: NoAppliedEntry})
	case c.top < c.db.Compacted:
		return unchecked(Gap{Kind: CompactedUnreadable})
	}
	s := &anchorSearch{c: c, unique: map[*Result]uniqueMatches{}}
	s.deriveControl()
	var earliest point
	for earliest = range c.traceBack(s.control) {
	}
	if c.cache != nil {
		c.cache.isTraced = true
	}
	if earliest.index != 0 {
		s.try(earliest)
	}
	if len(s.walks) == 0 || !s.explainsAll(s.walks[0]) {
		s.tryByContent()
	}
	walk := s.choose()
	if c.mayBeOtherLog && s.uniqueMatchesOf(walk).count <= c.limits.coincidences {
		return &Result{}
	}
	return s.checkCompacted(walk)
}

// deriveControl starts from the db's control state, and forgets whatever the log changes.
func (s *anchorSearch) deriveControl() {
	c := s.c
	s.control = model.ControlStateOf(c.state)
	s.control.OtherLeases = model.Maybe
	if slices.ContainsFunc(c.state.Unreadable, func(bucket string) bool { return bucket != "members" }) {
		s.control.Auth = nil
		return
	}
	for index := c.log.First; index <= c.log.Last && !c.interrupted(index); index++ {
		kind := c.log.Kind(index)
		if changesControl(kind) {
			s.control.Forget(&c.step(index).Request)
		}
		if kind == wal.AuthChange {
			s.lastAuthChange = index
		}
	}
	if c.end < c.state.ConsistentIndex {
		// The db's leases and auth stem from entries that the log lacks.
		s.control.Auth, s.control.Leases, s.lastAuthChange = nil, map[int64]model.Truth{}, 0
	}
}

// traceBack gives each revision, from the head down, to the last entry that yields it. On a
// healthy member this finds the true start, even in a stream of identical writes.
func (c *checker) traceBack(control *model.ControlState) iter.Seq[point] {
	return func(yield func(point) bool) {
		if !c.headIsAnchor {
			return
		}
		revision := c.db.Head
		for index := c.end; index >= c.log.First && revision > c.db.Compacted && !c.interrupted(index); index-- {
			if !c.yields(index, revision, control) {
				continue
			}
			if !yield(point{index, revision}) {
				return
			}
			revision--
		}
	}
}

// tryByContent walks from the earliest entries whose put some retained revision holds.
func (s *anchorSearch) tryByContent() {
	c := s.c
	lastIndex, lastRevision := c.end, c.top
	if len(s.walks) > 0 && s.walks[0].FaultCount == 0 && !s.walks[0].Alignment.IsEmpty() {
		// What follows is explained already.
		known := &s.walks[0].Alignment
		lastIndex, lastRevision = known.writerOf(known.FirstRevision()+1), known.FirstRevision()
	}
	holders := s.holders(lastRevision)
	for index, logged := range c.loggedPuts(c.log.First, lastIndex) {
		for _, revision := range holders[logged.hash()] {
			passesHere := func(r *Result) bool { return r.Alignment.revisionAfter(index) == revision }
			if slices.ContainsFunc(s.walks, passesHere) || !c.yields(index, revision, s.control) {
				continue
			}
			if s.hasRunOut = len(s.walks) >= c.limits.anchors; s.hasRunOut {
				return
			}
			s.try(point{index, revision})
		}
	}
}

// holders lists, by the hash of a put, the first retained revisions up to last that begin with it.
func (s *anchorSearch) holders(last int64) map[uint64][]int64 {
	c, holders := s.c, map[uint64][]int64{}
	// An entry makes at most one revision, or two if it was applied again.
	entries := int64(max(c.state.ConsistentIndex, c.log.Last) - c.log.First + 1)
	first := max(c.db.Compacted+1, c.top-2*min(entries, c.top)-int64(c.limits.repeatReach))
	for record := range c.db.Between(first, last) {
		if hash := putOf(record).hash(); record.Sub == 0 && !record.Tombstone && len(holders[hash]) < c.limits.holders {
			holders[hash] = append(holders[hash], record.Revision)
		}
	}
	return holders
}

// hash only picks candidates, so a collision is harmless.
func (p put) hash() uint64 { return p.value.Lo + uint64(p.key)*0x9e3779b97f4a7c15 }

// try adds a walk that passes through an anchor, from where the log or the retained history starts.
// If none does, the walk starts as far back as entries fit before the anchor.
func (s *anchorSearch) try(anchor point) {
	before := point{anchor.index - 1, anchor.revision - 1}
	furthest, walks := before, 0
	for p := range s.backward().from(before) {
		if !s.isWholeStart(p) {
			if p.revision < furthest.revision {
				furthest = p
			}
			continue
		}
		// A walk knows more of the leases than the search does, and may not get through.
		r := s.walkFrom(p.index, p.revision)
		if r.FaultCount == 0 || r.First().At.Revision > anchor.revision {
			s.walks = append(s.walks, r)
			return
		}
		if walks++; walks == s.c.limits.anchors {
			break
		}
	}
	s.walks = append(s.walks, s.walkFrom(furthest.index, furthest.revision))
}

func (s *anchorSearch) backward() *backward {
	return &backward{c: s.c, control: s.control, floor: point{s.c.log.First - 1, s.c.db.Compacted}}
}

// isWholeStart reports whether a point is where the retained history or the log starts.
func (s *anchorSearch) isWholeStart(p point) bool {
	return p.revision == s.c.db.Compacted || p.index < s.c.log.First
}

func (s *anchorSearch) walkFrom(index uint64, revision int64) *Result {
	keys := keyspace.AtRevision{History: s.c.db, Revision: revision}
	return s.c.walk(&Checkpoint{Index: index, Keys: keys, Control: s.controlAfter(index)}, s.lastAuthChange)
}

// controlAfter returns what the log shows of the control state after an entry, whatever the keys were.
func (s *anchorSearch) controlAfter(last uint64) *model.ControlState {
	control := s.control.Clone()
	for index := s.c.log.First; index <= last && !s.c.interrupted(index); index++ {
		s.passControl(control, index)
	}
	return control
}

func (s *anchorSearch) passControl(control *model.ControlState, index uint64) {
	c := s.c
	if !changesControl(c.log.Kind(index)) {
		return
	}
	step, refusal := c.step(index), model.Maybe
	// These depend on keys and revisions that compaction has erased.
	mayCheckKeys := control.Auth == nil || control.Auth.Enabled
	if step.Kind != wal.Compaction && (step.Kind != wal.LeaseRevoke || !mayCheckKeys) {
		refusal = model.Refusal(step, c.model.Predict(step, c.at(c.db.Compacted), control))
	}
	control.Apply(step, refusal)
	if index == s.lastAuthChange {
		control.Auth = model.NewAuth(c.state.Auth)
	}
}

func (s *anchorSearch) isWhole(r *Result) bool {
	return !r.Alignment.IsEmpty() && s.isWholeStart(point{r.Alignment.start, r.Alignment.FirstRevision()})
}

// explainsAll reports whether no other anchor could match more.
func (s *anchorSearch) explainsAll(r *Result) bool {
	if !s.isWhole(r) {
		return false
	}
	if r.FaultCount > 0 {
		matchesAll := r.Matched == s.c.db.Head-s.c.db.Compacted
		return matchesAll && s.uniqueMatchesOf(r).beforeFault > s.c.limits.coincidences
	}
	if r.Alignment.FirstRevision() == s.c.db.Compacted {
		return true
	}
	for index := s.c.log.First; index < r.Alignment.writerOf(r.Alignment.FirstRevision()+1); index++ {
		if s.c.canWrite(index) {
			return false
		}
	}
	return true
}
