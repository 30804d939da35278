package logcheck

import (
	"bytes"
	"cmp"
	"context"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Input is a db and the log to hold it against.
type Input struct {
	DB     *keyspace.History
	State  *bolt.State
	Member uint64 // 0 if unknown
	Log    *raftlog.Contiguous
	// Start is an independent earlier state from which Chain leads on, or nil.
	Start *Checkpoint
	// SkipCompacted leaves out the check of compacted keys, which adds nothing to the timeline.
	SkipCompacted bool
	// Ledger, if set, must not have been used before.
	Ledger *Ledger
}

type checker struct {
	Input
	ctx    context.Context
	model  *model.Model
	cursor raftlog.Cursor
	view   *keyspace.View
	end    uint64 // the last entry that the db claims and the chain holds
	// anchored is set if the db's head must be the revision after end.
	anchored bool
	// top is the last revision before an unreadable one.
	top int64
	// tracedBack is set once the ledger has what traceBack can find.
	tracedBack bool
}

// Check holds the db against the log. An error means that the context ended or a file changed.
func Check(ctx context.Context, in Input) (*Result, error) {
	c := newChecker(ctx, in)
	result := c.check()
	return result, c.err()
}

func newChecker(ctx context.Context, in Input) *checker {
	c := &checker{Input: in, ctx: ctx, model: model.NewModel(in.DB.Table, in.Member), top: in.DB.Head}
	c.view, c.Ledger = keyspace.NewView(keyspace.AtRevision{History: in.DB}), cmp.Or(in.Ledger, &Ledger{})
	c.Ledger.open(in.Log.First, in.Log.Last)
	c.end = min(in.State.ConsistentIndex, in.Log.Last)
	if len(in.DB.Lost) > 0 {
		c.top = in.DB.Lost[0].First - 1
	}
	c.anchored = c.end == in.State.ConsistentIndex && len(in.DB.Lost) == 0
	return c
}

func (c *checker) err() error { return cmp.Or(c.ctx.Err(), c.cursor.Err, c.model.Err) }

func (c *checker) check() *Result {
	if c.Start == nil {
		return c.checkWindow()
	}
	result, located := c.checkFromSeed()
	if located {
		return result
	}
	window := c.checkWindow()
	first := result.First()
	switch {
	case window.Unrelated || result.Unrelated && window.Matched == 0:
		return &Result{Unrelated: true}
	case first == nil:
		window.Limits = append(result.Limits, window.Limits...)
		return window
	case window.FaultCount == 0 && window.Matched > 0 && c.Start.Index == 0 && c.startsWithFirstWrite(window):
		*first = Fault{Kind: OtherBase, Revision: 2, Exact: true, Count: window.Alignment.Revisions[0] - 1}
	case first.Kind != Departed:
		return result
	}
	// The window's faults are consequences, but its timeline holds.
	window.Faults, window.FaultCount, window.LastGood = []Fault{*first}, window.FaultCount+1, c.Start
	return window
}

func (c *checker) startsWithFirstWrite(window *Result) bool {
	return window.Alignment.Start == 0 && window.Alignment.Revisions[0] > 1
}

func (c *checker) step(index uint64) *raftlog.Step { return c.cursor.StepAt(c.Log, index) }

func (c *checker) kind(index uint64) wal.Kind { return c.Log.Kind(index) }

func (c *checker) interrupted(index uint64) bool { return index%256 == 0 && c.ctx.Err() != nil }

// predictAt tests the entry at index against the db as it was at a revision.
func (c *checker) predictAt(index uint64, revision int64, side *model.ControlState) *model.Effect {
	return c.model.Predict(c.step(index), c.at(revision), side)
}

// at returns the db at a revision. The view lasts until the next call.
func (c *checker) at(revision int64) *keyspace.View { return c.view.MoveTo(revision) }

// yields reports whether the entry at index, if not refused, writes exactly the db's revision.
func (c *checker) yields(index uint64, revision int64, side *model.ControlState) bool {
	return c.Ledger.yields(index, revision) || request.CanWrite(c.kind(index)) && c.isNextRevision(index, c.predictAt(index, revision-1, side))
}

// describe fills in what the fault's entry asks for. key is a key that it writes, if known.
func (c *checker) describe(fault Fault, write *keyspace.Record) Fault {
	if write != nil {
		fault.Key, fault.IsDelete = bytes.Clone(c.DB.Table.Key(write.Key)), write.Tombstone
	}
	if fault.Count = max(fault.Count, 1); fault.Index == 0 {
		return fault
	}
	step := c.step(fault.Index)
	fault.Request, fault.Term = step.Kind, step.Entry.Term
	fault.Anonymous, fault.AuthRevision = step.User == "", step.AuthRevision
	if writes := step.Op.Writes(); write == nil && len(writes) > 0 {
		fault.Key, fault.IsDelete = bytes.Clone(writes[0].Key), writes[0].Type == request.Delete
	}
	return fault
}
