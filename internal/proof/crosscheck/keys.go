package crosscheck

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// KeysAt is one member's key space at the point of comparison.
type KeysAt struct {
	Member *member.Member
	// The member stood at some revision from Earliest to Latest. Usually they are equal; a key that
	// changed in between is unknown.
	Earliest, Latest int64
	// replayed stands in for a db that has compacted that revision.
	replayed *keyspace.History
}

// Get returns the key's value, and whether it is known.
func (s KeysAt) Get(key keyspace.KeyID) (*keyspace.Record, bool) {
	h := cmp.Or(s.replayed, s.Member.DB.History)
	at := max(s.Latest, h.Compacted)
	record := h.Last(key, at)
	known := (len(h.Lost) == 0 || h.IsCertain(key, at)) && (s.Earliest == at ||
		record != nil && record.Revision <= s.Earliest || record == nil && s.Earliest >= h.Compacted)
	if record != nil && record.Tombstone {
		record = nil
	}
	return record, known
}

// Difference says how a key differs between members.
type Difference int

// The differences, in rising order of weight.
const (
	Same Difference = iota
	Undecided
	InRevisionOnly // in revision, version or lease
	InContent      // missing somewhere, or with other value bytes
)

// KeyComparison is the members' key spaces side by side.
type KeyComparison struct {
	Members []KeysAt
	// Index is the raft index that the members were brought to, or 0 if they were compared otherwise.
	Index uint64
	// InContent and InRevisionOnly are in no order.
	InContent, InRevisionOnly []keyspace.KeyID
	Undecided                 int
}

// Judge says how one key differs.
func (k *KeyComparison) Judge(key keyspace.KeyID) Difference {
	var first *keyspace.Record
	seen, result := false, Same
	for _, stance := range k.Members {
		record, known := stance.Get(key)
		switch {
		case !known:
			result = max(result, Undecided)
		case !seen:
			first, seen = record, true
		case first == nil && record == nil:
		case first == nil || record == nil || first.Value != record.Value:
			return InContent
		case first.Revision != record.Revision || first.Create != record.Create || first.Version != record.Version || first.Lease != record.Lease:
			result = InRevisionOnly
		}
	}
	return result
}

// CompareKeys judges the keys for which wanted holds; nil wants all.
func (c *Case) CompareKeys(ctx context.Context, k *KeyComparison, wanted func([]byte) bool) (*KeyComparison, error) {
	for i, stance := range k.Members {
		if stance.Latest < stance.Member.DB.History.Compacted {
			replayed, last, err := c.CompactedHistory(ctx, stance.Member)
			if err != nil {
				return nil, err
			} else if last >= stance.Latest {
				k.Members[i].replayed = replayed
			}
		}
	}
	for number, mayDiffer := range k.candidates(c.Table) {
		key := keyspace.KeyID(number)
		if key%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !mayDiffer {
			continue
		}
		difference := k.Judge(key)
		if difference == Same || wanted != nil && !wanted(c.Table.Key(key)) {
			continue
		}
		switch difference {
		case InContent:
			k.InContent = append(k.InContent, key)
		case InRevisionOnly:
			k.InRevisionOnly = append(k.InRevisionOnly, key)
		default:
			if slices.ContainsFunc(k.Members, func(s KeysAt) bool { record, _ := s.Get(key); return record != nil }) {
				k.Undecided++
			}
		}
	}
	return k, nil
}

// candidates tells for each key whether it can differ: one that was last written in the records
// that all members share cannot.
func (k *KeyComparison) candidates(table *keyspace.KeyTable) []bool {
	if len(k.Members) == 0 {
		return nil
	}
	shared := math.MaxInt
	for _, s := range k.Members {
		h := s.Member.DB.History
		if s.replayed != nil || len(h.Lost) > 0 || s.Earliest < h.Compacted {
			return slices.Repeat([]bool{true}, table.Len())
		}
		shared = min(shared, h.Shared(k.Members[0].Member.DB.History), h.Search(s.Earliest+1))
	}
	candidates := make([]bool, table.Len())
	for _, s := range k.Members {
		for i, h := shared, s.Member.DB.History; i < h.Len(); i++ {
			candidates[h.At(i).Key] = true
		}
	}
	return candidates
}

// AtHeads takes each member as it is.
func (c *Case) AtHeads() *KeyComparison {
	k := &KeyComparison{}
	for _, m := range c.Where((*member.Member).HasKeys) {
		head := m.DB.History.Head
		if !m.HasHead() {
			head++
		}
		k.Members = append(k.Members, KeysAt{Member: m, Earliest: head, Latest: head})
	}
	return k
}

// AtRevision takes each member at one revision. It fails if one does not hold it.
func (c *Case) AtRevision(revision int64) (*KeyComparison, error) {
	k := &KeyComparison{}
	for _, m := range c.Where((*member.Member).HasKeys) {
		if err := m.RequireRevision(revision); err != nil {
			return nil, err
		}
		k.Members = append(k.Members, KeysAt{Member: m, Earliest: revision, Latest: revision})
	}
	return k, nil
}

// AtOneIndex brings the members to the lowest index that they have all applied, so that lag is no
// difference. Members that stop before the divergence are left aside. Where no revision differs
// there is nothing to list, and the comparison has no stances.
func (c *Case) AtOneIndex() *KeyComparison {
	members := c.Where(func(m *member.Member) bool {
		return m.HasKeys() && (c.First == nil || c.Blame[m] != nil || c.disagreesWithAnyone(m) || m.DB.History.Head >= c.First.Revision)
	})
	k := &KeyComparison{}
	if len(members) == 0 {
		return k
	}
	if slices.ContainsFunc(c.Pairs, (*Pair).countsApart) && (c.First != nil || slices.ContainsFunc(c.Pairs, (*Pair).Disagrees)) {
		k = c.AtHeads()
		k.Members = slices.DeleteFunc(k.Members, func(s KeysAt) bool { return !slices.Contains(members, s.Member) })
		return k
	}
	k.Index = slices.MinFunc(members, func(a, b *member.Member) int { return cmp.Compare(a.Applied(), b.Applied()) }).Applied()
	for _, m := range members {
		if c.First != nil {
			k.Members = append(k.Members, c.stanceAt(m, k.Index))
		}
	}
	return k
}

// countsApart reports whether the same index means different things to the two members.
func (p *Pair) countsApart() bool {
	return p.OtherCluster || !p.OneLog && p.A.ID() != 0 && p.B.ID() != 0 && p.A.Log.RestoredAt != p.B.Log.RestoredAt
}

func (c *Case) stanceAt(m *member.Member, index uint64) KeysAt {
	revision := m.RevisionAt(index)
	for _, pair := range c.Pairs {
		if revision == 0 && pair.Has(m) && pair.OneLog && pair.IsLinked() {
			revision = pair.Other(m).RevisionAt(index)
		}
	}
	if revision != 0 {
		return KeysAt{Member: m, Earliest: revision, Latest: revision}
	}
	// An entry makes at most one revision.
	latest, since := m.DB.History.Head, m.Applied()-index
	if timeline := &m.Best().Alignment; !timeline.IsEmpty() && timeline.Start > index {
		latest, since = timeline.Revisions[0], timeline.Start-index
	}
	return KeysAt{Member: m, Earliest: max(latest-int64(min(since, 1<<62)), 1), Latest: latest}
}
