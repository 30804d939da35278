package logcheck

import (
	"cmp"
	"context"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// Options say what to hold a db against.
type Options struct {
	// Log is the entries. If it is nil, the member's own are used.
	Log *raftlog.Contiguous
	// MayBeOtherLog is set if the db's indexes may count along another log. Without a start, nothing is then
	// checked unless writes that only this log can have made tie the two together.
	MayBeOtherLog bool
	// Start is an earlier state from which Log leads on. It may be nil.
	Start *Checkpoint
	// Twin, if set, spares the check of the compacted entries.
	Twin *Twin
	// Cache, if set, speeds the check up. It must not have been used before.
	Cache *Cache
}

// Check holds the db of a member, which must have keys, against a log. An error means that the
// context ended or that a file changed.
func Check(ctx context.Context, m *member.Member, options Options) (*Result, error) {
	return checkWithin(ctx, m, options, &defaultLimits)
}

func checkWithin(ctx context.Context, m *member.Member, options Options, limits *limits) (*Result, error) {
	if options.Log != nil {
		return checkAcrossForcedCut(ctx, m, options, limits)
	}
	options.Log = raftlog.Covering(m.Applied(), m.Log)
	result, err := checkAcrossForcedCut(ctx, m, options, limits)
	if err != nil || result.Matched > 0 || !result.IsClean() {
		return result, err
	}
	// With a gap in the log, the db can still be held against the entries before it.
	if runs := m.Log.Runs(m.Log.CommittedTo); m.HasLogDamage() && len(runs) > 1 {
		return checkAcrossForcedCut(ctx, m, Options{Log: raftlog.Covering(runs[0].First, m.Log)}, limits)
	}
	return result, nil
}

// checker is what all steps of one check share: the db, the log, and the model that connects them.
type checker struct {
	ctx    context.Context
	limits *limits
	db     *keyspace.History
	state  *bolt.State
	log    *raftlog.Contiguous
	start  *Checkpoint // nil if none is known
	twin   *Twin       // nil if there is none
	cache  *Cache      // nil if there is none

	mayBeOtherLog bool
	// end is the last entry that the db has applied and the log holds.
	end uint64
	// top is the last revision before an unreadable one.
	top int64
	// headIsAnchor is set if the db's head must be the revision after end.
	headIsAnchor bool
	// isBroken is set if the db's retained revisions do not follow from each other.
	isBroken bool

	model  *model.Model
	cursor raftlog.Cursor
	view   *keyspace.View
}

func newChecker(ctx context.Context, db *member.Backend, id uint64, options Options, limits *limits) *checker {
	c := &checker{
		ctx: ctx, limits: limits, db: db.History, state: db.State,
		log: options.Log, start: options.Start, twin: options.Twin, cache: options.Cache,
		mayBeOtherLog: options.MayBeOtherLog,
		end:           min(db.State.ConsistentIndex, options.Log.Last), top: db.History.Head, isBroken: db.Break != 0,
		model: model.NewModel(db.History.Table, id), view: keyspace.NewView(keyspace.AtRevision{History: db.History}),
	}
	if c.start == nil && c.log.FromGenesis() {
		c.start = Genesis(c.db.Table)
	}
	if len(c.db.Lost) > 0 {
		c.top = c.db.Lost[0].First - 1
	}
	c.headIsAnchor = c.end == c.state.ConsistentIndex && len(c.db.Lost) == 0
	c.cache.open(c.log.First, c.log.Last)
	return c
}

func (c *checker) err() error { return cmp.Or(c.ctx.Err(), c.cursor.Err, c.model.Err) }

func (c *checker) check() *Result {
	result := c.findFaults()
	if pairing := c.pairing(result); pairing != member.Paired {
		return &Result{Pairing: pairing}
	}
	if first := result.First(); first != nil {
		first.Witness = c.witness(result)
	}
	return result
}

func (c *checker) findFaults() *Result {
	if c.start == nil {
		return c.checkWithoutStart()
	}
	result, isFollowed := c.checkFromStart()
	if isFollowed {
		return result
	}
	// The start does not lead into the db's retained history, which may fit the log all the same.
	unstarted, first := c.checkWithoutStart(), result.First()
	retained := cmp.Or(unstarted.Retained, unstarted)
	switch {
	case first == nil:
		unstarted.Gaps = append(result.Gaps, unstarted.Gaps...)
		return unstarted
	case first.Kind == Altered && result.FaultCount == 1:
		return result
	case c.start.Origin == EmptyStore && startsWithKeys(retained):
		*first = Fault{Kind: OtherBase, At: proof.At(2, 0), Count: retained.Alignment.FirstRevision() - 1}
	case first.Kind != Departed || first.At.IsExact():
		return result
	}
	if c.explainsFromStart(unstarted, first) {
		return unstarted
	}
	// A retained revision that is wrong bounds the first fault, like a survivor that is.
	if later := retained.First(); later != nil && later.At.Revision < first.At.Revision {
		first.At.Revision = later.At.Revision
	}
	retained.putFirst(*first, c.start)
	return retained
}

// explainsFromStart reports whether a check that did without the start has found the fault which a
// replay from it could only bound, on a course that is level with the start.
func (c *checker) explainsFromStart(r *Result, bounded *Fault) bool {
	isLevel := r.Proposal != nil && r.Proposal.Course.revisionAfter(c.start.Index) == c.start.Keys.Revision
	found := r.First()
	return isLevel && found != nil && found.entries().First > c.start.Index &&
		found.At.Earliest != 0 && found.At.Revision <= min(bounded.At.Revision, c.db.Compacted)
}

// startsWithKeys reports whether the whole log fits the db, but only on top of earlier revisions.
func startsWithKeys(r *Result) bool {
	return r.FaultCount == 0 && r.Matched > 0 && r.Alignment.start == 0 && r.Alignment.FirstRevision() > 1
}

// step decodes an entry. The result lasts until the next call.
func (c *checker) step(index uint64) *raftlog.Step { return c.cursor.StepAt(c.log, index) }

// at returns the db's keys at a revision. The view lasts until the next call.
func (c *checker) at(revision int64) *keyspace.View { return c.view.MoveTo(revision) }

// predict applies the entry at index to the db as it was at a revision.
func (c *checker) predict(index uint64, revision int64, control *model.ControlState) *model.Effect {
	return c.model.Predict(c.step(index), c.at(revision), control)
}

func (c *checker) canWrite(index uint64) bool { return request.CanWrite(c.log.Kind(index)) }

// interrupted asks the context now and then, since that is slow.
func (c *checker) interrupted(index uint64) bool { return index%256 == 0 && c.ctx.Err() != nil }
