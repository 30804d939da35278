package crosscheck

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// RevisionCountMismatch is two members whose records all agree, but whose heads do not fit the entries between
// their positions.
type RevisionCountMismatch struct {
	Split
	// Unplaced is set if each db fits the log on its own: one of them lost or repeated one of many
	// identical writes.
	Unplaced bool
}

// countRevisions tells lag from a member that is short of revisions for the entries that it has applied.
func (c *Case) countRevisions(ctx context.Context) error {
	for _, pair := range c.Pairs {
		if pair.Keys == nil || pair.Keys.Differs != 0 || !pair.OneLog || !pair.A.HasHead() || !pair.B.HasHead() {
			continue
		}
		if pair.Miscount = pair.lowerIsShort(); pair.Miscount == nil {
			if err := c.countFromBehind(ctx, pair); err != nil {
				return err
			}
		}
	}
	return nil
}

// lowerIsShort checks the member with the lower head.
func (p *Pair) lowerIsShort() *RevisionCountMismatch {
	lower, higher := p.A, p.B
	if lower.DB.History.Head > higher.DB.History.Head {
		lower, higher = higher, lower
	}
	head := lower.DB.History.Head
	if head == higher.DB.History.Head ||
		lower.Applied() < higher.Applied() && (higher.RevisionAt(lower.Applied()) <= head || higher.Best().Assumed > 0) {
		return nil
	}
	unplaced := false
	if next := higher.Best().Alignment.Index(head + 1); next != 0 && lower.Best().IsClean() {
		before := lower.Best().Alignment.Revision(next - 1)
		unplaced = before != 0 && before < head
	}
	return &RevisionCountMismatch{Split{Revision: head + 1, Exact: p.Keys.HasWindow() && !unplaced}, unplaced}
}

// countFromBehind checks the member that has applied more, by walking it from the other's head.
func (c *Case) countFromBehind(ctx context.Context, pair *Pair) error {
	behind, ahead := pair.byProgress()
	if !pair.Keys.HasWindow() || !isSound(behind) || !isSound(ahead) || !mayFallShort(ahead, behind) {
		return nil
	}
	if ahead.FromDigest {
		pair.Uncounted = true
		return nil
	}
	entries := c.Chain(ahead, ahead.Applied())
	if !entries.Covers(behind.Applied(), ahead.Applied()) {
		return nil
	}
	result, err := ahead.CheckAgainst(ctx, entries, CheckpointAtHead(behind, entries))
	if err == nil && result.First() != nil {
		pair.Miscount = &RevisionCountMismatch{Split{Revision: result.First().Revision}, true}
	}
	return err
}

func isSound(m *member.Member) bool { return m.Best().IsClean() && len(m.DB.History.Lost) == 0 }

// mayFallShort reports whether m's timeline can be below the peer's head at the peer's position.
func mayFallShort(m, peer *member.Member) bool {
	timeline := &m.Best().Alignment
	at := max(peer.Applied(), timeline.Start)
	revision := timeline.Revision(at)
	if revision == 0 || peer.Applied() >= m.Applied() {
		return false
	}
	if log := m.OwnLog(); log != nil {
		for range log.Between(peer.Applied()+1, at, request.Writers...) {
			revision--
		}
	}
	return revision < peer.DB.History.Head
}
