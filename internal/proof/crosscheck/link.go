package crosscheck

import "github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"

// Link is how well the evidence shows that two members hold one history. Failing to show otherwise
// is not enough.
type Link int

// The links, from worst to best.
const (
	// Unlinked means that they disagree, or have no record and no entry in common.
	Unlinked Link = iota
	// Uncounted means that their records agree, and their heads may not fit their applied indexes.
	Uncounted
	// ByPast means that they have only old survivors or a log in common. That ties them to one
	// cluster, and vouches for nothing that was written later.
	ByPast
	// ByComparison means that their keys were found equal at a revision, directly or through a replay.
	ByComparison
)

func (p *Pair) findLink() Link {
	switch {
	case p.Disagrees() || p.IsGarbled || p.Relation == SharedPast && !p.Kinship.vouches():
		return Unlinked
	case p.isUncounted:
		return Uncounted
	case p.Keys == nil && p.Relation == SameLog:
		return ByComparison // of all that one of them has
	case p.Keys == nil:
		return Unlinked
	case p.Keys.HasWindow() || p.gapReplay != nil && isProof(p.gapReplay):
		return ByComparison
	case p.Relation == SameLog && isProof(p.A.Best()) && isProof(p.B.Best()):
		return ByComparison
	case p.Keys.Equal > 0:
		return ByPast
	}
	return Unlinked
}

// isProof reports whether a check leads from a known state to the db.
func isProof(r *logcheck.Result) bool { return r.HasKnownStart() && r.IsClean() }

// LinkedTo returns the members that are shown to hold the history of m, with m itself. Those that
// were compared with each other count as one. Two such sets count as one if they have a past in
// common, and a log vouches for what each wrote after it.
func (c *Comparison) LinkedTo(m *Member) []*Member {
	isVouchedFor := map[*Member]bool{}
	for _, checked := range c.Members {
		if checked.Best().HasChecked() && !isVouchedFor[checked] {
			for _, other := range c.ComparedWith(checked) {
				isVouchedFor[other] = true
			}
		}
	}
	return c.reach(m, func(p *Pair) bool {
		return p.Link == ByComparison || p.Link == ByPast && isVouchedFor[p.A] && isVouchedFor[p.B]
	})
}

// ComparedWith returns m and the members whose keys were found equal to its, or to one of theirs.
func (c *Comparison) ComparedWith(m *Member) []*Member {
	return c.reach(m, func(p *Pair) bool { return p.Link == ByComparison })
}

// reach returns, in their given order, the members to which a path of such pairs leads from m.
func (c *Comparison) reach(m *Member, follows func(*Pair) bool) []*Member {
	isReached := make([]bool, len(c.Members))
	isReached[m.position] = true
	for queue := []*Member{m}; len(queue) > 0; queue = queue[1:] {
		for other, pair := range c.PairsOf(queue[0]) {
			if !isReached[other.position] && follows(pair) {
				isReached[other.position], queue = true, append(queue, other)
			}
		}
	}
	return c.Where(func(other *Member) bool { return isReached[other.position] })
}
