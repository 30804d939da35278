package logcheck

import (
	"context"
	"sync/atomic"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
)

// scout shortens a long walk on a second core. It matches entries to revisions from the head down,
// into a ledger of its own, until the walk meets it and takes that ledger over.
type scout struct {
	reached atomic.Uint64 // an index down to which it has come
	ledger  *Ledger
	cancel  context.CancelFunc
	done    parallel.Task
}

// sendScout returns nil if the walk after start is short, or if the work is already done.
func (c *checker) sendScout(start uint64) *scout {
	if c.end < start+2*ledgerPage || !c.anchored || c.tracedBack || c.Ledger.peer != nil {
		return nil
	}
	in, s := c.Input, &scout{ledger: &Ledger{}}
	in.Log, in.Ledger = c.Log.Clone(), s.ledger
	ctx, cancel := context.WithCancel(c.ctx)
	s.cancel, c.tracedBack = cancel, true
	s.reached.Store(c.end + 1)
	s.done.Start(func() {
		// Any side will do: the ledger leaves out the entries whose writes depend on it.
		for found := range newChecker(ctx, in).traceBack(model.Genesis()) {
			if found.index < s.reached.Load()-ledgerPage/8 {
				s.reached.Store(found.index)
			}
		}
	})
	return s
}

// recall stops the scout and adds its findings to a ledger.
func (s *scout) recall(ledger *Ledger) {
	s.cancel()
	s.done.Wait()
	for i, page := range s.ledger.pages {
		if ledger.pages[i] == nil {
			ledger.pages[i] = page
		}
	}
}
