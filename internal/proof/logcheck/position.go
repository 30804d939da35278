package logcheck

import (
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// position is a point at which the log and the db are taken to meet: after the entry at index, the
// db stood at revision.
type position struct {
	index    uint64
	revision int64
	control  control
}

// control is the leases, alarms and auth along one reading of the log.
type control struct {
	*model.ControlState
	// isBorrowed is set until the state has been copied. Most trials end before they change it.
	isBorrowed bool
	// lastAuthChange is an entry after which auth is as the db stores it, or 0. It serves a log
	// without a start, in which auth is unknown until then.
	lastAuthChange uint64
}

// borrow returns a control state that can go its own way for as long as the lender stands still.
func (c control) borrow() control {
	c.isBorrowed = true
	return c
}

func (c *control) own() {
	if c.isBorrowed {
		c.ControlState, c.isBorrowed = c.Clone(), false
	}
}

// apply moves the state past a step, and reports whether auth is known to have changed.
func (c *control) apply(step *raftlog.Step, refused model.Truth) bool {
	if !c.heeds(step.Kind) {
		return false
	}
	c.own()
	return c.Apply(step, refused)
}

// heeds reports whether an entry of a kind can change the state. While the auth revision is uncertain,
// a write that is admitted narrows it down.
func (c *control) heeds(kind wal.Kind) bool {
	return changesControl(kind) || c.Auth != nil && c.Auth.LowestRevision() != c.Auth.Revision
}

func changesControl(kind wal.Kind) bool {
	switch kind {
	case wal.LeaseGrant, wal.LeaseRevoke, wal.Alarm, wal.Compaction, wal.AuthChange, wal.V2, wal.Cluster:
		return true
	default:
		return false
	}
}

func (p *position) point() point { return point{p.index, p.revision} }

// trial returns a position from which to try an explanation.
func (p *position) trial(index uint64, revision int64) position {
	return position{index, revision, p.control.borrow()}
}

// fit is how an entry relates to the db.
type fit int

const (
	wrote      fit = iota // it yields the next revision
	wroteNone             // it has nothing to write
	refused               // it has something to write, but was refused or may have been
	unwritten             // it must write, and does not yield the next revision
	unmodelled            // the model does not know the request
)

// test holds the entry after p against the db. The effect is nil for an entry that the cache or the
// kind settles, and lasts until the next prediction.
func (c *checker) test(p *position) (fit, *model.Effect) {
	index := p.index + 1
	if c.isKnownToWrite(p) {
		return wrote, nil
	}
	if c.step(index).Kind == wal.Unknown {
		return unmodelled, nil
	}
	effect := c.model.Predict(c.cursor.Last(), c.at(p.revision), p.control.ControlState)
	switch {
	case len(effect.Writes) == 0:
		return wroteNone, effect
	case effect.Refusal == model.NotKnown && c.isNextRevision(index, effect):
		return wrote, effect
	case effect.MayRefuse():
		return refused, effect
	}
	return unwritten, effect
}

// pass moves p past the entry that test has just judged.
func (c *checker) pass(p *position, result fit, effect *model.Effect) {
	p.index++
	switch {
	case result == wrote:
		p.revision++
		if p.control.heeds(c.log.Kind(p.index)) {
			p.control.apply(c.step(p.index), model.No)
		}
	case result == wroteNone && p.control.heeds(c.log.Kind(p.index)):
		step := c.step(p.index)
		p.control.apply(step, model.Refusal(step, effect))
	}
	c.settleAuth(&p.control, p.index)
}

// settleAuth gives a control state the db's auth, if the entry at index was the last to change it.
func (c *checker) settleAuth(known *control, index uint64) {
	if index == known.lastAuthChange {
		known.own()
		known.Auth = model.NewAuth(c.state.Auth)
	}
}

// advance moves p on until it has made the next revision, or is pastTheEnd. It returns false if it
// meets a contradiction on the way.
func (c *checker) advance(p *position) bool {
	for target := p.revision + 1; p.revision < target; {
		if p.index >= c.end || c.isAtUnreadable(p) {
			if p.revision < c.db.Head && c.headIsAnchor {
				return false
			}
			p.revision = pastTheEnd
			return true
		}
		result, effect := c.test(p)
		if result == unwritten || c.interrupted(p.index) {
			return false
		}
		c.pass(p, result, effect)
	}
	return true
}

// pastTheEnd is the revision of a position that has met no contradiction and has nothing left to test.
const pastTheEnd = math.MaxInt64

func (c *checker) isAtUnreadable(p *position) bool { return p.revision >= c.top && len(c.db.Lost) > 0 }

// furthest follows rival readings of the log side by side, and returns the numbers of those that
// explain the most revisions before they need another fault. It stops as soon as that is clear.
func (c *checker) furthest(rivals []position) []int {
	running, best, bestRevision := make([]int, len(rivals)), []int(nil), int64(-1)
	for i := range running {
		running[i] = i
	}
	for len(running) > 0 {
		first := &rivals[running[0]]
		revision := first.revision // the lowest, from which those that are there move on
		for _, i := range running {
			revision = min(revision, rivals[i].revision)
		}
		haveMet := !slices.ContainsFunc(running, func(i int) bool {
			return rivals[i].revision != first.revision || rivals[i].index != first.index
		})
		if revision == pastTheEnd || haveMet && revision > bestRevision {
			return running
		}
		running = slices.DeleteFunc(running, func(i int) bool {
			if rivals[i].revision > revision || c.advance(&rivals[i]) {
				return false
			}
			if revision > bestRevision {
				best, bestRevision = nil, revision
			}
			best = append(best, i)
			return true
		})
	}
	return best
}
