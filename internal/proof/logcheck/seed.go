package logcheck

import (
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// attempt is one replay, held against the db.
type attempt struct {
	Replayed
	twist   twist
	overlap keyspace.Overlap
}

// differs is the revision by which the attempt has left the db, or the largest there is.
func (a *attempt) differs() int64 {
	if a.overlap.Differs == 0 {
		return math.MaxInt64
	}
	return a.overlap.Differs
}

// search looks for the replay that arrives at the db's compacted state.
type search struct {
	*checker
	goal Goal
	// budget is how many more entries may be replayed; a count, so that answers never depend on speed.
	budget int64
}

// checkFromSeed replays up to the compaction point and walks on from there. A db with unreadable
// parts cannot guide a walk, so it is replayed to its end. located is false if the result neither
// vouches for the db nor says where it goes wrong.
func (c *checker) checkFromSeed() (result *Result, located bool) {
	s := &search{checker: c, goal: Goal{Index: c.end, Revision: c.DB.Compacted}, budget: 2_000_000}
	if len(c.DB.Lost) > 0 {
		s.goal.Revision = 0
	}
	plain := s.judge(s.plainReplay(), twist{})
	if plain.Unknown != 0 {
		return &Result{Limits: []string{unknownRequest(plain.Unknown)}}, false
	}
	base, exhausted := s.settleDoubts(plain)
	if base.overlap.Differs == 0 {
		result = s.walkOn(base)
		first := result.First()
		return result, !result.Unrelated && (first == nil || result.Matched > 0 && (first.Revision > 2 || first.Kind == Skipped))
	}
	fault, explained := s.explain(base)
	if explained == nil {
		result = &Result{Unrelated: base.overlap.Equal == 0 && base.overlap.Shared == 0}
		if exhausted {
			result.addFault(c.describe(fault, nil))
		} else {
			result.Limits = []string{"a replay does not arrive at the compacted keys, but that may depend on " + base.Variants.String()}
		}
		return result, false
	}
	result = s.walkOn(explained)
	result.Faults, result.FaultCount, result.LastGood = append([]Fault{fault}, result.Faults...), result.FaultCount+1, c.Start
	result.LostLeases, result.ExtraLeases, result.Unrelated = nil, nil, false
	if result.AuthRevision != 0 {
		result.AuthRevision -= explained.twist.authDrift
	}
	return result, true
}

func (s *search) attempt(t twist) *attempt { return s.judge(s.replay(s.goal, t), t) }

func (s *search) judge(replayed *Replayed, t twist) *attempt {
	a := &attempt{Replayed: *replayed, twist: t}
	s.budget -= int64(len(a.Alignment.Revisions) + s.DB.Len()/16)
	reached, expected := a.History.Head, s.DB.Compacted
	whole := a.Alignment.End() == s.State.ConsistentIndex
	if whole {
		a.History = a.History.WithHead(expected)
	}
	a.overlap = keyspace.Compare(a.History, s.DB)
	if s.goal.Revision == 0 && !s.DB.LostIn(s.DB.Head+1, s.DB.Head+1) {
		expected = s.DB.Head
	} else if s.goal.Revision == 0 {
		expected = max(reached, s.DB.Head)
	}
	if a.overlap.Differs == 0 && whole && reached != expected && t.kind != Regressed {
		a.overlap.Differs = min(reached, expected) + 1
	}
	return a
}

// settleDoubts tries the behaviours that releases differ in. exhausted is set if every
// combination that could matter was tried.
func (s *search) settleDoubts(plain *attempt) (best *attempt, exhausted bool) {
	best = plain
	consider := func(t twist) {
		if best.overlap.Differs != 0 && s.budget > 0 {
			if other := s.attempt(t); other.differs() > best.differs() {
				best = other
			}
		}
	}
	for _, doubt := range (plain.Variants &^ model.Retry).Each() {
		consider(twist{flipped: best.twist.flipped ^ doubt})
	}
	for next := 0; next < len(best.Doubted) && best.overlap.Differs != 0 && s.budget > 0; next++ {
		if index := best.Doubted[next]; s.isSuspect(best, index) {
			consider(twist{flipped: best.twist.flipped, flippedAt: append(slices.Clone(best.twist.flippedAt), index)})
		}
	}
	suspects := 0
	for _, index := range best.Doubted {
		if s.isSuspect(best, index) {
			suspects++
		}
	}
	return best, suspects <= 1 && s.budget > 0
}

// isSuspect reports whether the entry lies between the last record that agrees and the first that does not.
func (s *search) isSuspect(a *attempt, index uint64) bool {
	before := a.Alignment.Revision(index - 1)
	return before >= a.overlap.SharedTo-1 && before <= a.overlap.Differs
}

// explain looks for one known fault that turns the replay into the db. The answer is exact if all
// such faults begin at the same entry.
func (s *search) explain(base *attempt) (Fault, *attempt) {
	bound := Fault{Kind: Departed, Revision: base.overlap.Differs}
	if base.overlap.Altered {
		fault := Fault{Kind: Altered, Index: base.Alignment.Index(bound.Revision), Revision: bound.Revision, Exact: true}
		return s.describe(fault, &keyspace.Record{Key: s.DB.Table.Intern(base.overlap.Key)}), base
	}
	var found *attempt
	var fault Fault
	candidates := s.twists(base)
	for _, t := range candidates {
		if s.budget <= 0 || s.ctx.Err() != nil {
			fault.Exact = false
			break
		}
		if a := s.attempt(t); a.overlap.Differs == 0 {
			other := s.locate(base, a)
			if found == nil {
				found, fault = a, other
			} else if other.Revision != fault.Revision && found.twist.kind != Regressed {
				fault.Exact, fault.Revision = false, max(fault.Revision, other.Revision)
			}
		}
	}
	if found == nil {
		return bound, nil
	}
	if !fault.Exact {
		fault = Fault{Kind: fault.Kind, Revision: min(bound.Revision, max(fault.Revision, base.overlap.Differs)), Count: 1, Reproduced: true}
	}
	return fault, found
}

// twists lists the faults that could begin among the suspect entries.
func (s *search) twists(base *attempt) []twist {
	const longestRepeat = 4
	var special, plain []twist
	var writers []uint64
	lastAuthChange, plainCost := uint64(0), int64(0)
	with := func(t twist) twist {
		t.flipped, t.flippedAt = base.twist.flipped, base.twist.flippedAt
		return t
	}
	for index := base.Alignment.Start + 1; index <= s.end; index++ {
		kind, inRun := s.kind(index), index <= base.Alignment.End()
		if kind == wal.Compaction && (!inRun || base.Alignment.Revision(index) >= base.overlap.SharedTo) {
			if at := s.step(index).Revision; at == base.Alignment.Revision(min(index, base.Alignment.End())) {
				special = append(special, with(twist{kind: Regressed, index: index}))
			}
		}
		if !inRun {
			continue
		}
		if kind == wal.AuthChange {
			lastAuthChange = index
		}
		if base.Alignment.Outcome(index) != model.Wrote {
			continue
		}
		if writers = append(writers[max(0, len(writers)+1-longestRepeat):], index); !s.isSuspect(base, index) {
			continue
		}
		if kind == wal.LeaseRevoke && s.step(index).User == "" {
			special = append(special, with(twist{kind: Skipped, index: index, noExpiry: true}))
		}
		for drift := uint64(1); lastAuthChange != 0 && drift <= 3 && base.Control.Auth != nil && base.Control.Auth.Enabled; drift++ {
			special = append(special, with(twist{kind: Skipped, index: lastAuthChange, authDrift: drift}))
		}
		lastAuthChange = 0
		if plainCost > s.budget {
			continue // the budget ends before the twists so far do
		}
		plain, plainCost = append(plain, with(twist{kind: Skipped, index: index})), plainCost+int64(index-base.Alignment.Start)
		for _, from := range slices.Backward(writers) {
			plain = append(plain, with(twist{kind: Repeated, index: index, repeatFrom: from}))
		}
	}
	return append(special, plain...)
}

// locate finds the first entry after which a twisted replay is at another revision than the plain one.
func (s *search) locate(base, twisted *attempt) Fault {
	t := twisted.twist
	index := t.index
	for t.kind == Skipped && index < twisted.Alignment.End() && twisted.Alignment.Revision(index) == base.Alignment.Revision(index) {
		index++
	}
	fault := Fault{Kind: t.kind, Index: index, Revision: twisted.Alignment.Revision(index) + 1, Exact: true, Reproduced: true}
	var write *keyspace.Record
	switch t.kind {
	case Repeated:
		fault.Index, fault.Revision = t.repeatFrom, base.Alignment.Revision(index)+1
		fault.Count = twisted.Alignment.Revision(index) - base.Alignment.Revision(index)
	case Regressed:
		for fault.Index < twisted.Alignment.End() && twisted.Alignment.Outcome(fault.Index) != model.Wrote {
			fault.Index++
		}
	default:
		twisted.Alignment.Outcomes[index-twisted.Alignment.Start] = model.Skipped
		if records := base.History.Revision(fault.Revision); len(records) > 0 {
			write = records[0]
		}
	}
	return s.describe(fault, write)
}

// walkOn continues a replay that has arrived at the db's compacted state.
func (s *search) walkOn(a *attempt) *Result {
	result := &Result{Alignment: startTimeline(a.Alignment.End(), a.History.Head), Seeded: true}
	if s.goal.Revision != 0 && a.History.Head >= s.DB.Compacted {
		result = s.walk(&Checkpoint{Keys: keyspace.AtRevision{History: s.DB, Revision: a.History.Head}, Index: a.Alignment.End(), Control: a.Control}, 0)
	} else {
		s.checkSide(result, a.Control)
		result.LastGood = s.Start
	}
	if !result.Alignment.IsEmpty() {
		result.Alignment.prepend(a.Alignment)
	}
	result.FirstKnown, result.Matched = s.Start, result.Matched+int64(a.overlap.Equal)
	result.Variants |= a.Variants &^ model.Retry &^ model.UnknownState
	result.OlderBehaviour |= a.twist.flipped
	result.ErasedPuts = a.overlap.ErasedPuts
	return result
}
