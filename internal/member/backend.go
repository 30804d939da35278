package member

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func loadBackend(ctx context.Context, file *evidence.File, table *keyspace.KeyTable, turn *Turn, only *request.Span) (*Backend, error) {
	stopReadAhead := file.ReadAhead(ctx)
	defer stopReadAhead()
	store, err := bolt.Open(ctx, file, file.Size)
	if err != nil {
		return nil, err
	}
	b := &Backend{File: file.Name, Size: file.Size, PageSize: store.PageSize(), Store: store, source: valuesOf(file, table)}
	if b.State, err = store.State(ctx); err != nil {
		return nil, err
	}
	b.AuthRules = sumOfRules(b.State.Auth)
	// A copy that stopped at an unlucky byte has the size of a saved snapshot.
	b.Saved = snap.HasTrailer(file.Size) && !slices.ContainsFunc(b.State.Damage, func(d bolt.Damage) bool { return d.Kind == bolt.Truncated })
	err = parallel.Both(ctx, func(ctx context.Context) error {
		if b.Saved {
			sound, _ := snap.VerifyTrailer(ctx, file, file.Size)
			b.BadChecksum = !sound
		}
		return ctx.Err()
	}, func(ctx context.Context) error { return b.readHistory(ctx, table, turn, only) })
	if err != nil {
		return nil, err
	}
	return b, nil
}

func valuesOf(file *evidence.File, table *keyspace.KeyTable) uint16 {
	return table.AddSource(func(record *keyspace.Record) ([]byte, error) {
		value := make([]byte, record.Size)
		if _, err := file.ReadAt(value, record.Offset); err != nil {
			return nil, fmt.Errorf("cannot read %s: %s", file.Path, evidence.Cause(err))
		}
		if keyspace.FingerprintOf(value) != record.Value {
			return nil, fmt.Errorf("%s changed while it was being read; work on a copy of a stopped member", file.Path)
		}
		return value, nil
	})
}

// fill copies all but the key into a zero record.
func (b *Backend) fill(record *keyspace.Record, stored *bolt.Record) {
	record.Revision, record.Sub, record.Tombstone = stored.Revision, int32(stored.Sub), stored.Tombstone
	if !stored.Tombstone {
		record.Create, record.Version, record.Lease = stored.CreateRevision, stored.Version, stored.Lease
		record.Value, record.Size = keyspace.FingerprintOf(stored.Value), uint32(len(stored.Value))
		record.Source, record.Offset = b.source, stored.ValueOffset
	}
}

func (b *Backend) readHistory(ctx context.Context, table *keyspace.KeyTable, turn *Turn, only *request.Span) error {
	var builder *keyspace.Builder
	var unbroken *keyspace.History
	bounds := keyspace.Bounds{Compacted: max(b.State.ScheduledCompaction, b.State.FinishedCompaction)}
	stream := keyspace.NewStreamCheck(bounds.Compacted)
	// begin runs once it is clear how much of the history an earlier member supplies.
	begin := func() error {
		donor, err := turn.common.donor(ctx)
		if builder, bounds.Head = keyspace.NewBuilder(table), turn.common.last.head; donor != nil {
			if builder = keyspace.Fork(donor.History, turn.common.last.records); donor.Break == 0 {
				unbroken = donor.History
			}
		}
		return err
	}
	marks := turn.marksOf(ctx, func(mark bolt.Mark) passedMark {
		if builder == nil {
			return turn.common.last
		}
		return passedMark{mark, builder.Len(), bounds.Head}
	})
	scan, err := b.Store.RecordsBeyond(ctx, marks, func(stored *bolt.Record) error {
		if builder == nil {
			if err := begin(); err != nil {
				return err
			}
		}
		if only != nil {
			stream.Add(stored)
		}
		if bounds.Head = stored.Revision; len(stored.Key) > 0 && (only == nil || only.Contains(stored.Key)) {
			b.fill(builder.Add(stored.Key), stored)
		}
		return nil
	})
	if err == nil && builder == nil {
		err = begin()
	}
	if err != nil {
		return err
	}
	b.InUse, b.Damage = scan.Bytes+b.State.Bytes, slices.Concat(b.State.Damage, scan.Damage)
	for _, damage := range scan.Damage {
		bounds.Lost = append(bounds.Lost, keyspace.Range{First: damage.FirstLost, Last: damage.LastLost})
	}
	if b.History = builder.Finish(bounds); only == nil {
		b.Break = b.History.FirstBreak(unbroken)
	} else if b.StreamBreaks, err = stream.Finish(ctx, b.Store, b.History.Bounds); err != nil {
		return err
	}
	if len(bounds.Lost) == 0 {
		return nil
	}
	return b.salvage(ctx, only)
}

