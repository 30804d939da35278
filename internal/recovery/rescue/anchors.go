package rescue

import (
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

// placeInLog finds for each record the entries that it already reflects.
func (r *rescuer) placeInLog() {
	anchors, applied := r.anchors(), r.DB.State.ConsistentIndex
	for _, k := range r.keys {
		if k.isLive && k.record.Lease != 0 {
			r.leased[k.record.Lease] = append(r.leased[k.record.Lease], k)
		}
		at := sort.Search(len(anchors), func(i int) bool { return anchors[i].revision > k.record.Revision })
		switch {
		case applied != 0 && !r.isWrittenOver(k, bolt.Unbounded):
			k.reflects = applied
		case at > 0:
			k.reflects = anchors[at-1].index
		}
	}
	if len(r.runs) == 0 {
		return
	}
	// One or two may be requests that a client had also sent before the log starts.
	const coincidences = 2
	last := r.runs[len(r.runs)-1]
	anchors = slices.DeleteFunc(anchors, func(a anchor) bool { return a.index < last.First })
	if len(anchors) > coincidences && last.Last >= applied {
		r.loggedFrom = anchors[coincidences].revision
	}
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
			if k == nil || !k.isLive || k.record.Value != keyspace.FingerprintOf(op.Value) {
				return
			}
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
		// An entry makes one revision at most.
		if n := len(kept); n == 0 || a.index < kept[n-1].index && kept[n-1].revision-a.revision <= int64(kept[n-1].index-a.index) {
			kept = append(kept, a)
		}
	}
	slices.Reverse(kept)
	return kept
}
