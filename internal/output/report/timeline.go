package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// TimelineRow is what some members did at one point: a revision, an event, or a logged request
// whose revision the evidence no longer shows.
type TimelineRow struct {
	Kind      string   `json:"kind"` // revision, event or request
	Members   []string `json:"members"`
	Revision  *int64   `json:"revision"`
	RaftIndex *uint64  `json:"raft_index"`
	Term      *uint64  `json:"term"`
	// Differs is set if other members hold something else at this revision, and IsFirstDivergence
	// at the revision where that begins.
	Differs           bool     `json:"differs"`
	IsFirstDivergence bool     `json:"is_first_divergence"`
	ReceivedBy        *string  `json:"received_by"`
	Changes           []Change `json:"changes"`
	// FromLog is set if the db has compacted the revision and a replay of the log supplied it.
	FromLog bool   `json:"from_log"`
	Event   string `json:"event,omitempty"`
	Text    string `json:"text,omitempty"`
}

// Change is one record of a revision.
type Change struct {
	Op string `json:"op"` // put or delete
	Key
	Version int64   `json:"version,omitempty"`
	Lease   *string `json:"lease,omitempty"`
	Value   *Value  `json:"value,omitempty"`
}

// TimelineSummary closes a timeline.
type TimelineSummary struct {
	Total           int         `json:"total"`
	FirstDivergence *Divergence `json:"first_divergence"`
	Notes           []string    `json:"notes"`
}

// TimelineFilter selects rows.
type TimelineFilter struct {
	Filter
	FromRevision, ToRevision int64 // 0 for no bound
	EventsOnly               bool
}

// lane is one member's history, with the compacted part restored from the log where possible.
type lane struct {
	*member.Member
	replayed   *keyspace.History // nil if there is none
	replayedTo int64
	describer  entryDescriber
}

func (l *lane) historyAt(revision int64) *keyspace.History {
	if l.replayed != nil && revision <= l.replayedTo {
		return l.replayed
	}
	return l.DB.History
}

// nextRevision returns the first revision from the given one on that has records, or the largest there is.
func (l *lane) nextRevision(from int64) int64 {
	if h := l.historyAt(from); h.Search(from) < h.Len() {
		if next := h.At(h.Search(from)).Revision; l.historyAt(next) == h {
			return next
		}
	}
	if from <= l.replayedTo {
		return l.nextRevision(l.replayedTo + 1)
	}
	return math.MaxInt64
}

func (b *Builder) lanes(from int64) ([]*lane, error) {
	var lanes []*lane
	for _, m := range b.Where((*member.Member).HasKeys) {
		l := &lane{Member: m}
		if from <= m.DB.History.Compacted {
			var err error
			if l.replayed, l.replayedTo, err = b.CompactedHistory(b.Ctx, m); err != nil {
				return nil, err
			}
		}
		lanes = append(lanes, l)
	}
	return lanes, nil
}

type timeline struct {
	*Builder
	filter  TimelineFilter
	lanes   []*lane
	pending []*TimelineRow // events and requests, in index order
	summary *TimelineSummary
	emit    func(*TimelineRow) error
}

// Timeline streams the members' revisions side by side.
func (b *Builder) Timeline(filter TimelineFilter, emit func(*TimelineRow) error) (*TimelineSummary, error) {
	t := &timeline{Builder: b, filter: filter, emit: emit, summary: &TimelineSummary{Notes: []string{}}}
	if b.First != nil {
		t.summary.FirstDivergence = b.divergence()
	}
	var err error
	if !filter.EventsOnly {
		if t.lanes, err = b.lanes(filter.FromRevision); err != nil {
			return nil, err
		}
	}
	if filter.Filter == (Filter{}) {
		t.pending = b.events(filter)
	} else if filter.FromRevision == 0 {
		t.pending = t.earlierRequests()
	}
	t.noteGaps()
	for revision := filter.FromRevision; b.Ctx.Err() == nil; revision++ {
		next := int64(math.MaxInt64)
		for _, l := range t.lanes {
			next = min(next, l.nextRevision(revision))
		}
		if revision = next; revision >= cmp.Or(filter.ToRevision, math.MaxInt64-1)+1 {
			break
		}
		if err := t.revision(revision); err != nil {
			return nil, err
		}
	}
	return t.summary, cmp.Or(t.flush(math.MaxUint64), b.Ctx.Err())
}

func (t *timeline) noteGaps() {
	var notes statements
	for _, l := range t.lanes {
		if keys := l.DB.History; keys.Compacted > max(l.replayedTo, t.filter.FromRevision, 1) {
			notes.add(fmt.Sprintf("On %s, revisions up to %d are compacted: only each key's last value is left.", whoPlaceholder, keys.Compacted), l.Name)
		}
		if len(l.DB.History.Lost) > 0 {
			notes.add("Some revisions of "+whoPlaceholder+" cannot be read.", l.Name)
		}
	}
	for _, m := range t.Where(func(m *member.Member) bool { return !m.HasKeys() }) {
		notes.add("There is no readable db for "+whoPlaceholder+".", m.Name)
	}
	t.summary.Notes = notes.sentences()
}

