package rescue

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// anchor is an entry, and the revision after it.
type anchor struct {
	index    uint64
	revision int64
}

// mayPrecede goes by the rule that an entry makes one revision at most.
func (a anchor) mayPrecede(later anchor) bool {
	return a.index < later.index && later.revision-a.revision <= int64(later.index-a.index)
}

// placeInLog finds for each record the entries that it already reflects.
func (r *rescuer) placeInLog() {
	anchors, applied := r.anchors(), r.DB.State.ConsistentIndex
	r.entryBefore = func(revision int64) (index uint64) {
		if at := sort.Search(len(anchors), func(i int) bool { return anchors[i].revision >= revision }); at > 0 {
			index = anchors[at-1].index
		}
		if r.hasHead && revision > r.tree.Head {
			index = max(index, applied)
		}
		return index
	}
	r.earliest = r.entryBefore(r.nextHole(1))
	for _, k := range r.keys {
		if k.isLive && k.record.Lease != 0 {
			r.leased[k.record.Lease] = append(r.leased[k.record.Lease], k)
		}
		upTo := k.record.Revision + 1
		if k.isInTree {
			upTo = max(upTo, r.nextHole(max(k.record.Revision, r.DB.State.FinishedCompaction+1)))
		}
		k.reflects = r.entryBefore(upTo)
	}
	if len(r.Runs) == 0 {
		return
	}
	// One or two may be requests that a client had also sent before the log starts.
	const coincidences = 2
	last := r.Runs[len(r.Runs)-1]
	inLast := slices.DeleteFunc(slices.Clone(anchors), func(a anchor) bool { return a.index < last.First })
	if len(inLast) <= coincidences || last.Last < applied {
		return
	}
	// Pages that hold more revisions than the last entries can have made show that the log is cut short.
	if newest := inLast[len(inLast)-1]; r.head-newest.revision <= int64(last.Last-newest.index) {
		r.loggedFrom = inLast[coincidences].revision
	}
}

// mendValues handles a record that stems from the log although no entry asks for its value, so that its bytes
// have changed. It gets the first value of that size which is put after the entries that precede it.
func (r *rescuer) mendValues() {
	altered := map[keyspace.KeyID]*key{}
	for id, k := range r.keys {
		if k.isLive && !k.isLogged && k.record.Revision > r.loggedFrom {
			altered[id], k.isTouched = k, true
		}
	}
	if len(altered) == 0 {
		return
	}
	r.eachStep(func(step *raftlog.Step) {
		for _, op := range step.Op.Writes() {
			id, _ := r.Table.Find(op.Key)
			k := altered[id]
			if k != nil && op.Type == request.Put && len(op.Value) == int(k.record.Size) &&
				bytes.Equal(op.Key, r.Table.Key(id)) && step.Entry.Index > r.entryBefore(k.record.Revision) {
				k.record.Value, k.record.Source, k.record.Offset = keyspace.FingerprintOf(op.Value), step.Source, int64(step.Entry.Index)
				delete(altered, id)
			}
		}
	})
}

// nextHole returns the first unreadable revision from one on, or bolt.Unbounded.
func (r *rescuer) nextHole(revision int64) int64 {
	lost := r.tree.Lost
	if at := sort.Search(len(lost), func(i int) bool { return lost[i].Last >= revision }); at < len(lost) {
		return max(lost[at].First, revision)
	}
	return bolt.Unbounded
}

// anchors returns, in order, the records whose value only one entry asks for, and which fit together.
func (r *rescuer) anchors() []anchor {
	const several = math.MaxUint64
	askers := map[*key]uint64{}
	r.eachStep(func(step *raftlog.Step) {
		step.Op.Each(func(op *request.Op, _ int) {
			if op.Type != request.Put {
				return
			}
			k := r.keys[r.Table.Intern(op.Key)]
			if k != nil && op.IgnoreValue {
				k.isLogged = true
			}
			if k == nil || !k.isLive || k.record.Value != keyspace.FingerprintOf(op.Value) {
				return
			}
			k.isLogged = true
			if askers[k] = cmp.Or(askers[k], step.Entry.Index); askers[k] != step.Entry.Index {
				askers[k] = several
			}
		})
	})
	var found, kept []anchor
	for k, index := range askers {
		if index != several {
			found = append(found, anchor{index, k.record.Revision})
		}
	}
	slices.SortFunc(found, func(a, b anchor) int {
		return cmp.Or(cmp.Compare(b.revision, a.revision), cmp.Compare(a.index, b.index))
	})
	for _, a := range found {
		if len(kept) == 0 || a.mayPrecede(kept[len(kept)-1]) {
			kept = append(kept, a)
		}
	}
	slices.Reverse(kept)
	return kept
}
