// Package logcheck checks a db against a log: it finds which entry wrote which revision, and where
// the db is not what the log dictates.
//
// Above the compaction point the db supplies the state before each entry, so entries are tested one
// by one (walk.go) from a starting point that is known or found (start.go). Below it, a replay from
// a known state must arrive at the surviving records (seed.go). A fault is reported only where no
// behaviour of any etcd release explains the db. docs/method.md gives the argument.
package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Alignment ties a member's revisions to raft indexes. The zero value knows nothing.
type Alignment struct {
	Start uint64
	// Revisions[i] is the revision after entry Start+i, and Outcomes[i] what that entry did.
	Revisions []int64
	Outcomes  []model.Outcome
}

func startTimeline(index uint64, revision int64) Alignment {
	return Alignment{Start: index, Revisions: []int64{revision}, Outcomes: []model.Outcome{model.NotKnown}}
}

// reserve makes room up to an index, and back to the seed if there is one.
func (t *Alignment) reserve(last uint64, seed *Checkpoint) {
	first := t.Start
	if seed != nil {
		first = min(first, seed.Index)
	}
	count := int(max(last, first) - first)
	t.Revisions, t.Outcomes = slices.Grow(t.Revisions, count), slices.Grow(t.Outcomes, count)
}

// prepend puts in front a timeline that ends where t starts.
func (t *Alignment) prepend(earlier Alignment) {
	last := len(earlier.Revisions) - 1
	t.Start, t.Outcomes[0] = earlier.Start, earlier.Outcomes[last]
	t.Revisions, t.Outcomes = slices.Insert(t.Revisions, 0, earlier.Revisions[:last]...), slices.Insert(t.Outcomes, 0, earlier.Outcomes[:last]...)
}

func (t *Alignment) add(revision int64, outcome model.Outcome) {
	t.Revisions, t.Outcomes = append(t.Revisions, revision), append(t.Outcomes, outcome)
}

// IsEmpty reports whether nothing is known.
func (t *Alignment) IsEmpty() bool { return len(t.Revisions) == 0 }

// End is the last index that is known.
func (t *Alignment) End() uint64 { return t.Start + uint64(max(len(t.Revisions), 1)) - 1 }

// Revision returns the revision after the entry at index, or 0 if unknown.
func (t *Alignment) Revision(index uint64) int64 {
	if index-t.Start >= uint64(len(t.Revisions)) {
		return 0
	}
	return t.Revisions[index-t.Start]
}

// Outcome returns what the entry at index did.
func (t *Alignment) Outcome(index uint64) model.Outcome {
	if index-t.Start >= uint64(len(t.Outcomes)) {
		return model.NotKnown
	}
	return t.Outcomes[index-t.Start]
}

// Index returns the entry that brought the member to a revision, or 0 if unknown.
func (t *Alignment) Index(revision int64) uint64 {
	at, _ := slices.BinarySearch(t.Revisions, revision)
	if at == 0 || at == len(t.Revisions) {
		return 0
	}
	return t.Start + uint64(at)
}

// FaultKind is the way in which a db departs from a log.
type FaultKind string

// The kinds of fault. The names are stored in digests.
const (
	Skipped      FaultKind = "skipped"        // the entry's write is absent, and later revisions moved up
	Absent       FaultKind = "absent"         // the entry's revision is a hole
	Repeated     FaultKind = "repeated"       // revisions repeat earlier entries
	Altered      FaultKind = "altered"        // the right place holds other content
	Unexplained  FaultKind = "unexplained"    // no entry wrote this revision
	NotRefused   FaultKind = "not-refused"    // the db holds a write that every release refuses
	AheadOfIndex FaultKind = "ahead-of-index" // the db holds entries that it does not count as applied
	Regressed    FaultKind = "regressed"      // revision numbers were given out again
	OtherBase    FaultKind = "other-base"     // the db held keys before the log's first entry
	Departed     FaultKind = "departed"       // somewhere in compacted history
)

// Fault is one place where the db is not what the log dictates.
type Fault struct {
	Kind     FaultKind
	Index    uint64 // 0 if unknown
	Revision int64
	Exact    bool  // otherwise Revision means "at or before"
	Count    int64 // revisions concerned
	// Reproduced is set if replaying the log with just this fault gives the db's compacted state.
	Reproduced bool

	// What follows describes the entry at Index.
	Request      wal.Kind
	Term         uint64
	Key          []byte
	IsDelete     bool
	Anonymous    bool
	AuthRevision uint64
}

// Result is the outcome of a check.
type Result struct {
	Alignment Alignment `json:"-"`
	// Seeded is set if the check started from an independent state: the empty store, or a peer's.
	Seeded bool
	// Matched counts the revisions found as the log dictates.
	Matched int64
	// Assumed counts the entries whose outcome the db had to settle because earlier state is unknown.
	Assumed int
	// Variants are the release-dependent behaviours that were met, and OlderBehaviour those among them
	// that went the other way than on the newest patch release.
	Variants, OlderBehaviour model.Variant
	// KeysChecked counts compacted keys that were checked against their last logged write.
	KeysChecked int
	// Limits say, as clauses, what could not be checked.
	Limits []string
	// Unrelated is set if the log and the db come from different histories.
	Unrelated bool

	Faults     []Fault // the first few
	FaultCount int
	// AfterForcedCluster is set if the db holds entries that --force-new-cluster cut from the log.
	AfterForcedCluster bool

	// ErasedPuts counts live keys that compaction took from the db: see keyspace.HasDoubtfulTombstone.
	ErasedPuts int

	LostLeases, ExtraLeases []int64
	// AuthRevision is the highest that the log allows, or 0 if it cannot tell.
	AuthRevision uint64
	AuthDiffers  bool // in users, roles or permissions

	// FirstKnown is where the timeline starts, and LastGood the last point before any fault.
	FirstKnown, LastGood *Checkpoint `json:"-"`
}

// Checkpoint is a complete state at a raft index.
type Checkpoint struct {
	Keys    keyspace.AtRevision
	Index   uint64
	Control *model.ControlState
}

// Genesis is the state of a new cluster.
func Genesis(table *keyspace.KeyTable) *Checkpoint {
	return &Checkpoint{Keys: keyspace.AtRevision{History: keyspace.Empty(table), Revision: 1}, Control: model.Genesis()}
}

// First returns the first fault, or nil.
func (r *Result) First() *Fault {
	if r == nil || len(r.Faults) == 0 {
		return nil
	}
	return &r.Faults[0]
}

// IsClean reports whether nothing contradicts the log.
func (r *Result) IsClean() bool {
	return r.FaultCount == 0 && !r.Unrelated && len(r.LostLeases)+len(r.ExtraLeases) == 0
}

func (r *Result) addFault(fault Fault) {
	const kept = 16
	if r.FaultCount++; len(r.Faults) < kept {
		r.Faults = append(r.Faults, fault)
	}
}
