package crosscheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
)

// hasBadBytes reports whether a db is known to have changed after etcd wrote it. A db has no checksum over
// its records, so those that can be read may then be wrong too.
func hasBadBytes(m *Member) bool {
	isInTree := func(d bolt.Damage) bool { return d.Kind == bolt.BadPage || d.Kind == bolt.BadRecord }
	return m.DB.Break != 0 || slices.ContainsFunc(m.DB.Damage, isInTree)
}

// isExplainedByDamage reports whether the two differ only as bad pages make them: not in the revisions that
// they give out, and not against a log.
func (p *Pair) isExplainedByDamage() bool {
	if p.Split == nil || p.Keys == nil || p.Relation != SameLog || !p.A.Best().IsClean() || !p.B.Best().IsClean() {
		return false
	}
	// Records that do not follow from each other are no history at all.
	if (p.A.DB.Break != 0) != (p.B.DB.Break != 0) {
		return true
	}
	index := min(p.A.Applied(), p.B.Applied())
	a, b := p.A.RevisionAt(index), p.B.RevisionAt(index)
	areApart := a != 0 && b != 0 && a != b || p.CountMismatch != nil
	hasOtherWrite := p.Keys.Exact && p.Keys.Altered == 0
	return (hasBadBytes(p.A) || hasBadBytes(p.B)) && p.Keys.Differs != 0 && !areApart && !hasOtherWrite
}

// GarbledAgainst returns the peers from whose records those of a damaged db differ, as its damage can explain.
func (c *Comparison) GarbledAgainst(m *Member) []*Member {
	return c.PeersWhere(m, func(_ *Member, p *Pair) bool { return p.IsGarbled && hasBadBytes(m) })
}