// salvage collects records of the unreadable revisions from pages that the tree does not reach.
func (b *Backend) salvage(ctx context.Context, only *request.Span) error {
	type place struct{ revision, sub int64 }
	found, table := map[place]keyspace.Record{}, b.History.Table
	err := b.Store.Salvage(ctx, func(stored *bolt.Record) error {
		if b.History.LostIn(stored.Revision, stored.Revision) && len(stored.Key) > 0 && (only == nil || only.Contains(stored.Key)) {
			record := keyspace.Record{Key: table.Intern(stored.Key)}
			b.fill(&record, stored)
			found[place{stored.Revision, stored.Sub}] = record
		}
		return nil
	})
	for i := range b.History.Len() {
		delete(found, place{b.History.At(i).Revision, int64(b.History.At(i).Sub)})
	}
	if b.SalvagedCount = len(found); len(found) == 0 {
		return err
	}
	builder := keyspace.NewBuilder(table)
	for _, at := range slices.SortedFunc(maps.Keys(found), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.revision, b.revision), cmp.Compare(a.sub, b.sub))
	}) {
		builder.AddInterned(new(found[at]))
	}
	b.Salvaged = builder.Finish(keyspace.Bounds{})
	return err
}

// OffsetOf returns where in this file the first value of a revision lies, or 0.
func (b *Backend) OffsetOf(revision int64) int64 {
	for record := range b.History.Between(revision, revision) {
		if record.Source == b.source || record.Offset == 0 {
			return record.Offset
		}
		// The record is shared with another member. This reads a handful of pages.
		return b.Store.Locate(context.Background(), revision)
	}
	return 0
}

func sumOfRules(auth bolt.Auth) [16]byte {
	var text bytes.Buffer
	for _, user := range slices.Sorted(maps.Keys(auth.Users)) {
		fmt.Fprintf(&text, "user %q %q\n", user, auth.Users[user])
	}
	for _, role := range slices.Sorted(maps.Keys(auth.Roles)) {
		var permissions []string
		for _, p := range auth.Roles[role] {
			permissions = append(permissions, fmt.Sprintf("%d %x %x", p.Type, p.Key, p.RangeEnd))
		}
		slices.Sort(permissions)
		fmt.Fprintf(&text, "role %q %q\n", role, permissions)
	}
	return keyspace.FingerprintOf(text.Bytes()).Bytes()
}

// OrphanedLeases counts, for each lease that the db lacks, the live keys attached to it.
func (b *Backend) OrphanedLeases() map[int64]int {
	granted, orphaned := map[int64]bool{0: true}, map[int64]int{}
	if !b.CanRead("lease") || len(b.History.Lost) > 0 || !b.History.HasLeases() {
		return orphaned
	}
	for _, lease := range b.State.Leases {
		granted[lease.ID] = true
	}
	for record := range b.History.Live(b.History.Head) {
		if record.Lease != 0 && !granted[record.Lease] {
			orphaned[record.Lease]++
		}
	}
	return orphaned
}

// HasLogDamage reports whether the WAL has a fault other than a torn tail.
func (m *Member) HasLogDamage() bool {
	return m.Log != nil && slices.ContainsFunc(m.Log.Damage, func(d wal.Damage) bool { return d.Kind != wal.TornTail })
}
