package crosscheck

import (
	"context"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Checked is a member with its check against its own log, which is nil if it lacks a db or a log.
type Checked struct {
	*member.Member
	Own *logcheck.Result
}

// Member is a member with all that is proved about it.
type Member struct {
	Checked
	// WithPeers is a check that reached further with the evidence of the members named in Peers; or nil.
	WithPeers *logcheck.Result
	Peers     []string
	// Misfits names the members whose logs it does not fit, where a restore may be why.
	Misfits []string
	// Blame is nil unless the member's keys are proved wrong.
	Blame *Blame

	// isPastInDoubt is set if a fault that no check has found may lie among its compacted entries.
	isPastInDoubt bool
	position      int // in Comparison.Members
}

var nothingChecked = &logcheck.Result{}

// Best is the check that reached furthest. It is never nil.
func (m *Member) Best() *logcheck.Result {
	best := nothingChecked
	switch {
	case m.WithPeers != nil:
		best = m.WithPeers
	case m.Own != nil && m.Pairing == member.Paired:
		best = m.Own
	}
	if m.isPastInDoubt && best.Retained != nil {
		return best.Retained
	}
	return best
}

// Alignment says which entry made which of the member's revisions. It is never nil.
func (m *Member) Alignment() *logcheck.Alignment { return &m.Best().Alignment }

// RevisionAt returns the revision after an entry, or 0 if it is not known.
func (m *Member) RevisionAt(index uint64) int64 {
	if m.HasHead() && index == m.Applied() {
		return m.DB.History.Head
	}
	return m.Alignment().Revision(index)
}

// Comparison is what members show about each other.
type Comparison struct {
	Members []*Member
	// Pairs holds every two members once, or nothing if each was judged alone.
	Pairs []*Pair
	// First is the first divergence, or nil if no revision differs.
	First *proof.Location
	// Groups holds the members that have keys, split into those that agree.
	Groups [][]*Member

	options Options
	// settled is how many members come from an earlier comparison: see With.
	settled int
}

// Options adjust Compare.
type Options struct {
	// NoCache runs every check without a logcheck.Cache. That changes no result.
	NoCache bool
}

// Alone judges each member by its own log only.
func Alone(checked []Checked) *Comparison {
	c := newComparison(checked)
	c.conclude()
	return c
}

// Compare holds the members against each other. They must share one keyspace.KeyTable.
func Compare(ctx context.Context, checked []Checked, options Options) (*Comparison, error) {
	c := newComparison(checked)
	c.options = options
	for i, a := range c.Members {
		for _, b := range c.Members[i+1:] {
			c.Pairs = append(c.Pairs, &Pair{A: a, B: b})
		}
	}
	c.passOverDistantBackups()
	return c, c.compare(ctx)
}

// With returns a comparison that has one more member, as its last. It does not repeat what the others showed of
// each other, and is safe for concurrent use.
func (c *Comparison) With(ctx context.Context, guest Checked) (*Comparison, error) {
	wider := &Comparison{options: c.options, settled: len(c.Members)}
	for _, m := range c.Members {
		host := *m
		host.Blame, wider.Members = nil, append(wider.Members, &host)
	}
	wider.Members = append(wider.Members, &Member{Checked: guest, position: len(c.Members)})
	for i, a := range wider.Members {
		for j, b := range wider.Members[i+1:] {
			var pair Pair
			if wider.isSettled(a, b) {
				pair = *c.Pair(c.Members[i], c.Members[i+1+j])
			}
			pair.A, pair.B = a, b
			wider.Pairs = append(wider.Pairs, &pair)
		}
	}
	return wider, wider.compare(ctx)
}

// isSettled reports whether two members, or one by itself, were done with before With.
func (c *Comparison) isSettled(a, b *Member) bool { return max(a.position, b.position) < c.settled }

func (c *Comparison) compare(ctx context.Context) error {
	steps := []func(context.Context) error{c.comparePairs, c.checkWithPeerLogs, c.checkFromPeerDBs, c.findHeirs, c.countRevisions}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	c.spareRestored()
	c.doubtPasts()
	for _, pair := range c.Pairs {
		if c.isSettled(pair.A, pair.B) {
			continue
		}
		pair.Split, pair.Control = pair.findSplit(), pair.compareControl()
		if pair.Split == nil && pair.Relation == Forked && pair.Removal != nil {
			pair.Split = pair.Removal.split()
		}
		if pair.IsGarbled = pair.isExplainedByDamage(); pair.IsGarbled {
			pair.Split, pair.CountMismatch = nil, nil
		}
		pair.Link = pair.findLink()
	}
	c.conclude()
	return nil
}

func newComparison(checked []Checked) *Comparison {
	c := &Comparison{}
	for position, m := range checked {
		c.Members = append(c.Members, &Member{Checked: m, position: position})
	}
	return c
}

func (c *Comparison) conclude() {
	c.blame()
	c.First, c.Groups = c.findFirst(), c.group()
}

// Pair returns the comparison of two members, or nil if they are the same or were not compared.
func (c *Comparison) Pair(a, b *Member) *Pair {
	i, j := min(a.position, b.position), max(a.position, b.position)
	if i == j || len(c.Pairs) == 0 {
		return nil
	}
	// The pairs of the members before i come first.
	return c.Pairs[i*len(c.Members)-i*(i+1)/2+j-i-1]
}

// PairsOf yields each other member with its comparison to m.
func (c *Comparison) PairsOf(m *Member) iter.Seq2[*Member, *Pair] {
	return func(yield func(*Member, *Pair) bool) {
		for _, other := range c.Members {
			if pair := c.Pair(m, other); pair != nil && !yield(other, pair) {
				return
			}
		}
	}
}

// PeersWhere returns the other members for whose comparison to m matches holds.
func (c *Comparison) PeersWhere(m *Member, matches func(peer *Member, pair *Pair) bool) []*Member {
	var peers []*Member
	for peer, pair := range c.PairsOf(m) {
		if matches(peer, pair) {
			peers = append(peers, peer)
		}
	}
	return peers
}

// Where returns the members for which matches holds.
func (c *Comparison) Where(matches func(*Member) bool) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return !matches(m) })
}

// WithID returns the first member that has the ID, or nil.
func (c *Comparison) WithID(id uint64) *Member {
	if found := c.Where(func(m *Member) bool { return id != 0 && m.ID() == id }); len(found) > 0 {
		return found[0]
	}
	return nil
}

// Names returns the members' names. The result is never nil.
func Names(members []*Member) []string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}
