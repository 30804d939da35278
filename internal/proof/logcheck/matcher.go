package logcheck

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// yields reports whether the entry at index, if it is not refused, writes exactly the db's revision.
func (c *checker) yields(index uint64, revision int64, control *model.ControlState) bool {
	if c.cache.yields(index, revision) {
		return true
	}
	return c.canWrite(index) && c.isNextRevision(index, c.predict(index, revision-1, control))
}

// isNextRevision is yields for the effect that was just predicted for the entry at index.
func (c *checker) isNextRevision(index uint64, effect *model.Effect) bool {
	matches := c.view.IsFollowedBy(effect.Writes)
	if matches && !effect.DependsOnControlState && c.model.Err == nil {
		c.cache.note(index, c.view.Revision()+1)
	}
	return matches
}

// isKnownToWrite reports whether the cache has the entry after p as yielding the next revision, and
// nothing on this member could refuse it.
func (c *checker) isKnownToWrite(p *position) bool {
	index := p.index + 1
	if !c.cache.yields(index, p.revision+1) || !p.control.IsUnrestricted() {
		return false
	}
	if c.log.Kind(index) == wal.LeaseRevoke {
		return p.control.Lease(c.step(index).Lease) == model.Yes
	}
	return !c.db.HasLeases() || !c.at(p.revision).NextHas(func(record *keyspace.Record) bool {
		return record.Lease != 0 && p.control.Lease(record.Lease) != model.Yes
	})
}

const cachePage = 4096

// Cache remembers which entry yields which revision, so that no later pass decodes that entry again,
// and neither does a member with the same entries and records. A nil Cache remembers nothing.
type Cache struct {
	first, last uint64 // the entries that were checked
	// pages hold, by entry, a revision that it yields whatever the control state; 0 if none is known.
	pages []*[cachePage]int64
	// isTraced is set once entries have been matched from the head down.
	isTraced bool
	// fromGenesis is the replay from an empty store to the compaction point, or nil.
	fromGenesis *Replayed

	// peer holds for entries up to peerIndex and revisions up to peerRevision.
	peer         *Cache
	peerIndex    uint64
	peerRevision int64
}

// Inherit returns a Cache that also draws on c, whose check must have ended. The two members must
// have the same records up to revision, and no conflicting entries up to index.
func (c *Cache) Inherit(index uint64, revision int64) *Cache {
	return &Cache{peer: c, peerIndex: min(index, c.last), peerRevision: revision}
}

func (c *Cache) open(first, last uint64) {
	if c != nil {
		c.first, c.last, c.pages = first, last, make([]*[cachePage]int64, (max(last, first)-first)/cachePage+1)
	}
}

func (c *Cache) yields(index uint64, revision int64) bool {
	for ; c != nil && index >= c.first && index <= c.last; c = c.peer {
		if page := c.pages[(index-c.first)/cachePage]; page != nil && page[(index-c.first)%cachePage] == revision {
			return true
		}
		if index > c.peerIndex || revision > c.peerRevision {
			break
		}
	}
	return false
}

func (c *Cache) note(index uint64, revision int64) {
	if c == nil {
		return
	}
	page := &c.pages[(index-c.first)/cachePage]
	if *page == nil {
		*page = new([cachePage]int64)
	}
	(*page)[(index-c.first)%cachePage] = revision
}

// faultlessReplay replays the log as the newest release would, unless a peer has done just that.
func (c *checker) faultlessReplay(goal Goal) *Replayed {
	cache := c.cache
	if cache == nil || c.start.Origin != EmptyStore || goal.Revision == 0 {
		return c.replay(goal, reading{})
	}
	if cache.peer != nil && cache.peer.fromGenesis != nil {
		theirs := cache.peer.fromGenesis
		if theirs.History.Head == goal.Revision && theirs.Alignment.End() <= min(goal.Index, cache.peerIndex) {
			cache.fromGenesis = theirs
			return theirs
		}
	}
	replayed := c.replay(goal, reading{})
	if replayed.History.Head == goal.Revision && !c.model.AskedForMember && c.err() == nil {
		cache.fromGenesis = replayed
	}
	return replayed
}
