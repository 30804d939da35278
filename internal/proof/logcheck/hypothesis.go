package logcheck

import (
	"math"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// hypothesis is a fault that etcd is known to make, at given entries. To add one, give it a type here
// and propose it in suspects.go.
type hypothesis interface {
	kind() FaultKind
	// entries are those that the member handled by apply, in place of the sound way.
	entries() raftlog.Run
	apply(r *replayer, index uint64) model.Outcome
}

// skip leaves out the writes of a run of entries, as after a crash that saved the applied index before
// the data (etcd-io/etcd#13766).
type skip raftlog.Run

func (h skip) kind() FaultKind      { return Skipped }
func (h skip) entries() raftlog.Run { return raftlog.Run(h) }

func (h skip) apply(r *replayer, index uint64) model.Outcome {
	if r.wouldWrite(index) {
		return model.Skipped
	}
	return r.apply(index)
}

// lostInput loses a record that an entry then needs in order to write. That write is absent just as if it were
// skipped, and counts as such.
type lostInput struct {
	at  uint64
	key keyspace.KeyID
}

func (h lostInput) kind() FaultKind      { return Skipped }
func (h lostInput) entries() raftlog.Run { return raftlog.Run{First: h.at, Last: h.at} }
func (h lostInput) apply(r *replayer, index uint64) model.Outcome {
	if r.keys = r.keys.With(h.key, nil); !r.wouldWrite(index) {
		r.apply(index)
		return model.Skipped
	}
	return r.apply(index)
}

// repeat applies a run of entries again after its last, as after a crash that saved the data before
// the applied index (etcd-io/etcd#14685).
type repeat raftlog.Run

func (h repeat) kind() FaultKind      { return Repeated }
func (h repeat) entries() raftlog.Run { return raftlog.Run{First: h.Last, Last: h.Last} }

func (h repeat) apply(r *replayer, index uint64) model.Outcome {
	outcome := r.apply(index)
	for again := h.First; again <= h.Last; again++ {
		r.apply(again)
	}
	return outcome
}

// authDrift raises the auth revision too far at an auth change, so that later requests are denied as
// too old (etcd-io/etcd#11651).
type authDrift struct{ at, by uint64 }

func (h authDrift) kind() FaultKind      { return Skipped }
func (h authDrift) entries() raftlog.Run { return raftlog.Run{First: h.at, Last: h.at} }

func (h authDrift) apply(r *replayer, index uint64) model.Outcome {
	outcome := r.apply(index)
	if r.control.own(); r.control.Auth != nil {
		r.control.Auth.Revision += h.by
	}
	return outcome
}

// refusedExpiries refuses every lease revoke that names no user, from an entry on (etcd-io/etcd#11689).
type refusedExpiries struct{ from uint64 }

func (h refusedExpiries) kind() FaultKind { return Skipped }
func (h refusedExpiries) entries() raftlog.Run {
	return raftlog.Run{First: h.from, Last: math.MaxUint64}
}

func (h refusedExpiries) apply(r *replayer, index uint64) model.Outcome {
	if r.c.isExpiry(index) && r.wouldWrite(index) {
		return model.Skipped
	}
	return r.apply(index)
}

func (c *checker) isExpiry(index uint64) bool {
	return c.log.Kind(index) == wal.LeaseRevoke && c.step(index).User == ""
}

// regression crashes in a compaction at the head, and takes its revision from the last record that is
// left. It goes back if the last revisions were deletions (etcd-io/etcd#17780).
type regression struct{ at uint64 }

func (h regression) kind() FaultKind      { return Regressed }
func (h regression) entries() raftlog.Run { return raftlog.Run{First: h.at, Last: h.at} }

func (h regression) apply(r *replayer, index uint64) model.Outcome {
	outcome := r.apply(index)
	if !outcome.IsRefusal() && r.c.step(index).Revision == r.keys.Revision() {
		r.keys = r.keys.WithoutTrailingDeletes()
	}
	return outcome
}
