package logcheck

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/rewind"
)

// Past is what a purged log proves of the revisions that compaction has erased.
type Past struct {
	// Proved holds the records of the revisions after From, up to To, that every start gives. A version
	// and create revision that depend on the start are 0.
	Proved   *keyspace.History
	From, To int64

	db        *keyspace.History
	alignment *Alignment
	doubts    *rewind.Doubts
	// made is the replay from the proposed start, with all that was made up.
	made      *keyspace.History
	isPartial map[int64]bool
}

// PastOf returns the past of a db by the check of it, or nil if that has no Proposal.
func PastOf(db *keyspace.History, r *Result) *Past {
	if r.Proposal == nil {
		return nil
	}
	start := r.Proposal.Start.Keys.History
	made := keyspace.Fork(start, start.Len())
	for _, part := range r.Proposal.made {
		for at := part.first; at < part.history.Len(); at++ {
			made.AddInterned(part.history.At(at))
		}
	}
	p := &Past{
		From: r.Alignment.FirstRevision(), To: db.Compacted, db: db, alignment: &r.Alignment, doubts: r.Proposal.Doubts(),
		made: made.Finish(start.Bounds), isPartial: map[int64]bool{},
	}
	proved := keyspace.NewBuilder(db.Table)
	for revision := p.From + 1; revision <= p.To; revision++ {
		for _, record := range p.provedRecords(revision) {
			proved.AddInterned(&record)
		}
	}
	p.Proved = proved.Finish(keyspace.Bounds{Compacted: p.From, Head: p.To})
	return p
}

// provedRecords returns what the db has of a revision, and what else every start gives it.
func (p *Past) provedRecords(revision int64) (records []keyspace.Record) {
	index, stored := p.alignment.Index(revision), p.db.Revision(revision)
	made, isWhole := p.made.Revision(revision), index != 0
	for _, record := range stored {
		records = append(records, *record)
	}
	for _, record := range made {
		isMadeUp := record.Tombstone && !p.doubts.IsDeletedBy(record.Key, index)
		switch {
		case slices.ContainsFunc(stored, func(s *keyspace.Record) bool { return s.Key == record.Key }):
		case index != 0 && !isMadeUp && p.doubts.HasState(record.Key, index) && hasValue(record):
			records = append(records, p.withKnownOrigin(record, index))
		default:
			isWhole = false
		}
	}
	if !isWhole || p.doubts.MayDeleteMore(index) {
		p.isPartial[revision] = true
	}
	slices.SortStableFunc(records, func(a, b keyspace.Record) int { return cmp.Compare(a.Sub, b.Sub) })
	return records
}

func hasValue(record *keyspace.Record) bool { return record.Tombstone || record.Source != 0 }

func (p *Past) withKnownOrigin(record *keyspace.Record, index uint64) keyspace.Record {
	known := *record
	if !p.doubts.HasOrigin(record.Key, index) {
		known.Create, known.Version = 0, 0
	}
	return known
}

// IsWhole reports whether Proved has all the records of a revision from its range.
func (p *Past) IsWhole(revision int64) bool { return !p.isPartial[revision] }

// PastKeys is the keys at a compacted revision, as far as they are proved.
type PastKeys struct {
	// Known holds the keys whose value is proved. A version and create revision that are not proved are 0.
	Known keyspace.AtRevision
	// Index is an entry after which the member stood at that revision.
	Index uint64
	// Unknown holds the keys that the log names, and that may have had a value which it does not show.
	Unknown map[keyspace.KeyID]bool
	// Sweeps are the later entries that may have deleted keys of which nothing is left, not even the name.
	Sweeps []rewind.Sweep

	doubts *rewind.Doubts
}

// KeysAt returns nil if the revision is not from From to To, or no entry is proved to have ended at it.
func (p *Past) KeysAt(revision int64) *PastKeys {
	index := p.indexAt(revision)
	if revision < p.From || revision > p.To || p.alignment.Revision(index) != revision {
		return nil
	}
	k := &PastKeys{Index: index, Unknown: map[keyspace.KeyID]bool{}, doubts: p.doubts}
	var records []keyspace.Record
	for record := range p.db.Live(p.To) {
		if record.Revision <= revision && !p.doubts.Names(record.Key) {
			records = append(records, *record)
		}
	}
	for _, key := range p.doubts.Keys() {
		switch record := p.made.Get(key, revision); {
		case !p.doubts.HasState(key, index) || record != nil && !hasValue(record):
			k.Unknown[key] = true
		case record != nil:
			records = append(records, p.withKnownOrigin(record, index))
		}
	}
	slices.SortStableFunc(records, func(a, b keyspace.Record) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Sub, b.Sub))
	})
	known := keyspace.NewBuilder(p.db.Table)
	for i := range records {
		known.AddInterned(&records[i])
	}
	k.Known = keyspace.AtRevision{History: known.Finish(keyspace.Bounds{Compacted: revision}), Revision: revision}
	k.Sweeps = slices.DeleteFunc(slices.Clone(p.doubts.Sweeps), func(s rewind.Sweep) bool { return s.Index <= index })
	return k
}

// indexAt returns the first entry after which the revision may be proved.
func (p *Past) indexAt(revision int64) uint64 {
	a := p.alignment
	index := cmp.Or(a.writerOf(revision), a.start)
	return cmp.Or(a.UnprovedAround(index).Last, index)
}

// KnownFrom returns the earliest revision from which on all is proved of the keys in a span.
func (p *Past) KnownFrom(span request.Span) int64 {
	index := p.alignment.start
	for _, key := range p.doubts.Keys() {
		if span.Contains(p.db.Table.Key(key)) {
			index = max(index, p.doubts.SettledAt(key))
		}
	}
	for _, sweep := range p.doubts.Sweeps {
		if sweep.Concerns(span) {
			index = max(index, sweep.Index)
		}
	}
	index = cmp.Or(p.alignment.UnprovedAround(index).Last, index)
	return min(cmp.Or(p.alignment.Revision(index), p.To), p.To)
}

// IsKnown reports whether it is proved that a key is missing, or what its value is.
func (k *PastKeys) IsKnown(key keyspace.KeyID) bool {
	if k.doubts.Names(key) || k.Known.History.Get(key, k.Known.Revision) != nil {
		return !k.Unknown[key]
	}
	return k.SweepOf(request.Span{Key: k.Known.History.Table.Key(key)}) == 0
}

// SweepOf returns the first later entry that may have deleted unknown keys in a span, or 0.
func (k *PastKeys) SweepOf(span request.Span) uint64 {
	for _, sweep := range k.Sweeps {
		if sweep.Concerns(span) {
			return sweep.Index
		}
	}
	return 0
}

// CountUnknown counts the keys of which the value, the version or the create revision is not proved.
func (k *PastKeys) CountUnknown() int {
	count := len(k.Unknown)
	for record := range k.Known.History.Live(k.Known.Revision) {
		if record.Version == 0 {
			count++
		}
	}
	return count
}

// Checkpoint returns the keys, which must all be known, as a start for the entries after them.
func (k *PastKeys) Checkpoint(ctx context.Context, log *raftlog.Contiguous, of *Proposal) (*Checkpoint, error) {
	replayed, err := Replay(ctx, log, of.Start, Goal{Index: k.Index, Follow: &of.Course})
	if err != nil {
		return nil, err
	}
	return &Checkpoint{Origin: Inferred, Index: k.Index, Keys: k.Known, Control: replayed.Control}, nil
}
