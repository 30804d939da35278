package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// KeysAt is one member's keys at the point of comparison.
type KeysAt struct {
	Member *incident.Member
	// The member stood at some revision from Earliest to Latest. Usually they are equal; a key that
	// changed in between is unknown.
	Earliest, Latest int64
	history          *keyspace.History
	// past is set if history holds only the keys that a purged log proves.
	past *logcheck.PastKeys
}

func keysAt(m *incident.Member, revision int64) KeysAt {
	return KeysAt{Member: m, Earliest: revision, Latest: revision, history: m.DB.History}
}

// replay takes the keys from the log, if the db has compacted them. It reports whether either has them.
func (k *KeysAt) replay(ctx context.Context, in *incident.Incident) (found bool, err error) {
	if k.Latest >= k.history.Compacted {
		return true, nil
	}
	h, err := HistoryOf(ctx, in, k.Member, k.Latest)
	if err != nil {
		return false, err
	}
	replayed, past := h.keysAt(k.Latest)
	k.history, k.past = cmp.Or(replayed, k.history), past
	return replayed != nil, nil
}

// Get returns the key's value, and whether it is known.
func (k KeysAt) Get(key keyspace.KeyID) (record *keyspace.Record, isKnown bool) {
	h := k.history
	at := max(k.Latest, h.Compacted)
	record = h.Last(key, at)
	isReadable := len(h.Lost) == 0 || h.IsCertain(key, at)
	isUnchanged := k.Earliest >= h.Compacted
	if record != nil {
		isUnchanged = record.Revision <= k.Earliest
	}
	if record != nil && record.Tombstone {
		record = nil
	}
	if k.past != nil && (!k.past.IsKnown(key) || record != nil && record.Version == 0) {
		return nil, false
	}
	return record, isReadable && (k.Earliest == at || isUnchanged)
}

// Point is where each member's keys are compared.
type Point struct {
	// Members lists those that are proved wrong last. The first is the reference.
	Members []KeysAt
	// Index is the raft index that they were brought to, and Revision the revision; at most one is set.
	// With neither, each is at its head.
	Index    uint64
	Revision int64
	// IsUncompared is set if there are no Members although nothing shows their keys to be equal.
	IsUncompared bool
}

// withKeys returns the members that have keys, with those that are proved wrong last.
func withKeys(in *incident.Incident) []*incident.Member {
	sound := in.Where(func(m *incident.Member) bool { return m.HasKeys() && !in.IsWrong(m) })
	return append(sound, in.Where(func(m *incident.Member) bool { return m.HasKeys() && in.IsWrong(m) })...)
}

// AtHeads takes each member as it is.
func AtHeads(in *incident.Incident) Point { return atHeads(withKeys(in)) }

func atHeads(members []*incident.Member) (point Point) {
	for _, m := range members {
		head := m.DB.History.Head
		if !m.HasHead() {
			head++ // into the unreadable part, so that every key is unknown
		}
		point.Members = append(point.Members, keysAt(m, head))
	}
	return point
}

// AtRevision takes each member at one revision. It fails if neither the db nor the log of one has it.
func AtRevision(ctx context.Context, in *incident.Incident, revision int64) (Point, error) {
	point := Point{Revision: revision}
	for _, m := range withKeys(in) {
		keys := keysAt(m, revision)
		found, err := keys.replay(ctx, in)
		if err == nil && (!found || revision > m.DB.History.Head) {
			err = m.RequireRevision(revision)
		}
		if err != nil {
			return Point{}, err
		}
		point.Members = append(point.Members, keys)
	}
	return point, nil
}

// AtOneIndex brings the members to the lowest index that they have all applied, so that lag is no
// difference. Members that stop before the divergence are left aside, and members whose indexes do
// not compare are taken at their heads. Where no revision differs there is nothing to list, and the
// point has no members.
func AtOneIndex(ctx context.Context, in *incident.Incident) (Point, error) {
	members := slices.DeleteFunc(withKeys(in), func(m *incident.Member) bool {
		stopsEarlier := in.First != nil && m.DB.History.Head < in.First.Revision
		isOlderBackup := stopsEarlier && m.IsBackup() && m.Applied() < in.First.Index
		return stopsEarlier && m.Blame == nil && (isOlderBackup || !in.TakesASide(m))
	})
	if len(members) == 0 {
		return Point{}, nil
	}
	disagree := in.First != nil || slices.ContainsFunc(in.Pairs, (*crosscheck.Pair).Disagrees)
	behind := slices.MinFunc(members, func(a, b *incident.Member) int { return cmp.Compare(a.Applied(), b.Applied()) })
	if disagree && (behind.Applied() == 0 || slices.ContainsFunc(in.Pairs, (*crosscheck.Pair).CountsApart)) {
		return atHeads(members), nil
	}
	point := Point{Index: behind.Applied()}
	if in.First == nil {
		compared := in.ComparedWith(behind)
		point.IsUncompared = slices.ContainsFunc(members, func(m *incident.Member) bool {
			return !slices.Contains(compared, m) && !isEqualBeforeFork(in.Pair(m, behind))
		})
		return point, nil
	}
	return atIndex(ctx, in, members, point.Index)
}

// AtRevisionOf takes each member where it stood when one of them made a revision. After a divergence, that is at
// the same entry and not at the same revision.
func AtRevisionOf(ctx context.Context, in *incident.Incident, m *incident.Member, revision int64) (Point, error) {
	index, members := m.Alignment().Index(revision), withKeys(in)
	isElsewhere := func(other *incident.Member) bool {
		return other != m && (in.Pair(m, other).Relation != crosscheck.SameLog || other.Applied() < index)
	}
	if in.First == nil || index == 0 || slices.ContainsFunc(members, isElsewhere) {
		return AtRevision(ctx, in, revision)
	}
	return atIndex(ctx, in, members, index)
}

func atIndex(ctx context.Context, in *incident.Incident, members []*incident.Member, index uint64) (Point, error) {
	point := Point{Index: index}
	for _, m := range members {
		keys := keysAtIndex(in, m, point.Index)
		if _, err := keys.replay(ctx, in); err != nil {
			return Point{}, err
		}
		point.Members = append(point.Members, keys)
	}
	return point, nil
}

// isEqualBeforeFork reports whether two members with conflicting logs were compared, and have equal keys so far.
func isEqualBeforeFork(pair *crosscheck.Pair) bool {
	return pair.Relation == crosscheck.Forked && pair.Keys.HasWindow()
}

func keysAtIndex(in *incident.Incident, m *incident.Member, index uint64) KeysAt {
	revision := m.RevisionAt(index)
	for peer, pair := range in.PairsOf(m) {
		if revision == 0 && pair.Relation == crosscheck.SameLog && pair.Link >= crosscheck.ByPast {
			revision = peer.RevisionAt(index)
		}
	}
	if revision != 0 {
		return keysAt(m, revision)
	}
	// An entry makes at most one revision, so a later known point bounds it from both sides.
	known := m.Applied()
	if a := m.Alignment(); a.IsUnproved(index) {
		known = a.UnprovedAround(index).Last
	} else if !a.IsEmpty() && a.Start() > index {
		known = a.Start()
	}
	keys := keysAt(m, cmp.Or(m.Alignment().Revision(known), m.DB.History.Head))
	keys.Earliest = max(keys.Latest-int64(min(known-index, 1<<62)), 1)
	return keys
}
