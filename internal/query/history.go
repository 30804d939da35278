package query

import (
	"context"
	"math"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// History is one member's revisions. Where the db has compacted them, a replay of the log may stand in.
type History struct {
	*incident.Member
	// The revisions after ReplayedFrom, up to ReplayedTo, come from the replay. Both are 0 if there is none.
	ReplayedFrom, ReplayedTo int64
	replayed                 *keyspace.History
	// past is set if the replay is that of a purged log. replayed then holds only what is proved.
	past *logcheck.Past
	// guarded is nil, or holds puts without their values: see WithGuarded.
	guarded *keyspace.History
}

// Histories returns those of the members that have keys, from a revision on.
func Histories(ctx context.Context, in *incident.Incident, from int64) ([]*History, error) {
	var histories []*History
	for _, m := range in.Where((*incident.Member).HasKeys) {
		h, err := HistoryOf(ctx, in, m, from)
		if err != nil {
			return nil, err
		}
		histories = append(histories, h)
	}
	return histories, nil
}

// HistoryOf replays compacted revisions, if from is one, as far as m is proved to have followed the log.
func HistoryOf(ctx context.Context, in *incident.Incident, m *incident.Member, from int64) (*History, error) {
	h, check, last := &History{Member: m}, m.Best(), m.DB.History.Compacted
	if check.Proposal != nil && !check.HasKnownStart() && from <= last {
		h.past = logcheck.PastOf(m.DB.History, check)
		h.replayed, h.ReplayedFrom, h.ReplayedTo = h.past.Proved, h.past.From, h.past.To
		return h, nil
	}
	fault := check.First()
	// A skip that is proved can be made again, and the replay then goes on as the member did.
	followsFault := fault != nil && fault.Kind == logcheck.Skipped && fault.Reproduced && fault.At.Index != 0 &&
		len(check.Alignment.Unproved()) == 0
	if fault != nil && !followsFault {
		last = min(last, fault.At.Earliest-1)
	}
	start := check.FirstKnown
	canReplay := check.HasKnownStart() && start != nil
	if !canReplay || last <= start.Keys.Revision || from > last {
		return h, nil
	}
	goal := logcheck.Goal{Index: m.Applied(), Revision: last, Follow: &check.Alignment, FollowsFaults: followsFault}
	replayed, err := logcheck.Replay(ctx, in.Entries(m, start.Index), start, goal)
	if err != nil {
		return nil, err
	}
	h.replayed, h.ReplayedFrom, h.ReplayedTo = replayed.History, start.Keys.Revision, replayed.History.Head
	return h, nil
}

// Replayed returns the records that the replay has made, among others; or nil.
func (h *History) Replayed() *keyspace.History { return h.replayed }

// IsReplayed reports whether a revision's records come from the replay.
func (h *History) IsReplayed(revision int64) bool {
	return h.ReplayedFrom < revision && revision <= h.ReplayedTo
}

// IsWhole reports whether all records of a revision are known, and not just its survivors.
func (h *History) IsWhole(revision int64) bool {
	return h.IsReplayed(revision) && (h.past == nil || h.past.IsWhole(revision)) || revision > h.DB.History.Compacted
}

// ReachesBackTo is the revision after which there is one for every entry that wrote.
func (h *History) ReachesBackTo() int64 {
	if h.ReplayedTo >= h.DB.History.Compacted {
		return h.ReplayedFrom
	}
	return h.DB.History.Compacted
}

// CountPartial counts the replayed revisions from first to last that are not whole.
func (h *History) CountPartial(first, last int64) (count int) {
	for revision := max(first, h.ReplayedFrom+1); revision <= min(last, h.ReplayedTo); revision++ {
		if !h.IsWhole(revision) {
			count++
		}
	}
	return count
}

// knownFrom is the revision from which on all is known of the keys in a span.
func (h *History) knownFrom(span request.Span) int64 {
	if h.past != nil {
		return h.past.KnownFrom(span)
	}
	return h.ReachesBackTo()
}

// Records returns those of a revision that the db or the replay has.
func (h *History) Records(revision int64) []*keyspace.Record {
	return h.recordsAt(revision).Revision(revision)
}

// ValueBefore returns what a key held just before a revision, or nil if that is not known.
func (h *History) ValueBefore(key keyspace.KeyID, revision int64) []byte {
	keys := h.recordsAt(revision)
	last := keys.Last(key, revision-1)
	if last == nil || last.Tombstone || keys == h.guarded {
		return nil
	}
	value, _ := keys.Table.Value(last)
	return value
}

// recordsAt returns the history in which to look for a revision's records.
func (h *History) recordsAt(revision int64) *keyspace.History {
	if h.IsReplayed(revision) {
		return h.replayed
	} else if h.IsGuarded(revision) {
		return h.guarded
	}
	return h.DB.History
}

// keysAt returns the history in which to look for the keys as they were at a revision, or nil if there
// is none. Where that is not complete, past says what it lacks.
func (h *History) keysAt(revision int64) (keys *keyspace.History, past *logcheck.PastKeys) {
	switch {
	case revision >= h.DB.History.Compacted:
		return h.DB.History, nil
	case h.replayed == nil || revision < h.ReplayedFrom || revision > h.ReplayedTo:
		return nil, nil
	case h.past == nil:
		return h.replayed, nil
	}
	if past = h.past.KeysAt(revision); past == nil {
		return nil, nil
	}
	return past.Known.History, past
}

// noRevision is later than every revision.
const noRevision = math.MaxInt64

// next returns the first revision from the given one on that has records, or noRevision.
func (h *History) next(from int64) int64 {
	if h.IsReplayed(from) {
		return from
	}
	next := int64(noRevision)
	for _, stored := range []*keyspace.History{h.DB.History, h.guarded} {
		if stored != nil && stored.Search(from) < stored.Len() {
			next = min(next, stored.At(stored.Search(from)).Revision)
		}
	}
	if h.replayed != nil && from <= h.ReplayedFrom {
		return min(next, h.ReplayedFrom+1)
	}
	return next
}
