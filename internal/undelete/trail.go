package undelete

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Source is where a value was found. The lower is the more trusted.
type Source int

// The sources.
const (
	FromDB Source = iota + 1
	FromLog
	FromBackup
	FromFreePage
)

// layer is a history of which the revisions after after, up to last, count.
type layer struct {
	keys        *keyspace.History
	from        Source
	member      *incident.Member
	after, last int64
	// tiedTo is how far it is shown to be the history of the scene. The rest is assumed to be.
	tiedTo int64
}

// isStored reports whether it is a db, which shows that a record was a key's last for some time.
func (l *layer) isStored() bool { return l.from != FromLog }

// write is a put or a deletion of a key. Its Revision is 0 if that is not known.
type write struct {
	keyspace.Record
	from   Source
	member *incident.Member
	// index is its entry, or 0. guard is the mod revision that the entry requires of the key, or 0.
	index uint64
	guard int64
	// isOpen is set if only the log has it, which does not prove that it took effect.
	isOpen bool
	// isAssumed is set if it is from a history that is not shown to be the scene's.
	isAssumed bool
}

// trail is what is left of one key.
type trail struct {
	// stored ascends by revision, and logged by index.
	stored, logged []write
}

// longestTrail is how many of a key's last writes are kept. Finalizers take a handful.
const longestTrail = 64

func (s *scene) trailOf(key keyspace.KeyID) *trail {
	if s.trails[key] == nil {
		s.trails[key] = &trail{}
	}
	return s.trails[key]
}

func (t *trail) store(w write) {
	at, isKnown := slices.BinarySearchFunc(t.stored, w, func(a, b write) int {
		// A replay that does not know all keys of a revision may number them otherwise.
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), putLast(a.Tombstone, b.Tombstone))
	})
	switch {
	case !isKnown:
		t.stored = slices.Insert(t.stored, at, w)
		t.stored = t.stored[max(len(t.stored)-longestTrail, 0):]
	case w.isAssumed == t.stored[at].isAssumed && w.from < t.stored[at].from, t.stored[at].isAssumed && !w.isAssumed:
		t.stored[at] = w
	}
}

// putLast orders two writes of one key in one revision: etcd lets a put follow a deletion, and not the reverse.
func putLast(isDeletion, isOtherDeletion bool) int {
	switch {
	case isDeletion == isOtherDeletion:
		return 0
	case isDeletion:
		return -1
	}
	return 1
}

// readLayers adds their records to the trails, and counts the keys that were deleted and are live again.
func (s *scene) readLayers() (recreated int) {
	table := s.in.Table
	for number := 0; number < table.Len() && s.ctx.Err() == nil; number++ {
		key := keyspace.KeyID(number)
		if !s.wants(table.Key(key)) {
			continue
		}
		if live := s.present.Get(key, s.present.Head); live != nil && s.trails[key] == nil {
			if s.wasDeletedBefore(live) {
				recreated++
			}
			continue
		}
		for _, l := range s.layers {
			taken := 0
			for record := range l.keys.NewestFirst(key) {
				if record.Revision <= l.after || taken == longestTrail {
					break
				} else if record.Revision <= l.last {
					s.trailOf(key).store(write{Record: *record, from: l.from, member: l.member, isAssumed: record.Revision > l.tiedTo})
					taken++
				}
			}
		}
	}
	return recreated
}

func (s *scene) wasDeletedBefore(live *keyspace.Record) bool {
	return live.Create > 1 && slices.ContainsFunc(s.layers, func(l layer) bool {
		earlier := l.keys.Last(live.Key, min(live.Create-1, l.last))
		if earlier == nil || !earlier.Tombstone || earlier.Revision <= l.after {
			return false
		}
		return s.Span.IsAll() || s.Span.Holds(s.when(earlier.Revision, 0))
	})
}

// readFreePages adds the records that compaction has dropped from a tree, and that are still in its file.
func (s *scene) readFreePages() error {
	dbs := slices.DeleteFunc(slices.Clone(s.layers), func(l layer) bool {
		return !l.isStored() || l.keys.Compacted <= 1 && len(l.keys.Lost) == 0
	})
	found := make([]map[keyspace.KeyID]*trail, len(dbs))
	err := parallel.For(s.ctx, len(dbs), func(ctx context.Context, i int) error {
		l := dbs[i]
		found[i] = map[keyspace.KeyID]*trail{}
		return l.member.DB.Store.SalvageOutside(ctx, l.member.DB.Scan, func(r *bolt.Record) error {
			isDropped := r.Revision <= l.keys.Compacted || l.keys.LostIn(r.Revision, r.Revision)
			if !isDropped || r.Revision > l.last || len(r.Key) == 0 || !s.wants(r.Key) {
				return nil
			}
			key := s.in.Table.Intern(r.Key)
			if s.isLive(key) {
				return nil
			}
			found[i][key] = cmp.Or(found[i][key], &trail{})
			found[i][key].store(write{from: FromFreePage, member: l.member, isAssumed: r.Revision > l.tiedTo, Record: keyspace.Record{
				Key: key, Revision: r.Revision, Create: r.CreateRevision, Version: r.Version, Lease: r.Lease,
				Tombstone: r.Tombstone, Value: keyspace.FingerprintOf(r.Value), Size: uint32(len(r.Value)),
				Source: l.member.DB.Source, Offset: r.ValueOffset,
			}})
			return nil
		})
	})
	for _, trails := range found {
		for key, t := range trails {
			for _, w := range t.stored {
				s.trailOf(key).store(w)
			}
		}
	}
	return err
}
