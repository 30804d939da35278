package crosscheck

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// RevisionCountMismatch is two members whose records all agree, but whose heads do not fit the entries
// between their applied indexes.
type RevisionCountMismatch struct {
	At proof.Location
	// AmongIdentical is set if each db fits the log on its own: one of them lost or repeated one of
	// many identical writes.
	AmongIdentical bool
}

// countRevisions tells lag from a member that is short of revisions for the entries that it has applied.
func (c *Comparison) countRevisions(ctx context.Context) error {
	for _, pair := range c.Pairs {
		if c.isSettled(pair.A, pair.B) || pair.Keys == nil || pair.Keys.Differs != 0 || !pair.A.HasHead() || !pair.B.HasHead() {
			continue
		}
		switch pair.Relation {
		case SameLog:
			if pair.CountMismatch = pair.lowerIsShort(); pair.CountMismatch != nil {
				continue
			}
			if err := c.countFromBehind(ctx, pair); err != nil {
				return err
			}
		case Unknown:
			pair.countWithoutLog()
		default:
		}
	}
	return nil
}

// byHead orders the two by their newest revision.
func (p *Pair) byHead() (lower, higher *Member) {
	if p.A.DB.History.Head > p.B.DB.History.Head {
		return p.B, p.A
	}
	return p.A, p.B
}

// lowerIsShort checks whether the member with the lower head has applied the entry that made the
// other's next revision.
func (p *Pair) lowerIsShort() *RevisionCountMismatch {
	lower, higher := p.byHead()
	head := lower.DB.History.Head
	// If the higher one's alignment assumes refusals, it may credit that revision to too early an entry.
	isBehind := lower.Applied() < higher.Applied()
	mayLag := isBehind && (higher.RevisionAt(lower.Applied()) <= head || higher.Best().Assumed > 0)
	if head == higher.DB.History.Head || mayLag {
		return nil
	}
	if isBehind && lower.Best().IsClean() && !isTiedAt(higher, lower.Applied()) {
		// The alignment may be off instead, for a later fault of the higher one that its own log hides.
		return &RevisionCountMismatch{At: proof.AtOrBefore(higher.DB.History.Head), AmongIdentical: true}
	}
	mismatch := &RevisionCountMismatch{At: proof.AtOrBefore(head + 1)}
	if next := higher.Alignment().Index(head + 1); next != 0 && lower.Best().IsClean() {
		before := lower.Alignment().Revision(next - 1)
		mismatch.AmongIdentical = before != 0 && before < head
	}
	if p.Keys.HasWindow() && !mismatch.AmongIdentical {
		mismatch.At = proof.At(head+1, 0)
	}
	return mismatch
}

// isTiedAt reports whether m's revision after an entry is proved: by a known start, or because it is one
// that a logged entry made and that m holds only once.
func isTiedAt(m *Member, index uint64) bool {
	revision, keys := m.RevisionAt(index), m.DB.History
	isUnique := func(record *keyspace.Record) bool { return record.Tombstone || !keys.RepeatsContent(record) }
	isMatched := m.Alignment().Index(revision) != 0 && slices.ContainsFunc(keys.Revision(revision), isUnique)
	return isMatched || m.Best().HasKnownStart()
}

// countWithoutLog handles two dbs of one cluster that no log ties together. Revisions only rise along
// a log, so an index that is no lower cannot have the lower head, unless a restore began a new log.
func (p *Pair) countWithoutLog() {
	lower, higher := p.byHead()
	head, state := lower.DB.History.Head, higher.DB.State
	if head == higher.DB.History.Head || lower.Applied() < higher.Applied() || higher.Applied() == 0 {
		return
	}
	isAfterRestore := hasInherited(higher) && !hasInherited(lower) || higher.RestoredAt() != 0
	hasTermGoneBack := lower.DB.State.Term != 0 && lower.DB.State.Term < state.Term
	switch {
	case p.CountsApart() || isAfterRestore || hasTermGoneBack:
	case lower.DB.Saved || hasInherited(lower) || p.Keys.Equal == 0:
		p.isUncounted = true // the other may have been restored from it
	default:
		p.CountMismatch = &RevisionCountMismatch{At: proof.AtOrBefore(head + 1)}
	}
}

// hasInherited reports whether a db holds revisions from before a restore: an entry makes at most one.
func hasInherited(m *Member) bool { return m.DB.History.Head > int64(m.Applied()) }

// countFromBehind checks the member that has applied more, by walking it from the other's head.
func (c *Comparison) countFromBehind(ctx context.Context, pair *Pair) error {
	behind, ahead := pair.byProgress()
	if !pair.Keys.HasWindow() || !isSound(behind) || !isSound(ahead) || !mayFallShort(ahead, behind) {
		return nil
	}
	if !ahead.HasValues() {
		pair.isUncounted = true
		return nil
	}
	entries := c.Entries(ahead, ahead.Applied())
	if !entries.Covers(behind.Applied(), ahead.Applied()) {
		return nil
	}
	result, err := c.checkFrom(ctx, ahead, entries, logcheck.CheckpointAtHead(behind.Member, entries))
	if err == nil && result.First() != nil {
		at := proof.AtOrBefore(result.First().At.Revision)
		pair.CountMismatch = &RevisionCountMismatch{At: at, AmongIdentical: true}
	}
	return err
}

func isSound(m *Member) bool { return m.Best().IsClean() && len(m.DB.History.Lost) == 0 }

// mayFallShort reports whether m's alignment can be below the peer's head at the peer's applied index.
func mayFallShort(m, peer *Member) bool {
	at := max(peer.Applied(), m.Alignment().Start())
	revision := m.Alignment().Revision(at)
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
