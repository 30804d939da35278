package undelete

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Deletion is a key that was deleted, and is not live.
type Deletion struct {
	Key []byte
	// Revision and Index are 0 where the evidence does not show them.
	Revision int64
	Index    uint64
	// IsProved is false if only a request shows it, which may have failed or found nothing, or if the key
	// is known only from a history that is assumed to be the same.
	IsProved bool
	// MayBeEarlier is set if the key is not known to have lived until that request.
	MayBeEarlier bool
	When         clock.Bounds
	// Asked is when the deletion began, if the object then waited for finalizers or a grace period.
	Asked     clock.Bounds
	IsByLease bool
	EtcdUser  string
	Author    query.Author
	// Value is nil if none is left.
	Value *Value

	// after is a revision at which the key still lived.
	after int64
}

// Value is the last that is known of a key before its deletion began.
type Value struct {
	// Record is where it lies. Its Revision is 0 if that is not known.
	keyspace.Record
	From   Source
	Member *incident.Member
	IsLast bool
	// IsTerminating is set if no value from before the deletion began is left, so that this is one from after.
	IsTerminating bool
}

func (s *scene) deletions() (found []*Deletion) {
	for key, t := range s.trails {
		writes := s.inOrder(key, t)
		if d := s.deletionOf(key, writes); d != nil && s.ctx.Err() == nil {
			found = append(found, d)
		}
	}
	slices.SortFunc(found, func(a, b *Deletion) int {
		return cmp.Or(cmp.Compare(s.placeOf(a), s.placeOf(b)), cmp.Compare(a.Index, b.Index), bytes.Compare(a.Key, b.Key))
	})
	// In this order, the clock reads each part of the evidence once.
	for _, d := range found {
		s.explain(d)
	}
	return found
}

// inSpan keeps the deletions that happened or were asked for in the span. To ask for that of a namespace is to
// ask for all in it.
func (s *scene) inSpan(all []*Deletion) []*Deletion {
	if s.Span.IsAll() {
		return all
	}
	isAskedFor := map[*Deletion]bool{}
	for _, g := range s.groups(all) {
		for _, d := range g.Deletions {
			isAskedFor[d] = g.Lead != nil && g.Began.IsKnown() && s.Span.Holds(g.Began) || d.Asked.IsKnown() && s.Span.Holds(d.Asked)
		}
	}
	return slices.DeleteFunc(all, func(d *Deletion) bool { return !isAskedFor[d] && !s.Span.Holds(d.When) })
}

// placeOf is a revision by which to order a deletion.
func (s *scene) placeOf(d *Deletion) int64 {
	if d.Index > s.index {
		return s.present.Head + 1
	}
	return cmp.Or(d.Revision, d.after)
}

// inOrder joins a trail's records and those of its entries that may have come after the last put among them.
func (s *scene) inOrder(key keyspace.KeyID, t *trail) []write {
	writes := slices.Clone(t.stored)
	for i := range writes {
		writes[i].index = s.indexOf(writes[i].Revision)
	}
	// A record is kept in place of the entry that made it.
	logged, end := t.logged, len(writes)
	for end > 0 && writes[end-1].Tombstone {
		end--
	}
	if end > 0 {
		last := &writes[end-1]
		if at := slices.IndexFunc(logged, func(w write) bool { return w.SameContent(&last.Record) }); at >= 0 && last.index == 0 {
			logged = logged[at+1:]
		}
		_, reflects := s.heldUntil(key, last, s.present.Head)
		logged = slices.DeleteFunc(slices.Clone(logged), func(w write) bool {
			isEarlier := w.Revision != 0 && w.Revision <= last.Revision || w.guard != 0 && w.guard < last.Revision
			return isEarlier || w.index <= reflects
		})
	}
	// A deletion whose entry is not known lies before the log.
	at := 0
	for _, w := range logged {
		for at = max(at, end); at < len(writes) && writes[at].index <= w.index; {
			at++
		}
		writes = slices.Insert(writes, at, w)
	}
	return writes
}

// heldUntil returns the last revision, up to a limit, and the last entry at which a put is known to have been its
// key's value.
func (s *scene) heldUntil(key keyspace.KeyID, put *write, limit int64) (revision int64, index uint64) {
	revision, index = put.Revision, put.index
	for _, l := range s.layers {
		at := min(l.keys.Head, l.last, l.tiedTo, limit)
		held := l.keys.Get(key, at)
		if !l.isStored() || at < l.keys.Compacted || held == nil || held.Revision != put.Revision {
			continue
		}
		if !l.keys.IsCertain(key, at) {
			continue
		}
		revision, index = max(revision, at), max(index, s.indexOf(at))
		if at == l.keys.Head && (l.member == s.member || s.in.Pair(l.member, s.member).Relation == crosscheck.SameLog) {
			index = max(index, l.member.Applied())
		}
	}
	return revision, index
}

