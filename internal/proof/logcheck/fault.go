package logcheck

import (
	"bytes"
	"cmp"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// FaultKind is the way in which a db departs from a log.
type FaultKind string

// The kinds of fault. The names are stored in digests.
const (
	Skipped      FaultKind = "skipped"        // a run of writes is absent, and later revisions moved up
	Absent       FaultKind = "absent"         // the entry's revision is a hole
	Repeated     FaultKind = "repeated"       // revisions repeat earlier entries
	Altered      FaultKind = "altered"        // the right place holds other content
	Unexplained  FaultKind = "unexplained"    // no entry wrote this revision
	NotRefused   FaultKind = "not-refused"    // the db holds a write that every release refuses
	AheadOfIndex FaultKind = "ahead-of-index" // the db holds entries that it does not count as applied
	Regressed    FaultKind = "regressed"      // revision numbers were given out again
	OtherBase    FaultKind = "other-base"     // the db held keys before the log's first entry
	Departed     FaultKind = "departed"       // the db is wrong, and the evidence does not show how
)

// or returns what is known of a fault that is of either kind.
func (k FaultKind) or(other FaultKind) FaultKind {
	switch kinds := [2]FaultKind{k, other}; {
	case k == other:
		return k
	case kinds == [2]FaultKind{Skipped, Absent}, kinds == [2]FaultKind{Absent, Skipped}:
		return Skipped // the write is absent, whether or not it used up a revision
	}
	return Departed
}

// Fault is a proof that the db is not what the log dictates.
type Fault struct {
	Kind FaultKind
	At   proof.Location
	// Entry is the one that is proved to be concerned. Its Index is 0 if there is none. It need not be
	// the first to be: At.Index says that.
	Entry Entry
	// Among holds the entries at which the fault may begin, if there are several.
	Among raftlog.Run
	// Count is the number of writes concerned.
	Count int64
	// Reproduced is set if replaying the log with just this fault gives the db's compacted keys.
	Reproduced bool
	// HasLoggedValue is set if a record that is Altered below the compaction point has a value that the log
	// puts in its key, so that it may be wrong only in its version or revisions.
	HasLoggedValue bool
	// MayLeaveHole is set if a write that is Skipped may as well be Absent.
	MayLeaveHole bool
	// Exhausted is set if every known fault was tried at every entry, and none gives the db.
	Exhausted bool
	// Witness may be nil.
	Witness *Witness
	// IsShownByLaterEntries is set on a bound that entries from before the log could not improve.
	IsShownByLaterEntries bool
}

// mayAlsoBe reduces a fault to what it has in common with another that fits as well, at the same revision.
func (f *Fault) mayAlsoBe(other *Fault) {
	if f.Kind != other.Kind {
		f.Kind = Departed
	}
	if ours, theirs := f.entries(), other.entries(); ours != theirs || f.Kind == Departed {
		f.Among = ours.Joined(theirs)
		f.At.Index, f.Entry.Index = 0, 0
	}
}

// entries returns those at which the fault may begin.
func (f *Fault) entries() raftlog.Run {
	return cmp.Or(f.Among, raftlog.Run{First: f.Entry.Index, Last: f.Entry.Index})
}

// Entry says what an entry asks for.
type Entry struct {
	Index, Term uint64
	Request     wal.Kind
	// Key is one that it writes, or one that shows the fault if there is no entry.
	Key      []byte
	IsDelete bool
	// Lease is one that it attaches a key to, or 0.
	Lease int64
	// Anonymous and AuthRevision are from the request's header.
	Anonymous    bool
	AuthRevision uint64
}

// describe reads the entry at index, which may be 0. write is a record that it concerns, or nil.
func (c *checker) describe(index uint64, write *keyspace.Record) Entry {
	entry := Entry{Index: index}
	if write != nil {
		entry.Key, entry.IsDelete = bytes.Clone(c.db.Table.Key(write.Key)), write.Tombstone
	}
	if index == 0 {
		return entry
	}
	step := c.step(index)
	entry.Request, entry.Term = step.Kind, step.Entry.Term
	entry.Anonymous, entry.AuthRevision = step.User == "", step.AuthRevision
	if write != nil {
		entry.Lease = write.Lease
	}
	if writes := step.Op.Writes(); write == nil && len(writes) > 0 {
		entry.Key, entry.IsDelete = bytes.Clone(writes[0].Key), writes[0].Type == request.Delete
	}
	return entry
}
