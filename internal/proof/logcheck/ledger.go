package logcheck

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const ledgerPage = 4096

// Ledger keeps what a check has worked out from nothing but entries and records, so that no later
// pass, and no member with the same entries and records, decodes those entries again. A check
// gives the same result with any Ledger.
type Ledger struct {
	first, last uint64 // the chain that was checked
	// pages hold, by entry, a revision r: applied to the db at r-1, the entry writes the records of r.
	// They hold 0 where none is known.
	pages []*[ledgerPage]int64
	// genesis is the plain replay from an empty store to the revision at which it ends; or nil.
	genesis *Replayed

	peer         *Ledger
	peerIndex    uint64
	peerRevision int64
}

// Inherit returns a Ledger that also draws on l, which must be complete. The two members must have
// the same records up to revision, and no conflicting entries up to index.
func (l *Ledger) Inherit(index uint64, revision int64) *Ledger {
	return &Ledger{peer: l, peerIndex: min(index, l.last), peerRevision: revision}
}

func (l *Ledger) open(first, last uint64) {
	l.first, l.last, l.pages = first, last, make([]*[ledgerPage]int64, (max(last, first)-first)/ledgerPage+1)
}

// yields reports whether the entry at index, if not refused, is known to write exactly a revision.
func (l *Ledger) yields(index uint64, revision int64) bool {
	for ; l != nil && index >= l.first && index <= l.last; l = l.peer {
		if page := l.pages[(index-l.first)/ledgerPage]; page != nil && page[(index-l.first)%ledgerPage] == revision {
			return true
		}
		if index > l.peerIndex || revision > l.peerRevision {
			break
		}
	}
	return false
}

func (l *Ledger) note(index uint64, revision int64) {
	page := &l.pages[(index-l.first)/ledgerPage]
	if *page == nil {
		*page = new([ledgerPage]int64)
	}
	(*page)[(index-l.first)%ledgerPage] = revision
}

// isNextRevision reports whether the effect, just predicted for the entry at index, is what the db
// holds next.
func (c *checker) isNextRevision(index uint64, effect *model.Effect) bool {
	matches := c.view.IsFollowedBy(effect.Writes)
	if matches && !effect.DependsOnControlState && c.model.Err == nil {
		c.Ledger.note(index, c.view.Revision()+1)
	}
	return matches
}

// followLedger does what advance would, if the entry is known to write the next revision and
// nothing on this member could refuse it.
func (w *walker) followLedger(index uint64) bool {
	next := w.revision + 1
	if !w.Ledger.yields(index, next) || !w.side.IsUnrestricted() || len(w.banned) > 0 {
		return false
	}
	if w.kind(index) == wal.LeaseRevoke {
		step := w.step(index)
		if w.side.Lease(step.Lease) != model.Yes {
			return false
		}
		w.side.Apply(step, model.No)
	} else if w.DB.HasLeases() && !w.hasLeasesOf(next) {
		return false
	}
	w.revision, w.Matched = next, w.Matched+1
	w.Alignment.add(next, model.Wrote)
	return true
}

func (w *walker) hasLeasesOf(revision int64) bool {
	return !w.at(revision - 1).NextHas(func(record *keyspace.Record) bool {
		return record.Lease != 0 && w.side.Lease(record.Lease) != model.Yes
	})
}

// plainReplay is the replay without any twist, taken from the peer if that went the same way.
func (s *search) plainReplay() *Replayed {
	l := s.Ledger
	if s.Start.Index != 0 || s.goal.Revision == 0 {
		return s.replay(s.goal, twist{})
	}
	if l.peer != nil && l.peer.genesis != nil && l.peer.genesis.History.Head == s.goal.Revision &&
		l.peer.genesis.Alignment.End() <= min(s.goal.Index, l.peerIndex) {
		l.genesis = l.peer.genesis
		return l.genesis
	}
	replayed := s.replay(s.goal, twist{})
	if replayed.History.Head == s.goal.Revision && !s.model.AskedForMember && s.err() == nil {
		l.genesis = replayed
	}
	return replayed
}