func (t *timeline) send(row *TimelineRow) error {
	if t.summary.Total++; t.Limit > 0 && t.summary.Total > t.Limit {
		return nil
	}
	return t.emit(row)
}

// flush sends the pending rows that come before an index.
func (t *timeline) flush(before uint64) error {
	for ; len(t.pending) > 0 && *t.pending[0].RaftIndex < before; t.pending = t.pending[1:] {
		if err := t.send(t.pending[0]); err != nil {
			return err
		}
	}
	return nil
}

func (t *timeline) revision(revision int64) error {
	type variant struct {
		lanes   []*lane
		records []*keyspace.Record
	}
	var variants []*variant
	differs := false
	for _, l := range t.lanes {
		records := l.historyAt(revision).Revision(revision)
		if len(records) == 0 {
			continue
		}
		whole := revision <= l.replayedTo || revision > l.DB.History.Compacted
		if at := slices.IndexFunc(variants, func(v *variant) bool { return slices.EqualFunc(v.records, records, (*keyspace.Record).Same) }); at >= 0 {
			variants[at].lanes = append(variants[at].lanes, l)
		} else {
			differs = differs || len(variants) > 0 && t.First != nil && revision >= t.First.Revision || len(variants) > 0 && whole && t.First != nil && !t.First.Exact
			variants = append(variants, &variant{[]*lane{l}, records})
		}
	}
	for _, v := range variants {
		l := v.lanes[0]
		wanted := slices.DeleteFunc(v.records, func(record *keyspace.Record) bool { return !t.wants(l.historyAt(revision), record) })
		if len(wanted) == 0 {
			continue
		}
		row := t.row(v.lanes, revision, wanted)
		row.Differs, row.IsFirstDivergence = differs, t.First != nil && t.First.Exact && t.First.Revision == revision
		if row.RaftIndex != nil {
			if err := t.flush(*row.RaftIndex); err != nil {
				return err
			}
		}
		if err := t.send(row); err != nil {
			return err
		}
	}
	return nil
}

func (t *timeline) wants(h *keyspace.History, record *keyspace.Record) bool {
	if !t.filter.wantsKey(t.Table.Key(record.Key)) {
		return false
	}
	if t.filter.Lease == 0 || record.Lease == t.filter.Lease {
		return true
	}
	before := h.Get(record.Key, record.Revision-1)
	return before != nil && before.Lease == t.filter.Lease
}

func (t *timeline) row(lanes []*lane, revision int64, records []*keyspace.Record) *TimelineRow {
	row := &TimelineRow{Kind: "revision", Revision: &revision, FromLog: true}
	for _, l := range lanes {
		row.Members, row.FromLog = append(row.Members, l.Name), row.FromLog && revision <= l.replayedTo
		if row.RaftIndex == nil {
			row.RaftIndex = prose.Known(l.Best().Alignment.Index(revision))
		}
		if row.Term != nil || row.RaftIndex == nil || l.OwnLog() == nil {
			continue
		}
		if entry := l.Log.Find(*row.RaftIndex); entry != nil {
			if row.Term = &entry.Term; !l.FromDigest {
				row.ReceivedBy = t.receiver(l.Member, &l.describer.cursor.Step(entry, l.Log).Request)
			}
		}
	}
	for _, record := range records {
		change := Change{Op: "put", Key: t.key(t.Table.Key(record.Key)), Version: record.Version, Lease: leaseID(record.Lease), Value: t.storedValue(record, true)}
		if record.Tombstone {
			change.Op = "delete"
		}
		row.Changes = append(row.Changes, change)
	}
	return row
}

// earlierRequests tells a key's story from the log, where neither db nor replay shows its revisions.
func (t *timeline) earlierRequests() []*TimelineRow {
	var rows indexedRows
	for _, l := range t.lanes {
		if l.OwnLog() == nil || l.FromDigest || l.replayedTo > 0 {
			continue
		}
		last := l.Log.CommittedTo
		if known := &l.Best().Alignment; !known.IsEmpty() {
			last = known.Start
		}
		for entry := range l.Log.Between(0, last) {
			if t.Ctx.Err() != nil {
				return nil
			}
			if entry.Kind >= wal.Put && t.touches(l.Member, &entry, t.filter.Filter, &l.describer) {
				request := l.describer.describe(t.Builder, l.Member, &entry)
				rows.add(l.Member, &TimelineRow{Kind: "request", RaftIndex: new(entry.Index), Term: new(entry.Term), ReceivedBy: request.ReceivedBy, Text: request.Text()})
			}
		}
	}
	return rows.sorted()
}
