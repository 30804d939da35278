package logcheck

import (
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// pin is an entry that, by its content, may have written a revision.
type pin struct {
	index    uint64
	revision int64
}

// window searches for the place where a log without a known start meets the db's history.
type window struct {
	*checker
	// side holds only what is true throughout the log.
	side           *model.ControlState
	authKnownAfter uint64
	tried          []*Result
}

// checkWindow checks what the log and the retained history have in common. No file says which
// entry wrote which revision, so it proposes starts and lets the walk judge them.
func (c *checker) checkWindow() *Result {
	switch {
	case c.end+1 < c.Log.First || c.Log.Last < c.Log.First:
		return &Result{Limits: []string{"the log holds no entry that the db has applied"}}
	case c.top < c.DB.Compacted:
		return &Result{Limits: []string{"compacted records are unreadable, and the log does not reach back to them"}}
	}
	w := &window{checker: c}
	w.deriveSide()
	var earliest pin
	for earliest = range c.traceBack(w.side) {
	}
	if c.tracedBack = true; earliest.index != 0 {
		w.try(earliest)
	}
	if len(w.tried) == 0 || !w.explainsAll(w.tried[0]) {
		w.tryPins()
	}
	result := w.choose()
	if result.FaultCount == 0 && !result.Alignment.IsEmpty() && !result.Unrelated && !c.SkipCompacted {
		w.checkCompactedKeys(result)
	}
	return result
}

func (w *window) deriveSide() {
	w.side = model.ControlStateOf(w.State)
	w.side.OtherLeases = model.Maybe
	w.authKnownAfter = w.Log.Last + 1 // no walk gets that far
	if slices.ContainsFunc(w.State.Unreadable, func(bucket string) bool { return bucket != "members" }) {
		w.side.Auth = nil
		return
	}
	for index := w.Log.First; index <= w.Log.Last && !w.interrupted(index); index++ {
		if kind := w.kind(index); changesSide(kind) {
			if w.side.Forget(&w.step(index).Request); kind == wal.AuthChange {
				w.authKnownAfter = index
			}
		}
	}
	if w.end < w.State.ConsistentIndex {
		// The db's leases and auth stem from entries that the log lacks.
		w.side.Auth, w.side.Leases, w.authKnownAfter = nil, map[int64]model.Truth{}, w.Log.Last+1
	}
}

func changesSide(kind wal.Kind) bool {
	switch kind {
	case wal.LeaseGrant, wal.LeaseRevoke, wal.Alarm, wal.Compaction, wal.AuthChange, wal.V2, wal.Cluster:
		return true
	default:
		return false
	}
}

// traceBack gives each revision, from the head down, to the last entry that yields it. On a
// healthy member this finds the true start, even in a stream of identical writes.
func (c *checker) traceBack(side *model.ControlState) iter.Seq[pin] {
	return func(yield func(pin) bool) {
		revision := c.DB.Head
		for index := c.end; c.anchored && index >= c.Log.First && revision > c.DB.Compacted && !c.interrupted(index); index-- {
			if !c.yields(index, revision, side) {
				continue
			}
			if !yield(pin{index, revision}) {
				return
			}
			revision--
		}
	}
}

// tryPins walks from the earliest entries whose put some retained revision holds.
func (w *window) tryPins() {
	const mostWalks, mostPerPut = 8, 4
	lastIndex, lastRevision := w.end, w.top
	if len(w.tried) > 0 && w.tried[0].FaultCount == 0 && !w.tried[0].Alignment.IsEmpty() {
		first := w.tried[0].Alignment
		lastIndex, lastRevision = first.Index(first.Revisions[0]+1), first.Revisions[0]
	}
	// An entry makes at most one revision, or two if it was applied again.
	entries := int64(max(w.State.ConsistentIndex, w.Log.Last) - w.Log.First)
	holders := map[uint64][]int64{}
	for record := range w.DB.Between(max(w.DB.Compacted+1, w.top-2*min(entries, w.top)-reach), lastRevision) {
		if put := hashOfPut(record.Key, record.Value, record.Lease); record.Sub == 0 && !record.Tombstone && len(holders[put]) < mostPerPut {
			holders[put] = append(holders[put], record.Revision)
		}
	}
	for index := w.Log.First; index <= lastIndex && len(w.tried) < mostWalks && !w.interrupted(index); index++ {
		if !request.CanWrite(w.kind(index)) {
			continue
		}
		var candidates []int64
		for _, op := range w.step(index).Op.Writes() {
			if key, known := w.DB.Table.Find(op.Key); known && op.Type == request.Put && w.isRetained(key) {
				candidates = append(candidates, holders[hashOfPut(key, keyspace.FingerprintOf(op.Value), op.Lease)]...)
			}
		}
		for _, revision := range candidates {
			walked := slices.ContainsFunc(w.tried, func(r *Result) bool { return r.Alignment.Revision(index) == revision })
			if !walked && w.yields(index, revision, w.side) {
				w.try(pin{index, revision})
			}
		}
	}
}

// isRetained reports whether the key was written above the compaction point.
func (w *window) isRetained(key keyspace.KeyID) bool {
	record := w.DB.Last(key, w.DB.Head)
	return record != nil && record.Revision > w.DB.Compacted
}

// hashOfPut only picks candidates, so a collision is harmless.
func hashOfPut(key keyspace.KeyID, value keyspace.Fingerprint, lease int64) uint64 {
	return value.Lo + uint64(key)*0x9e3779b97f4a7c15 + uint64(lease)*0xc2b2ae3d27d4eb4f
}

// try walks from a pin, after moving it back over the entries that fit before it.
func (w *window) try(p pin) {
	start, revision := p.index-1, p.revision-1
	for index := start; index >= w.Log.First && revision > w.DB.Compacted && !w.interrupted(index); index-- {
		if w.yields(index, revision, w.side) {
			start, revision = index-1, revision-1
		} else if request.CanWrite(w.kind(index)) && w.predictAt(index, revision, w.side).MustWrite() {
			break
		} else if index == w.Log.First {
			start = index - 1
		}
	}
	w.tried = append(w.tried, w.walkFrom(start, revision))
}

func (w *window) walkFrom(index uint64, revision int64) *Result {
	keys, side := keyspace.AtRevision{History: w.DB, Revision: revision}, w.side.Clone()
	for before := w.Log.First; before <= index && !w.interrupted(before); before++ {
		if !changesSide(w.kind(before)) {
			continue
		}
		step := w.step(before)
		refused := model.Refusal(step, w.model.Predict(step, w.at(revision), side))
		// These depend on keys and revisions that compaction has erased.
		if step.Kind == wal.Compaction || step.Kind == wal.LeaseRevoke && (side.Auth == nil || side.Auth.Enabled) {
			refused = model.Maybe
		}
		if side.Apply(step, refused); before == w.authKnownAfter {
			side.Auth = model.NewAuth(w.State.Auth)
		}
	}
	return w.walk(&Checkpoint{Keys: keys, Index: index, Control: side}, w.authKnownAfter)
}

// isWhole reports whether a walk starts where the history or the log does.
func (w *window) isWhole(r *Result) bool {
	return !r.Alignment.IsEmpty() && (r.Alignment.Revisions[0] == w.DB.Compacted || r.Alignment.Start < w.Log.First)
}

// explainsAll reports whether no other start could match more.
func (w *window) explainsAll(r *Result) bool {
	if r.FaultCount > 0 || !w.isWhole(r) {
		return false
	}
	if r.Alignment.Revisions[0] == w.DB.Compacted {
		return true
	}
	for index := w.Log.First; index < r.Alignment.Index(r.Alignment.Revisions[0]+1); index++ {
		if request.CanWrite(w.kind(index)) {
			return false
		}
	}
	return true
}

// choose picks the walk to believe. A healthy member always has a whole walk without faults. But
// so can a faulty one, from just after its fault, because conditional writes fail on the states
// that they have produced. A faulty walk therefore wins if it matches clearly more.
func (w *window) choose() *Result {
	const clearly = 3
	var whole, faulty, partial *Result
	score := func(r *Result) int64 { return r.Matched - int64(r.FaultCount)/2 - unexplainedRevisions(r) }
	for _, r := range w.tried {
		slot := &partial
		if r.FaultCount > 0 {
			slot = &faulty
		} else if w.isWhole(r) {
			slot = &whole
		}
		if *slot == nil || score(r) > score(*slot) {
			*slot = r
		}
	}
	switch {
	case whole != nil && (faulty == nil || faulty.Matched < whole.Matched+clearly || isOnlyEarlierHistory(faulty, whole)):
		return whole
	case faulty != nil && (partial == nil || faulty.Matched > partial.Matched):
		return faulty
	case partial != nil:
		return partial
	}
	return w.withoutPins()
}

func unexplainedRevisions(r *Result) int64 {
	count := int64(0)
	for _, fault := range r.Faults {
		if fault.Kind == Unexplained || fault.Kind == Altered {
			count += fault.Count
		}
	}
	return count
}

// isOnlyEarlierHistory reports whether a faulty walk merely matched requests that were sent once
// before the log starts and again within it.
func isOnlyEarlierHistory(faulty, whole *Result) bool {
	kind := faulty.First().Kind
	return (kind == Unexplained || kind == Repeated) && faulty.First().Revision <= whole.Alignment.Revisions[0]+1 &&
		faulty.Alignment.Index(faulty.Alignment.Revisions[0]+1) >= whole.Alignment.Index(whole.Alignment.Revisions[0]+1)
}

// withoutPins handles a log of which no entry wrote a retained revision.
func (w *window) withoutPins() *Result {
	const tooMany = 3
	switch {
	case !w.anchored:
		return &Result{Limits: []string{"no entry of the log matches a readable revision"}}
	case w.DB.Head == w.DB.Compacted:
		return w.walkFrom(w.end, w.DB.Head)
	}
	result := w.walkFrom(w.Log.First-1, w.DB.Head)
	if result.FaultCount >= tooMany {
		return &Result{Unrelated: true}
	}
	return result
}
