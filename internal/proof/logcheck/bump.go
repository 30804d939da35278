package logcheck

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// AfterBump returns the start of a restored log at the revision that `snapshot restore --bump-revision` gave it,
// which no file records. It is only a proposal, and start itself if nothing suggests a bump. head is the
// revision after the entry last, or 0 if it is not known.
func AfterBump(ctx context.Context, log *raftlog.Contiguous, start *Checkpoint, last uint64, head int64) *Checkpoint {
	keys := start.Keys.History
	c := newChecker(ctx, &member.Backend{History: keys, State: &bolt.State{}}, 0, Options{Log: log, Start: start}, &defaultLimits)
	bump := c.bumpOf(last, head)
	if bump <= 0 || bump >= bolt.Unbounded/2 {
		return start
	}
	bumped, history := *start, keys.WithHead(keys.Head+bump)
	history.Compacted = history.Head
	bumped.Keys = keyspace.AtRevision{History: history, Revision: history.Head}
	return &bumped
}

// bumpOf replays without a bump, up to the first guard that names a revision from after the restore.
func (c *checker) bumpOf(last uint64, head int64) int64 {
	r, restored := c.replayerFrom(c.start, Goal{Index: last}, reading{}), c.start.Keys.Revision
	for !r.isDone() {
		if c.log.Kind(r.index+1) == wal.Txn {
			if key, named := c.step(r.index + 1).Op.Guard(); named > restored {
				if record := r.keys.View().Get(c.db.Table.Intern(key)); record != nil && record.Revision > restored {
					return named - record.Revision
				}
			}
		}
		r.next()
	}
	// A smaller surplus may as well be writes that were applied twice.
	if surplus := head - r.keys.Revision(); surplus > int64(last) {
		return surplus
	}
	return 0
}
