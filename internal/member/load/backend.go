package load

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/snap"
)

func (l *loader) readBackend(ctx context.Context, file *evidence.File, t *turn) (*member.Backend, error) {
	stopReadAhead := l.files.ReadAhead(ctx, file)
	defer stopReadAhead()
	store, err := bolt.Open(ctx, file, file.Size)
	if err != nil {
		return nil, err
	}
	b := &member.Backend{File: file.Name, Size: file.Size, PageSize: store.PageSize(), Store: store}
	if b.State, err = store.State(ctx); err != nil {
		return nil, err
	}
	b.Source, b.AuthRules = valuesOf(file, l.table), fingerprintOfRules(b.State.Auth)
	hasRun := l.files.IsDataDir && len(l.files.WAL) > 0
	b.Saved = !hasRun && isSavedSnapshot(file, b)
	if b.Saved && l.InOnePass && !l.SkipChecksum && l.sweep(ctx, file, b) {
		return b, nil
	}
	err = parallel.Both(ctx, func(ctx context.Context) error {
		if b.Saved && !l.SkipChecksum {
			sound, _ := snap.VerifyTrailer(ctx, file, file.Size)
			b.BadChecksum = !sound
		}
		return ctx.Err()
	}, func(ctx context.Context) error { return l.readHistory(ctx, b, t) })
	if err != nil {
		return nil, err
	}
	return b, nil
}

// isSavedSnapshot reports whether the file ends in a checksum that is meant to hold. A snapshot that
// was put in a data dir keeps its trailer while etcd writes to the pages before it.
func isSavedSnapshot(file *evidence.File, b *member.Backend) bool {
	has := func(kind bolt.DamageKind) bool {
		return slices.ContainsFunc(b.State.Damage, func(d bolt.Damage) bool { return d.Kind == kind })
	}
	// A copy that stopped at an unlucky byte has the size of a saved snapshot.
	if !snap.HasTrailer(file.Size) || has(bolt.Truncated) {
		return false
	}
	if has(bolt.NoMeta) || has(bolt.OneMeta) {
		return true
	}
	// `snapshot save` writes one tree into both meta pages, and any later commit changes one of them.
	const pageHeader, upToTxID = 16, 48
	var first, second [upToTxID]byte
	_, firstErr := file.ReadAt(first[:], pageHeader)
	_, secondErr := file.ReadAt(second[:], b.PageSize+pageHeader)
	return first == second || firstErr != nil || secondErr != nil
}

func valuesOf(file *evidence.File, table *keyspace.KeyTable) uint16 {
	return table.Values.AddSource(func(record *keyspace.Record) ([]byte, error) {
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
func fill(record *keyspace.Record, stored *bolt.Record, source uint16) {
	record.Revision, record.Sub, record.Tombstone = stored.Revision, int32(stored.Sub), stored.Tombstone
	if !stored.Tombstone {
		record.Create, record.Version, record.Lease = stored.CreateRevision, stored.Version, stored.Lease
		record.Value, record.Size = keyspace.FingerprintOf(stored.Value), uint32(len(stored.Value))
		record.Source, record.Offset = source, stored.ValueOffset
	}
}

// wants reports whether to keep a record. One without a key is the marker of a revision bump.
func (l *loader) wants(stored *bolt.Record) bool {
	return len(stored.Key) > 0 && (l.Only == nil || l.Only.Contains(stored.Key))
}

func (l *loader) readHistory(ctx context.Context, b *member.Backend, t *turn) error {
	var builder *keyspace.Builder
	var unbroken *keyspace.History
	bounds := boundsOf(b)
	stream := keyspace.NewStreamCheck(bounds.Compacted)
	// begin runs once it is clear how much of the history an earlier member supplies.
	begin := func() error {
		owner, err := t.prefix.awaitOwner(ctx)
		builder, bounds.Head = keyspace.NewBuilder(l.table), t.prefix.last.head
		if owner != nil {
			builder = keyspace.Fork(owner.History, t.prefix.last.records)
			if owner.Break == 0 {
				unbroken = owner.History
			}
		}
		return err
	}
	marks := t.marksOf(ctx, func(mark bolt.Mark) passedMark {
		if builder == nil {
			return t.prefix.last
		}
		return passedMark{mark, builder.Len(), bounds.Head}
	})
	scan, err := b.Store.RecordsBeyond(ctx, marks, func(stored *bolt.Record) error {
		if builder == nil {
			if err := begin(); err != nil {
				return err
			}
		}
		bounds.Head = stored.Revision
		if l.Only != nil {
			stream.Add(stored)
		}
		if l.wants(stored) {
			if fill(builder.Add(stored.Key), stored, b.Source); l.WithManagers {
				b.Managers.Add(stored.Value)
			}
		}
		return nil
	})
	if err == nil && builder == nil {
		err = begin()
	}
	if err != nil {
		return err
	}
	keepHistory(b, scan, builder, bounds)
	if l.Only == nil {
		b.Break = b.History.FirstBreak(unbroken)
	} else if b.StreamBreaks, err = stream.Finish(ctx, b.Store, b.History.Bounds); err != nil {
		return err
	}
	if len(scan.Damage) == 0 {
		return nil
	}
	return l.salvage(ctx, b)
}

func boundsOf(b *member.Backend) keyspace.Bounds {
	return keyspace.Bounds{Compacted: max(b.State.ScheduledCompaction, b.State.FinishedCompaction)}
}

// keepHistory notes on b what a finished scan found.
func keepHistory(b *member.Backend, scan bolt.Scan, builder *keyspace.Builder, bounds keyspace.Bounds) {
	b.Scan, b.InUse, b.Damage = scan, scan.Bytes+b.State.Bytes, slices.Concat(b.State.Damage, scan.Damage)
	for _, damage := range scan.Damage {
		bounds.Lost = append(bounds.Lost, keyspace.Range{First: damage.FirstLost, Last: damage.LastLost})
	}
	b.History = builder.Finish(bounds)
}

// salvage collects records of the unreadable revisions from pages that the tree does not reach.
func (l *loader) salvage(ctx context.Context, b *member.Backend) error {
	type place struct{ revision, sub int64 }
	found := map[place]keyspace.Record{}
	err := b.Store.Salvage(ctx, func(stored *bolt.Record) error {
		if b.History.LostIn(stored.Revision, stored.Revision) && l.wants(stored) {
			record := keyspace.Record{Key: l.table.Intern(stored.Key)}
			fill(&record, stored, b.Source)
			found[place{stored.Revision, stored.Sub}] = record
		}
		return nil
	})
	for i := range b.History.Len() {
		delete(found, place{b.History.At(i).Revision, int64(b.History.At(i).Sub)})
	}
	b.SalvagedCount = len(found)
	if len(found) == 0 {
		return err
	}
	builder := keyspace.NewBuilder(l.table)
	for _, at := range slices.SortedFunc(maps.Keys(found), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.revision, b.revision), cmp.Compare(a.sub, b.sub))
	}) {
		builder.AddInterned(new(found[at]))
	}
	b.Salvaged = builder.Finish(keyspace.Bounds{})
	return err
}

func fingerprintOfRules(auth bolt.Auth) [16]byte {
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
