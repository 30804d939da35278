package crosscheck

import (
	"cmp"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Kinship is what the evidence says about a common past of two different clusters.
type Kinship struct {
	Basis KinshipBasis
	// LivingKeys counts the keys that both have from one revision on, before any that contradicts it.
	LivingKeys int
	// IsContradicted is set if some key shows that the older history does not lead to the newer.
	IsContradicted bool
}

// KinshipBasis is what a Kinship rests on.
type KinshipBasis int

// The bases.
const (
	// NoKin means that their keys contradict each other, or that neither can have been restored.
	NoKin KinshipBasis = iota
	// KinUnshown means that nothing speaks for a common past, and nothing against it.
	KinUnshown
	// KinByRestore means that one was restored, and nothing speaks against its being from the other.
	KinByRestore
	// KinByLivingKeys means that keys were created at the same revisions, and rewritten since. Clusters
	// that are set up alike can look the same.
	KinByLivingKeys
	// KinByRecords means that they hold the same records.
	KinByRecords
)

// showsRestore reports whether a member's log or db shows that its cluster was restored at some time.
func showsRestore(m *Member) bool {
	return m.RestoredAt() != 0 || m.HasKeys() && m.Applied() != 0 && hasInherited(m)
}

// isNeverRestored reports whether a member's log begins with an empty store.
func isNeverRestored(m *Member) bool {
	return m.OwnLog() != nil && m.Log.First() == 1 && !showsRestore(m)
}

// findKinship tells a restored cluster from another one. Two clusters that are set up alike can
// begin with a few equal writes, so without a sign of a restore it takes more than that.
func (p *Pair) findKinship() Kinship {
	const beyondChance = 64
	areBothOriginal := isNeverRestored(p.A) && isNeverRestored(p.B)
	if p.Keys == nil && areBothOriginal {
		return Kinship{Basis: NoKin}
	} else if p.Keys == nil {
		return Kinship{Basis: KinUnshown}
	}
	older, newer := p.byHead()
	k, agree := traceKeys(older.DB.History, newer.DB.History), p.Keys.Differs == 0
	isRestored := showsRestore(p.A) || showsRestore(p.B)
	switch {
	case agree && p.Keys.Equal > 0, p.Keys.Shared >= beyondChance, p.Keys.Shared > 0 && isRestored:
		k.Basis = KinByRecords
	case areBothOriginal:
	case !agree || k.IsContradicted:
		// Where both still hold a key's first record and it differs, the same revision is a coincidence.
		if isRestored && k.LivingKeys > 0 && !p.Keys.Exact {
			k.Basis = KinByLivingKeys
		}
	case k.LivingKeys > 0:
		k.Basis = KinByLivingKeys
	case isRestored:
		k.Basis = KinByRestore
	default:
		k.Basis = KinUnshown
	}
	return k
}

// traceKeys follows back the keys that the newer history created no later than the older one's head.
// A key keeps its create revision and counts its versions through any compaction.
func traceKeys(older, newer *keyspace.History) (k Kinship) {
	var created []int64
	firstOther := older.Head + 1
	for record := range newer.Live(max(newer.Compacted, older.Head)) {
		if record.Create > older.Head || !older.IsCertain(record.Key, older.Head) {
			continue
		}
		earlier := older.Get(record.Key, older.Head)
		isSameKey := earlier != nil && earlier.Create == record.Create
		if isSameKey && !isBornApart(earlier, record, older) {
			created = append(created, record.Create)
		} else {
			firstOther = min(firstOther, record.Create)
		}
		k.IsContradicted = k.IsContradicted || !isSameKey || !canFollow(earlier, record, older.Head)
	}
	for _, revision := range created {
		if revision < firstOther {
			k.LivingKeys++
		}
	}
	return k
}

// isBornApart reports whether both histories still hold the record that created a key, and it differs.
func isBornApart(earlier, later *keyspace.Record, older *keyspace.History) bool {
	first := older.Get(earlier.Key, earlier.Create)
	return later.Version == 1 && first != nil && !first.Same(later)
}

// canFollow reports whether writes after a revision can turn one record of a key into another. Each
// revision raises its version by one at most.
func canFollow(earlier, later *keyspace.Record, after int64) bool {
	writes, leased := later.Version-earlier.Version, *later
	leased.Lease = cmp.Or(later.Lease, earlier.Lease) // a restore by Gardener drops it
	return earlier.Same(&leased) || writes >= 1 && writes <= later.Revision-after
}

// vouches reports whether a kinship allows the newer history to be called the older one's continuation.
func (k Kinship) vouches() bool { return k.Basis != KinUnshown && !k.IsContradicted }
