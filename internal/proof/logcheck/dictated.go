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
)

// Dictated replays a purged log from the proposed start of a member that has a fault, without that fault.
// Only the revisions after the start are true. It returns nil if the outcome of an entry would rest on what
// the proposal has made up, or on state that no log shows.
func Dictated(
	ctx context.Context, log *raftlog.Contiguous, db *keyspace.History, r *Result, goal Goal,
) (*Replayed, error) {
	fault := r.First()
	if r.Proposal == nil || fault == nil || fault.At.Index == 0 || !log.Covers(r.Proposal.Start.Index, goal.Index) {
		return nil, nil
	}
	start := r.Proposal.withOtherKeys(db)
	c := newChecker(ctx, &member.Backend{History: db, State: &bolt.State{}}, goal.Member,
		Options{Log: log, Start: start}, &defaultLimits)
	// After the fault, an entry that had nothing to write on the member shows nothing of whether it is refused.
	afterFault, isGuessed := cmp.Or(goal.Follow, r.Alignment.withoutIdle()), false
	goal.Follow = &r.Proposal.Course
	replayer := c.replayerFrom(start, goal, reading{older: goal.OlderBehaviour})
	replayer.onOpen = func(index uint64, variants model.Variant) {
		isGuessed = isGuessed || index > fault.At.Index && variants&model.UnknownState != 0
	}
	replayed := &Replayed{Alignment: alignmentFrom(start.Index, start.Keys.Revision)}
	for !replayer.isDone() {
		index := replayer.index + 1
		if index > fault.At.Index {
			replayer.goal.Follow = afterFault
		}
		isDoubtful := index > fault.At.Index && c.readsMadeUp(index, replayer.keys.View(), r.Proposal)
		outcome := replayer.next()
		isAsOnMember := (outcome == model.Wrote) == (r.Alignment.outcomeOf(index) == model.Wrote)
		if outcome == model.NotKnown || isGuessed || isDoubtful && (!isAsOnMember || len(c.step(index).Op.Compares) > 1) {
			return nil, c.ctx.Err()
		}
		replayed.Alignment.add(replayer.keys.Revision(), outcome)
	}
	if c.model.Err != nil { // a made-up value was needed
		return nil, c.ctx.Err()
	}
	replayed.Alignment.unproved = r.Alignment.unproved
	replayed.Alignment = replayed.Alignment.from(r.Alignment.start)
	replayed.History, replayed.Control = replayer.keys.History(), replayer.control.ControlState
	return replayed, c.err()
}

// withOtherKeys returns the start with the db's keys that the script does not name, which entries
// after it may.
func (p *Proposal) withOtherKeys(db *keyspace.History) *Checkpoint {
	named, revision := p.Start.Keys.History, p.Start.Keys.Revision
	builder, next := keyspace.NewBuilder(db.Table), 0
	addNamed := func(last int64) {
		for ; next < named.Len() && named.At(next).Revision <= last; next++ {
			builder.AddInterned(named.At(next))
		}
	}
	for record := range db.Live(db.Compacted) {
		if record.Revision <= revision && !p.Doubts().Names(record.Key) {
			addNamed(record.Revision)
			builder.AddInterned(record)
		}
	}
	addNamed(revision)
	start := *p.Start
	start.Keys.History = builder.Finish(named.Bounds)
	return &start
}

// readsMadeUp reports whether the entry at index tests or deletes a key by a part of it that was made up.
func (c *checker) readsMadeUp(index uint64, keys *keyspace.View, p *Proposal) (does bool) {
	reads := func(name []byte, readsOrigin bool) {
		key := c.db.Table.Intern(name)
		if !p.Doubts().Names(key) {
			return
		}
		last := keys.Last(key)
		isFromStart := last == nil || last.Revision <= p.Start.Keys.Revision
		does = does || isFromStart && !p.Doubts().HasState(key, 0) || readsOrigin && !p.Doubts().HasOrigin(key, index-1)
	}
	c.step(index).Op.Each(func(op *request.Op, _ int) {
		for _, compare := range op.Compares {
			reads(compare.Key, (compare.Target == request.Version || compare.Target == request.Create) && compare.Number != 0)
		}
		if op.Type == request.Delete {
			reads(op.Key, false)
		}
	})
	return does
}
