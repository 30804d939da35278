package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Origin is where the state comes from that a check starts with.
type Origin int

// The origins.
const (
	Inferred   Origin = iota // a db's own past, at the place where the log seems to meet it
	EmptyStore               // that of a new cluster
	PeerDB                   // another member's or a backup's db, at its applied index
	Proposed                 // that of a Proposal, which is partly made up
)

// Checkpoint is a complete state at a raft index.
type Checkpoint struct {
	Origin  Origin
	Index   uint64
	Keys    keyspace.AtRevision
	Control *model.ControlState
}

// Genesis is the state of a new cluster.
func Genesis(table *keyspace.KeyTable) *Checkpoint {
	keys := keyspace.AtRevision{History: keyspace.Empty(table), Revision: 1}
	return &Checkpoint{Origin: EmptyStore, Keys: keys, Control: model.Genesis()}
}

// CheckpointAtHead returns a member's db as a start for the entries after it.
func CheckpointAtHead(m *member.Member, entries *raftlog.Contiguous) *Checkpoint {
	keys := keyspace.AtRevision{History: m.DB.History, Revision: m.DB.History.Head}
	start := &Checkpoint{Origin: PeerDB, Index: m.Applied(), Keys: keys, Control: model.ControlStateOf(m.DB.State)}
	if !m.Release().MayHave(release.IndexTrailsBuckets) {
		return start
	}
	// Up to 3.4 the buckets may already hold any entry before the next one that writes keys.
	var cursor raftlog.Cursor
	for index := m.Applied() + 1; index <= entries.Last; index++ {
		entry, log := entries.Entry(index)
		if entry == nil || entry.Kind == wal.Put {
			break
		}
		if entry.Kind == wal.AuthChange {
			start.Control.Forget(&cursor.Step(entry, log).Request)
		}
	}
	return start
}

// CheckpointAtRestore returns a backup as the start of a log that was restored from it, at an index.
func CheckpointAtRestore(backup *member.Member, index uint64) *Checkpoint {
	keys := keyspace.AtRevision{History: backup.DB.History, Revision: backup.DB.History.Head}
	return &Checkpoint{Origin: PeerDB, Index: index, Keys: keys, Control: model.ControlStateOf(backup.DB.State)}
}

// Result is the outcome of a check. The zero value has checked nothing.
type Result struct {
	// Pairing says whether the log belongs to the db. If it does not, nothing else is set.
	Pairing member.Pairing

	Start     Origin
	Alignment Alignment
	// Matched counts the revisions and survivors that are as the log dictates.
	Matched int64
	// KeysChecked counts the survivors that a replay from the Proposal has made.
	KeysChecked int
	// Assumed counts the entries that are taken to have written nothing because earlier state is unknown.
	Assumed int
	// Variants are the release-dependent behaviours that were met, and OlderBehaviour those among them
	// that went the other way than on the newest patch release.
	Variants, OlderBehaviour model.Variant
	Gaps                     []Gap

	Faults     []Fault // the first few
	FaultCount int
	// Altered lists, in order, every retained revision that holds other bytes than its entry wrote.
	Altered []int64
	// AfterForcedCluster is set if the db holds entries that --force-new-cluster cut from the log.
	AfterForcedCluster bool
	// ErasedPuts counts live keys that compaction took from the db: see keyspace.HasDoubtfulTombstone.
	ErasedPuts int

	LostLeases, ExtraLeases []int64
	// AuthRevision is the highest that the log allows, or 0 if it cannot tell.
	AuthRevision uint64
	AuthDiffers  bool // in users, roles or permissions

	// FirstKnown is where the Alignment starts, and LastGood the last point before any fault. Either may be nil.
	FirstKnown, LastGood *Checkpoint
	// Proposal is set if the Alignment reaches back before FirstKnown, to entries of a purged log whose
	// revisions are compacted. CheckedFrom is then the first entry that was checked. What the first few
	// did is often not proved, so it can be before the Alignment.
	Proposal    *Proposal
	CheckedFrom uint64
	// Retained is the result as it was before those entries were checked, or nil if they were not. It
	// still holds if other evidence shows a fault among them.
	Retained *Result
	// rewound is what a Twin lends: the check of those entries, if it found no fault.
	rewound *rewound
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
	return r.FaultCount == 0 && r.Pairing == member.Paired && len(r.LostLeases)+len(r.ExtraLeases) == 0
}

// HasKnownStart reports whether the check started from a state that owes nothing to this db.
func (r *Result) HasKnownStart() bool { return r.Start != Inferred }

// HasChecked reports whether any part of the db was held against the log.
func (r *Result) HasChecked() bool { return r.Matched > 0 || r.KeysChecked > 0 || r.HasKnownStart() }

// putFirst adds a fault that precedes all others. start is the last point that is known to be good.
func (r *Result) putFirst(fault Fault, start *Checkpoint) {
	r.Faults, r.FaultCount, r.LastGood = slices.Insert(r.Faults, 0, fault), r.FaultCount+1, start
	// Whatever is wrong with the leases may follow from it.
	r.LostLeases, r.ExtraLeases = nil, nil
}

// WithFaultOf adds the first fault, and the alignment, of the db that the check started from.
func (r *Result) WithFaultOf(start *Result) *Result {
	fault := *start.First()
	fault.Witness = nil // its facts are in the other db
	r.putFirst(fault, start.LastGood)
	if earlier := start.Alignment; !earlier.IsEmpty() && !r.Alignment.IsEmpty() && earlier.End() == r.Alignment.start {
		r.Alignment.prepend(earlier)
	}
	return r
}

func (r *Result) isAmbiguous() bool {
	return slices.ContainsFunc(r.Gaps, func(g Gap) bool { return g.Kind == AmbiguousStart })
}

// SkippedEntry returns the entry that the first fault is proved to have skipped, or 0. The Alignment may not
// show it, if the revisions after it are open.
func (r *Result) SkippedEntry() uint64 {
	if first := r.First(); first != nil && first.Kind == Skipped {
		return first.At.Index
	}
	return 0
}
