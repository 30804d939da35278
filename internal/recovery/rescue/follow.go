package rescue

import (
	"bytes"
	"slices"
	"sort"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// follow applies an entry to the keys that do not reflect it yet.
func (r *rescuer) follow(step *raftlog.Step) {
	index, applied := step.Entry.Index, r.DB.State.ConsistentIndex
	if index != r.followed+1 {
		r.runStart = index
	}
	if index > max(r.followed, applied)+1 { // any lease may have been granted in the gap
		r.control.OtherLeases = model.Maybe
	}
	switch r.followed = index; step.Kind {
	case wal.LeaseGrant:
		delete(r.revoked, step.Lease)
	case wal.Put, wal.Delete, wal.Txn:
		step.Op.Each(func(op *request.Op, _ int) {
			for _, k := range r.writtenBy(op, index) {
				k.isTouched = true
			}
		})
		r.execute(step, &step.Op)
	case wal.LeaseRevoke:
		for _, k := range r.leased[step.Lease] {
			if k.record.Lease == step.Lease && k.reflects < index {
				k.isLive, k.isTouched = false, true
			}
		}
		delete(r.leased, step.Lease)
		r.revoked[step.Lease] = true
	case wal.Unknown:
		for _, k := range r.keys {
			k.isTouched = k.isTouched || k.reflects < index
		}
	default:
	}
	switch {
	case index <= applied && r.DB.CanRead("lease"):
	case step.Kind == wal.AuthChange && r.DB.Store != nil:
		r.control.Apply(step, model.Maybe)
	case step.Kind == wal.LeaseGrant || step.Kind == wal.LeaseRevoke || step.ClusterVersion != "":
		r.control.Apply(step, model.No)
	}
}

// keyOf returns a key's state. One of which nothing is known counts as missing.
func (r *rescuer) keyOf(name []byte) *key {
	id := r.Table.Intern(name)
	if r.keys[id] == nil {
		r.keys[id] = &key{record: keyspace.Record{Key: id}, reflects: r.earliest}
	}
	return r.keys[id]
}

// writtenBy returns the keys that a put or a delete at an index changes, unless they reflect it.
func (r *rescuer) writtenBy(op *request.Op, index uint64) (keys []*key) {
	switch {
	case op.Type != request.Put && op.Type != request.Delete:
	case len(op.End) == 0:
		keys = append(keys, r.keyOf(op.Key))
	default:
		for _, id := range r.inSpan(op.Span) {
			keys = append(keys, r.keys[id])
		}
	}
	return slices.DeleteFunc(keys, func(k *key) bool { return k == nil || k.reflects >= index })
}

// inSpan returns the keys of a range that can be live. Records and logged puts have named them all by now.
func (r *rescuer) inSpan(span request.Span) []keyspace.KeyID {
	if r.sorted == nil {
		r.sorted = r.Table.InSpan(request.Span{End: []byte{0}})
	}
	from := sort.Search(len(r.sorted), func(i int) bool { return bytes.Compare(r.Table.Key(r.sorted[i]), span.Key) >= 0 })
	rest := r.sorted[from:]
	return rest[:sort.Search(len(rest), func(i int) bool { return !span.Contains(r.Table.Key(rest[i])) })]
}

func (r *rescuer) execute(step *raftlog.Step, op *request.Op) {
	if r.lacksLease(op, step.Entry.Index) {
		return
	}
	if op.Type != request.Txn {
		for _, k := range r.writtenBy(op, step.Entry.Index) {
			if op.Type == request.Put {
				r.put(step, op, k)
			} else {
				k.isLive = false
			}
		}
		return
	}
	fails := func(c request.Compare) bool { return !r.seemsToHold(&c) }
	branch, succeeds := op.Failure, !slices.ContainsFunc(op.Compares, fails)
	if succeeds {
		branch = op.Success
	}
	if slices.ContainsFunc(branch, func(op request.Op) bool { return r.lacksLease(&op, step.Entry.Index) }) {
		return
	}
	if succeeds {
		r.believe(op)
	}
	for i := range branch {
		r.execute(step, &branch[i])
	}
}

// lacksLease reports whether a put names a lease that is gone, for which etcd refuses the whole request.
func (r *rescuer) lacksLease(op *request.Op, index uint64) bool {
	if op.Type != request.Put || op.Lease == 0 {
		return false
	}
	return r.revoked[op.Lease] || index > r.DB.State.ConsistentIndex && r.control.Lease(op.Lease) == model.No
}

// seemsToHold guesses the truth of a compare. A client names what it has read, so a revision or a version
// that the key has not been seen to leave behind is taken for its current one.
func (r *rescuer) seemsToHold(c *request.Compare) bool {
	if len(c.End) > 0 {
		return true
	}
	k := r.keyOf(c.Key)
	// A record is still the key's state if every entry since has been followed, and none wrote it.
	if k.isLive && !k.isGuessed && k.reflects != 0 && k.reflects+1 >= r.runStart && c.Target != request.Value {
		return holds(c, &k.record)
	}
	isEqual := true
	switch {
	case c.Target == request.Value:
		isEqual = k.isLive && k.record.Value == keyspace.FingerprintOf(c.Value)
	case c.Target == request.Lease:
		isEqual = k.record.Lease == c.Number
	case c.Number == 0:
		isEqual = !k.isLive
	case c.Target == request.Mod:
		isEqual = c.Number > k.stale
	case c.Target == request.Version:
		isEqual = c.Number >= k.record.Version
	}
	if c.Relation == request.Less {
		return c.Number > 0
	}
	return isEqual == (c.Relation == request.Equal)
}

// holds is the truth of a compare of one of a record's numbers.
func holds(c *request.Compare, record *keyspace.Record) bool {
	number := record.Lease
	switch c.Target {
	case request.Mod:
		number = record.Revision
	case request.Create:
		number = record.Create
	case request.Version:
		number = record.Version
	default:
	}
	switch c.Relation {
	case request.Less:
		return number < c.Number
	case request.Greater:
		return number > c.Number
	default:
		return (number == c.Number) == (c.Relation == request.Equal)
	}
}

// believe notes what the compares of a transaction say of the keys that it writes.
func (r *rescuer) believe(txn *request.Op) {
	for _, c := range txn.Compares {
		isWritten := func(op request.Op) bool { return op.Type != request.Range && op.Contains(c.Key) }
		if c.Relation != request.Equal || len(c.End) > 0 || !slices.ContainsFunc(txn.Success, isWritten) {
			continue
		}
		switch k := r.keyOf(c.Key); {
		case c.Number >= bolt.Unbounded/2: // no store gets there
		case c.Target == request.Mod:
			k.stale, r.head = max(k.stale, c.Number), max(r.head, c.Number)
		case c.Target == request.Version && c.Number > 0 && (k.isGuessed || !k.isLive):
			k.record.Version, k.isLive = c.Number, true
		}
	}
}

// put gives a key a guessed record, whose Revision is the entry's index until the keys are collected.
func (r *rescuer) put(step *raftlog.Step, op *request.Op, k *key) {
	old := k.record
	if !k.isLive {
		old = keyspace.Record{}
	}
	if op.IgnoreValue && old.Source == 0 {
		return
	}
	k.record = keyspace.Record{
		Key: k.record.Key, Revision: int64(step.Entry.Index), Create: old.Create, Version: old.Version + 1,
		Lease: op.Lease, Value: keyspace.FingerprintOf(op.Value), Size: uint32(len(op.Value)),
		Source: step.Source, Offset: int64(step.Entry.Index),
	}
	if op.IgnoreValue {
		k.record.Value, k.record.Size, k.record.Source, k.record.Offset = old.Value, old.Size, old.Source, old.Offset
	}
	if op.IgnoreLease {
		k.record.Lease = old.Lease
	}
	if k.record.Lease != 0 && k.record.Lease != old.Lease {
		r.leased[k.record.Lease] = append(r.leased[k.record.Lease], k)
	}
	k.isLive, k.isGuessed, k.isInTree = true, true, false
}
