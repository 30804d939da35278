package load

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// turn is a member's place among those that load side by side.
//
// While a db is scanned, it publishes marks: running hashes of its bytes so far. A later member whose
// marks are equal has the same records up to there. A member waits only for earlier ones, so there is
// no deadlock and the result does not depend on timing.
type turn struct {
	earlier []*turn
	isLast  bool

	mu     sync.Mutex
	marks  []passedMark
	marked chan struct{} // closed and replaced when marks grows

	logRead, dbRead milestone
	backend         *member.Backend // set before dbRead, if there is one
	prefix          sharedPrefix    // of backend
}

// passedMark is a mark, with the number of records and the revision that the scan had reached.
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

// newTurns returns the turns of count members. Each must be ended.
func newTurns(count int) []*turn {
	turns := make([]*turn, count)
	for i := range turns {
		turns[i] = &turn{
			earlier: turns[:i], isLast: i == count-1,
			marked: make(chan struct{}), prefix: sharedPrefix{owners: turns[:i]},
			logRead: newMilestone(), dbRead: newMilestone(),
		}
	}
	return turns
}

// alone returns a turn that shares nothing.
func alone() *turn { return newTurns(1)[0] }

// end lets later members go on without whatever this one has not done.
func (t *turn) end() {
	t.logRead.pass()
	t.dbRead.pass()
}

// awaitCore keeps more logs from being read at once than there are cores. The first member's check,
// which the others draw on, can then run while theirs are still being read.
func (t *turn) awaitCore(ctx context.Context) error {
	if at := len(t.earlier) - runtime.GOMAXPROCS(0); at >= 0 {
		return t.earlier[at].logRead.await(ctx)
	}
	return nil
}

// marksOf links the scan of this member's db to the others'. reached says what a mark stands for.
func (t *turn) marksOf(ctx context.Context, reached func(bolt.Mark) passedMark) (marks bolt.Marks) {
	if len(t.earlier) > 0 {
		marks.Known = func(mark bolt.Mark) bool { return t.prefix.extend(ctx, mark) }
	}
	if !t.isLast {
		marks.Passed = func(mark bolt.Mark) { t.publish(reached(mark)) }
	}
	return marks
}

func (t *turn) publish(mark passedMark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.marked)
	t.marks, t.marked = append(t.marks, mark), make(chan struct{})
}

// awaitMark waits for the db's mark of a number. It returns false if there will be none.
func (t *turn) awaitMark(ctx context.Context, number int) (passedMark, bool) {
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

// prefixOf says what a db shares, if that is enough for its check to gain by waiting for the owner's.
func (t *turn) prefixOf(db *member.Backend) *Prefix {
	if t.prefix.count == 0 || db != t.backend || t.prefix.last.records < db.History.Len()/4 {
		return nil
	}
	// The last shared revision may have further records.
	return &Prefix{Owner: len(t.prefix.owners[0].earlier), Revision: t.prefix.last.head - 1}
}

// sharedPrefix follows a db's marks for as long as some earlier member has the same.
type sharedPrefix struct {
	owners []*turn // the earlier members whose marks have all been equal
	count  int     // of those marks
	last   passedMark
}

func (p *sharedPrefix) extend(ctx context.Context, mark bolt.Mark) bool {
	owners := slices.DeleteFunc(slices.Clone(p.owners), func(t *turn) bool {
		theirs, passed := t.awaitMark(ctx, p.count)
		if passed && theirs.Mark == mark {
			p.last = theirs
		}
		return !passed || theirs.Mark != mark
	})
	if len(owners) > 0 {
		p.owners, p.count = owners, p.count+1
	}
	return len(owners) > 0
}

// awaitOwner waits for an earlier db that holds the prefix. It returns nil if the prefix is empty.
func (p *sharedPrefix) awaitOwner(ctx context.Context) (*member.Backend, error) {
	if p.count == 0 {
		return nil, nil
	}
	if err := p.owners[0].dbRead.await(ctx); err != nil {
		return nil, err
	}
	if p.owners[0].backend == nil {
		// It failed, and its error is about to end the command.
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return p.owners[0].backend, nil
}
