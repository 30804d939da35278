package logcheck

import (
	"context"
	"sync/atomic"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// scout shortens a long walk with a second core. It matches entries to revisions from the head down,
// into a cache of its own, until the walk meets it and takes that cache over. A nil scout does nothing.
type scout struct {
	// reached is an index from which on it has matched the entries.
	reached     atomic.Uint64
	found, into *Cache
	cancel      context.CancelFunc
	done        parallel.Task
}

// sendScout returns nil if the walk after start is short, or if the work is already done.
func (c *checker) sendScout(start uint64) *scout {
	if c.cache == nil || c.cache.isTraced || c.cache.peer != nil {
		return nil
	}
	if c.end < start+2*cachePage || !c.headIsAnchor {
		return nil
	}
	ctx, cancel := context.WithCancel(c.ctx)
	s := &scout{found: &Cache{}, into: c.cache, cancel: cancel}
	s.reached.Store(c.end + 1)
	c.cache.isTraced = true
	db, id := &member.Backend{History: c.db, State: c.state}, c.model.Member
	options := Options{Log: c.log.Clone(), Start: c.start, Cache: s.found}
	s.done.Start(func() {
		// Any control state will do: a cache leaves out the entries whose writes depend on it.
		for found := range newChecker(ctx, db, id, options, c.limits).traceBack(model.Genesis()) {
			// The walk reads this for every entry, so it is written seldom.
			if found.index < s.reached.Load()-cachePage/8 {
				s.reached.Store(found.index)
			}
		}
	})
	return s
}

// recallAt recalls the scout if it has matched the entry at index.
func (s *scout) recallAt(index uint64) {
	if s != nil && s.found != nil && index >= s.reached.Load() {
		s.recall()
	}
}

// recall stops the scout and takes over its findings.
func (s *scout) recall() {
	if s == nil || s.found == nil {
		return
	}
	s.cancel()
	s.done.Wait()
	for i, page := range s.found.pages {
		if s.into.pages[i] == nil {
			s.into.pages[i] = page
		}
	}
	s.found = nil
}
