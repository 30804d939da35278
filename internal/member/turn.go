package member

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Turn is a member's place among those that load side by side into one table.
//
// Members of a cluster hold mostly the same records and entries. Each reads all of its own files,
// but takes over what an earlier one has worked out about equal bytes. A member waits only for
// earlier ones, so there is no deadlock and the result does not depend on timing.
type Turn struct {
	earlier []*Turn
	isLast  bool

	mu     sync.Mutex
	marks  []passedMark
	marked chan struct{} // closed and replaced when marks grows

	logRead, dbRead, checked milestone
	backend                  *Backend    // set before dbRead, if there is one
	common                   commonStart // of backend
	// ledger is set before checked, if backend was held against log.
	ledger *logcheck.Ledger
	log    *raftlog.Log
}

// passedMark is a mark, with the number of records and the head revision that its rows amount to.
type passedMark struct {
	bolt.Mark
	records int
	head    int64
}

// milestone is passed once. A failure passes it too.
type milestone struct {
	passed chan struct{}
	pass   func()
}

func newMilestone() milestone {
	passed := make(chan struct{})
	return milestone{passed, sync.OnceFunc(func() { close(passed) })}
}

func (m milestone) await(ctx context.Context) error {
	select {
	case <-m.passed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Turns returns the turns of count members. Each must be ended.
func Turns(count int) []*Turn {
	turns := make([]*Turn, count)
	for i := range turns {
		turns[i] = &Turn{
			earlier: turns[:i], isLast: i == count-1, marked: make(chan struct{}), common: commonStart{alike: turns[:i]},
			logRead: newMilestone(), dbRead: newMilestone(), checked: newMilestone(),
		}
	}
	return turns
}

// Alone returns a turn that shares nothing.
func Alone() *Turn { return Turns(1)[0] }

// End lets later members go on without whatever this one has not done.
func (t *Turn) End() {
	t.logRead.pass()
	t.dbRead.pass()
	t.checked.pass()
}

// awaitCore keeps more logs from being read at once than there are cores. The first member's check,
// which the others need, can then run while theirs are still being read.
func (t *Turn) awaitCore(ctx context.Context) error {
	if at := len(t.earlier) - runtime.GOMAXPROCS(0); at >= 0 {
		return t.earlier[at].logRead.await(ctx)
	}
	return nil
}

// marksOf links the reading of this member's db to the others'. amount says what a mark stands for.
func (t *Turn) marksOf(ctx context.Context, amount func(bolt.Mark) passedMark) (marks bolt.Marks) {
	if len(t.earlier) > 0 {
		marks.Known = func(mark bolt.Mark) bool { return t.common.extend(ctx, mark) }
	}
	if !t.isLast {
		marks.Passed = func(mark bolt.Mark) { t.publish(amount(mark)) }
	}
	return marks
}

func (t *Turn) publish(mark passedMark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.marked)
	t.marks, t.marked = append(t.marks, mark), make(chan struct{})
}

// mark waits for the db's mark of a number. It returns false if there will be none.
func (t *Turn) mark(ctx context.Context, number int) (passedMark, bool) {
	for ended := false; ; {
		t.mu.Lock()
		marks, marked := t.marks, t.marked
		t.mu.Unlock()
		if number < len(marks) {
			return marks[number], true
		}
		if ended {
			return passedMark{}, false
		}
		select {
		case <-marked:
		case <-t.dbRead.passed:
			ended = true
		case <-ctx.Done():
			ended = true
		}
	}
}

// commonStart follows a db's marks for as long as some earlier member has the same.
type commonStart struct {
	alike []*Turn // the earlier members whose marks have all been equal
	count int     // of those marks
	last  passedMark
}

func (c *commonStart) extend(ctx context.Context, mark bolt.Mark) bool {
	alike := slices.DeleteFunc(slices.Clone(c.alike), func(t *Turn) bool {
		theirs, passed := t.mark(ctx, c.count)
		if passed && theirs.Mark == mark {
			c.last = theirs
		}
		return !passed || theirs.Mark != mark
	})
	if len(alike) > 0 {
		c.alike, c.count = alike, c.count+1
	}
	return len(alike) > 0
}

// donor waits for an earlier db that holds the common start. It returns nil if there is no such start.
func (c *commonStart) donor(ctx context.Context) (*Backend, error) {
	if c.count == 0 {
		return nil, nil
	}
	if err := c.alike[0].dbRead.await(ctx); err != nil {
		return nil, err
	}
	if c.alike[0].backend == nil {
		// It failed, and its error is about to end the command.
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return c.alike[0].backend, nil
}

// ledgerFor returns a ledger for the member's own check, which draws on its donor's if they share
// enough to be worth the wait.
func (t *Turn) ledgerFor(ctx context.Context, m *Member) (*logcheck.Ledger, error) {
	if t.common.count == 0 || m.DB != t.backend || t.common.last.records < m.DB.History.Len()/4 {
		return &logcheck.Ledger{}, nil
	}
	donor := t.common.alike[0]
	if err := donor.checked.await(ctx); err != nil || donor.ledger == nil {
		return &logcheck.Ledger{}, err
	}
	// The last shared revision may have further records.
	lastIndex := cmp.Or(raftlog.Agree(donor.log, m.Log).FirstConflict, math.MaxUint64) - 1
	return donor.ledger.Inherit(lastIndex, t.common.last.head-1), nil
}
