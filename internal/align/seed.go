package align

import (
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/history"
	"github.com/etcd-forensics/etcd-forensics/internal/replay"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// attempt is one replay, held against the db.
type attempt struct {
	Replayed
	twist   twist
	overlap history.Overlap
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
			result.Limits = []string{"a replay does not arrive at the compacted keys, but that may depend on " + base.Doubts.String()}
		}
		return result, false
	}
	result = s.walkOn(explained)
	result.Faults, result.FaultCount, result.Sound = append([]Fault{fault}, result.Faults...), result.FaultCount+1, c.Seed
	result.LostLeases, result.ExtraLeases, result.Unrelated = nil, nil, false
	if result.AuthRevision != 0 {
		result.AuthRevision -= explained.twist.authDrift
	}
	return result, true
}

func (s *search) attempt(t twist) *attempt { return s.judge(s.replay(s.goal, t), t) }

func (s *search) judge(replayed *Replayed, t twist) *attempt {
	a := &attempt{Replayed: *replayed, twist: t}
	s.budget -= int64(len(a.Timeline.Revisions) + s.DB.Len()/16)
	reached, expected := a.History.Head, s.DB.Compacted
	whole := a.Timeline.End() == s.State.ConsistentIndex
	if whole {
		a.History = a.History.WithHead(expected)
	}
	a.overlap = history.Compare(a.History, s.DB)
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
	for _, doubt := range (plain.Doubts &^ replay.Retry).Each() {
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
	before := a.Timeline.Revision(index - 1)
	return before >= a.overlap.SharedTo-1 && before <= a.overlap.Differs
}

// explain looks for one known fault that turns the replay into the db. The answer is exact if all
// such faults begin at the same entry.
func (s *search) explain(base *attempt) (Fault, *attempt) {
	bound := Fault{Kind: Departed, Revision: base.overlap.Differs}
	if base.overlap.Altered {
		fault := Fault{Kind: Altered, Index: base.Timeline.Index(bound.Revision), Revision: bound.Revision, Exact: true}
		return s.describe(fault, &history.Record{Key: s.DB.Catalog.Intern(base.overlap.Key)}), base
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
	for index := base.Timeline.Start + 1; index <= s.end; index++ {
		kind, inRun := s.kind(index), index <= base.Timeline.End()
		if kind == wal.Compaction && (!inRun || base.Timeline.Revision(index) >= base.overlap.SharedTo) {
			if at := s.step(index).Revision; at == base.Timeline.Revision(min(index, base.Timeline.End())) {
				special = append(special, with(twist{kind: Regressed, index: index}))
			}
		}
		if !inRun {
			continue
		}
		if kind == wal.AuthChange {
			lastAuthChange = index
		}
		if base.Timeline.Outcome(index) != replay.Wrote {
			continue
		}
		if writers = append(writers[max(0, len(writers)+1-longestRepeat):], index); !s.isSuspect(base, index) {
			continue
		}
		if kind == wal.LeaseRevoke && s.step(index).User == "" {
			special = append(special, with(twist{kind: Skipped, index: index, noExpiry: true}))
		}
		for drift := uint64(1); lastAuthChange != 0 && drift <= 3 && base.Side.Auth != nil && base.Side.Auth.Enabled; drift++ {
			special = append(special, with(twist{kind: Skipped, index: lastAuthChange, authDrift: drift}))
		}
		lastAuthChange = 0
		if plainCost > s.budget {
			continue // the budget ends before the twists so far do
		}
		plain, plainCost = append(plain, with(twist{kind: Skipped, index: index})), plainCost+int64(index-base.Timeline.Start)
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
	for t.kind == Skipped && index < twisted.Timeline.End() && twisted.Timeline.Revision(index) == base.Timeline.Revision(index) {
		index++
	}
	fault := Fault{Kind: t.kind, Index: index, Revision: twisted.Timeline.Revision(index) + 1, Exact: true, Reproduced: true}
	var write *history.Record
	switch t.kind {
	case Repeated:
		fault.Index, fault.Revision = t.repeatFrom, base.Timeline.Revision(index)+1
		fault.Count = twisted.Timeline.Revision(index) - base.Timeline.Revision(index)
	case Regressed:
		for fault.Index < twisted.Timeline.End() && twisted.Timeline.Outcome(fault.Index) != replay.Wrote {
			fault.Index++
		}
	default:
		twisted.Timeline.Outcomes[index-twisted.Timeline.Start] = replay.Skipped
		if records := base.History.Revision(fault.Revision); len(records) > 0 {
			write = records[0]
		}
	}
	return s.describe(fault, write)
}

// walkOn continues a replay that has arrived at the db's compacted state.
func (s *search) walkOn(a *attempt) *Result {
	result := &Result{Timeline: startTimeline(a.Timeline.End(), a.History.Head), Seeded: true}
	if s.goal.Revision != 0 && a.History.Head >= s.DB.Compacted {
		result = s.walk(&Seed{Keys: history.Moment{History: s.DB, At: a.History.Head}, Index: a.Timeline.End(), Side: a.Side}, 0)
	} else {
		s.checkSide(result, a.Side)
		result.Sound = s.Seed
	}
	if !result.Timeline.IsEmpty() {
		result.Timeline.prepend(a.Timeline)
	}
	result.Origin, result.Matched = s.Seed, result.Matched+int64(a.overlap.Equal)
	result.Variants |= a.Doubts &^ replay.Retry &^ replay.UnknownState
	result.Flipped |= a.twist.flipped
	result.ErasedPuts = a.overlap.ErasedPuts
	return result
}
