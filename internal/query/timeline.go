package query

import (
	"context"
	"iter"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Filter narrows a listing. Its zero value passes everything.
type Filter struct {
	Keys  *request.Span
	Lease int64
}

func (f Filter) wantsKey(key []byte) bool { return f.Keys == nil || f.Keys.Contains(key) }

// wantsRecord passes a change to a key that has the lease, or had it until then.
func (f Filter) wantsRecord(h *keyspace.History, record *keyspace.Record) bool {
	if f.Keys != nil && !f.Keys.Contains(h.Table.Key(record.Key)) {
		return false
	}
	if f.Lease == 0 || record.Lease == f.Lease {
		return true
	}
	before := h.Get(record.Key, record.Revision-1)
	return before != nil && before.Lease == f.Lease
}

// Revision is what some members hold at one revision.
type Revision struct {
	Number  int64
	Holders []*History
	// Records are those that pass the filter.
	Records []*keyspace.Record
	// Differs is set if other members hold something else at this revision.
	Differs bool
}

// Revisions yields, from first to last, each version of each revision. last may be 0 for no bound.
// It ends with an error if the context does.
func Revisions(
	ctx context.Context, in *incident.Incident, histories []*History, filter Filter, first, last int64,
) iter.Seq2[*Revision, error] {
	return func(yield func(*Revision, error) bool) {
		for number := first; ctx.Err() == nil; number++ {
			next := int64(noRevision)
			for _, h := range histories {
				next = min(next, h.next(number))
			}
			if number = next; number == noRevision || last != 0 && number > last {
				return
			}
			for _, version := range versionsOf(in, histories, number) {
				source := version.Holders[0].recordsAt(number)
				version.Records = slices.DeleteFunc(version.Records, func(r *keyspace.Record) bool {
					return !filter.wantsRecord(source, r)
				})
				if len(version.Records) > 0 && !yield(version, nil) {
					return
				}
			}
		}
		yield(nil, ctx.Err())
	}
}

func versionsOf(in *incident.Incident, histories []*History, number int64) []*Revision {
	var versions []*Revision
	areWhole := true
	for _, h := range histories {
		records := h.Records(number)
		knowsMore := func(other *History) bool { return !other.IsGuarded(number) && len(other.Records(number)) > 0 }
		if len(records) == 0 || h.IsGuarded(number) && slices.ContainsFunc(histories, knowsMore) {
			continue
		}
		areWhole = areWhole && h.IsWhole(number)
		isSame := func(v *Revision) bool { return slices.EqualFunc(v.Records, records, isSameAsFarAsKnown) }
		if at := slices.IndexFunc(versions, isSame); at >= 0 {
			versions[at].Holders = append(versions[at].Holders, h)
		} else {
			versions = append(versions, &Revision{Number: number, Holders: []*History{h}, Records: records})
		}
	}
	// Before the divergence, versions differ only in how much compaction has left of them.
	isDivergence := in.First != nil && (number >= in.First.Revision || areWhole)
	if len(versions) > 1 && isDivergence {
		for _, version := range versions {
			version.Differs = true
		}
	}
	return versions
}

// isSameAsFarAsKnown allows for a record from a purged log, whose version may not be proved.
func isSameAsFarAsKnown(a, b *keyspace.Record) bool {
	if a.Version == 0 || b.Version == 0 {
		return a.SameContent(b) && a.Lease == b.Lease
	}
	return a.Same(b)
}

// LoggedRequest is an entry of a member's log.
type LoggedRequest struct {
	Member *incident.Member
	Entry  wal.Entry
}

// UnshownRequests lists the entries that concern the filter and whose revision neither db nor replay
// shows. They tell a key's story where compaction has erased it.
func UnshownRequests(ctx context.Context, histories []*History, filter Filter) ([]LoggedRequest, error) {
	var requests []LoggedRequest
	var cursor raftlog.Cursor
	for _, h := range histories {
		if h.OwnLog() == nil || !h.HasPayloads() {
			continue
		}
		for entry := range h.Log.Between(0, h.Log.CommittedTo) {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			if entry.Kind >= wal.Put && !h.shows(entry.Index) && filter.concerns(h.Member, cursor.Step(&entry, h.Log)) {
				requests = append(requests, LoggedRequest{h.Member, entry})
			}
		}
	}
	return requests, cursor.Err
}

// shows reports whether Revisions has all that the entry at index wrote.
func (h *History) shows(index uint64) bool {
	a := h.Alignment()
	if a.IsEmpty() || index <= a.Start() {
		return false
	}
	revision := a.Revision(index)
	isReplayStart := revision == h.ReplayedFrom && revision != 0
	isIdle := h.past != nil && revision == a.Revision(index-1)
	return index > a.End() || !a.IsUnproved(index) && (h.IsWhole(revision) || isReplayStart || isIdle)
}