// deletionOf returns nil if the writes do not show that the key is gone.
func (s *scene) deletionOf(key keyspace.KeyID, writes []write) *Deletion {
	end := len(writes) // of the puts
	for end > 0 && writes[end-1].Tombstone {
		end--
	}
	// An open put that nothing deletes, of a key that is absent, has failed.
	if last := len(writes) - 1; last >= 0 && end > last && writes[last].isOpen && writes[last].index <= s.index {
		return s.deletionOf(key, writes[:last])
	}
	d := &Deletion{Key: s.in.Table.Key(key)}
	isAbsent := !s.isLive(key) && s.present.IsCertain(key, s.present.Head) && s.seenFrom() != 0
	var deletion *write
	switch {
	case end < len(writes):
		deletion = &writes[end]
		if at := slices.IndexFunc(writes[end:], func(w write) bool { return !w.isOpen }); at >= 0 {
			deletion = &writes[end+at]
		}
		d.Revision, d.Index = deletion.Revision, deletion.index
		hasLived := deletion.guard != 0 || slices.ContainsFunc(writes, func(w write) bool { return !w.isOpen && !w.isAssumed })
		d.IsProved = isAbsent && hasLived && d.Index <= s.index
	case end == 0 || !isAbsent || writes[end-1].index > s.index || writes[end-1].Revision > s.present.Head:
		return nil
	default:
		d.IsProved = !writes[end-1].isAssumed
	}
	var heldTo uint64
	if end > 0 {
		d.after, heldTo = s.heldUntil(key, &writes[end-1], s.present.Head)
	}
	if deletion != nil && deletion.isOpen && deletion.guard == 0 {
		d.MayBeEarlier = heldTo == 0 || writes[end-1].isOpen || !s.entries.Covers(heldTo, d.Index)
	}
	s.chooseValue(d, key, writes[:end], deletion)
	return d
}

// chooseValue takes the last of the puts from before the deletion began. deletion is nil if it is not known.
func (s *scene) chooseValue(d *Deletion, key keyspace.KeyID, puts []write, deletion *write) {
	_, isObject := kube.ParseKey(d.Key)
	next, isWhole := deletion, true
	for i := len(puts) - 1; i >= 0; i-- {
		put := &puts[i]
		// What the key held before an earlier deletion is the best that is left of it, but not its last value.
		if put.Tombstone {
			if isWhole = false; d.Value != nil {
				return
			}
			continue
		}
		var stamps kube.Stamps
		if isObject || put.from == FromFreePage {
			value, err := s.in.Table.Value(&put.Record)
			plain, sealedErr := s.Keyring.Open(d.Key, value)
			// A free page has no checksum, and the rest of a long value may have been reused.
			if err != nil || isObject && put.from == FromFreePage && sealedErr == nil && !kube.Decode(d.Key, plain).IsWellFormed() {
				isWhole = false
				continue
			}
			stamps = kube.StampsOf(plain)
		}
		d.Value = &Value{Record: put.Record, From: put.from, Member: put.member, IsTerminating: !stamps.DeletionAsked.IsZero()}
		if !d.Value.IsTerminating {
			d.Value.IsLast = isWhole && d.IsProved && deletion != nil && s.staysDeleted(deletion) && s.follows(key, put, next)
			return
		}
		d.Asked, next = query.AskedAt(stamps), put
	}
}

// staysDeleted reports whether the key cannot have been put and deleted once more, unseen.
func (s *scene) staysDeleted(deletion *write) bool {
	isInLog := s.logger != nil && deletion.index >= s.entries.First && s.entries.Last >= s.index
	return isInLog || deletion.Revision > s.present.Compacted && !s.present.LostIn(deletion.Revision, s.present.Head)
}

// follows reports whether it is proved that nothing changed the key between a put and the next write.
func (s *scene) follows(key keyspace.KeyID, put, next *write) bool {
	if put.isOpen || put.isAssumed || next.isOpen && !next.Tombstone {
		return false
	}
	guard := next.guard
	if entry, _ := s.entries.Entry(next.index); entry != nil {
		_, guard = s.cursor.StepAt(s.entries, next.index).Op.Guard()
	}
	switch {
	case guard != 0 && !next.isOpen:
		return guard == put.Revision
	case put.Version != 0 && next.Version != 0 && put.Create == next.Create:
		return next.Version == put.Version+1
	}
	// An open put in between would have been chosen instead, and so would one that a layer shows.
	revision, index := s.heldUntil(key, put, cmp.Or(next.Revision, s.present.Head+1)-1)
	isLogged := s.logger != nil && index != 0 && next.index != 0 && s.entries.Covers(index, next.index)
	return isLogged || next.Revision != 0 && revision == next.Revision-1
}

// explain adds when it happened, and who did it.
func (s *scene) explain(d *Deletion) {
	d.When = s.when(d.Revision, d.Index)
	if d.Revision == 0 && d.Index == 0 {
		gone := s.present.Head
		if d.after < s.seenFrom() {
			gone = s.seenFrom()
		}
		d.When = clock.Between(s.when(d.after, 0), s.when(gone, s.index))
	}
	isByAPIServer := true
	if entry, _ := s.entries.Entry(d.Index); entry != nil {
		step := s.cursor.StepAt(s.entries, d.Index)
		d.EtcdUser, d.IsByLease = step.Asker(), entry.Kind == wal.LeaseRevoke
		isByAPIServer = step.Kind == wal.Txn
	}
	if isByAPIServer {
		d.Author = query.DeleterOf(s.in, d.Key, cmp.Or(d.Asked, d.When))
	}
}
