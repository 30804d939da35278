package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// checkCompactedKeys covers entries from before the walk's start. If the last one that could touch
// a key is a plain put or delete that cannot have been refused, the db must show its result.
func (w *window) checkCompactedKeys(result *Result) {
	const mostSpans = 256
	at := result.Alignment.Revisions[0]
	settled := make([]bool, w.DB.Table.Len())
	var spans []request.Span
	var earliest *Fault
	for index := result.Alignment.Start; index >= w.Log.First && len(spans) < mostSpans && !w.interrupted(index); index-- {
		if !request.CanWrite(w.kind(index)) && w.kind(index) != wal.Unknown {
			continue
		}
		step := w.step(index)
		if step.Kind == wal.Unknown {
			break
		}
		for _, op := range step.Op.Writes() {
			if len(op.End) > 0 {
				spans = append(spans, request.Span{Key: slices.Clone(op.Key), End: slices.Clone(op.End)})
				continue
			}
			key := w.DB.Table.Intern(op.Key)
			settled = append(settled, make([]bool, max(0, int(key)+1-len(settled)))...)
			// A revoke can delete only keys with a lease, so those are left out.
			certain := !settled[key] && op == &step.Op && op.Lease == 0 && !op.IgnoreValue && !op.IgnoreLease &&
				!slices.ContainsFunc(spans, func(span request.Span) bool { return span.Contains(op.Key) }) &&
				!w.model.Predict(step, w.at(at), w.side).MayRefuse()
			if settled[key] = true; certain {
				result.KeysChecked++
				if fault, found := w.checkKey(index, op, w.DB.Get(key, at), at); found {
					earliest = new(fault)
				}
			}
		}
	}
	if earliest != nil {
		result.addFault(w.describe(*earliest, nil))
		result.LastGood = nil
	}
}

func (w *window) checkKey(index uint64, op *request.Op, stored *keyspace.Record, at int64) (Fault, bool) {
	switch {
	case op.Type == request.Delete && stored == nil:
		return Fault{}, false
	case op.Type == request.Put && stored != nil && stored.Value == keyspace.FingerprintOf(op.Value) && stored.Lease == 0:
		return Fault{}, false
	case op.Type == request.Put && stored != nil && w.isNearly(stored, op.Value):
		return Fault{Kind: Altered, Index: index, Revision: stored.Revision, Exact: true}, true
	}
	return Fault{Kind: Skipped, Index: index, Revision: min(at, w.DB.Head) + 1}, true
}

// isNearly tells a damaged value from an older one: it differs in one byte, and is long enough
// for that not to be a counter.
func (w *window) isNearly(stored *keyspace.Record, logged []byte) bool {
	const shortest = 8
	value, err := w.DB.Table.Value(stored)
	if err != nil || len(value) != len(logged) || len(value) < shortest {
		return false
	}
	differing := 0
	for i := range value {
		if value[i] != logged[i] {
			differing++
		}
	}
	return differing <= 1
}
