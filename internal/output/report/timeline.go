package report

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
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

// Timeline is the answers of the queries that a timeline shows.
type Timeline struct {
	Histories []*query.History
	Revisions iter.Seq2[*query.Revision, error]
	Requests  []query.LoggedRequest
	// WithEvents adds what happened to the cluster.
	WithEvents bool
	// From and To are the revisions that were asked for; 0 for no bound.
	From, To int64
}

// timeline merges revisions with the rows that have only an index.
type timeline struct {
	*view
	pending []*TimelineRow // events and requests, in index order
	total   int
	emit    func(*TimelineRow) error
}

// StreamTimeline emits the members' revisions side by side.
func StreamTimeline(
	in *incident.Incident, answers Timeline, options Options, emit func(*TimelineRow) error,
) (*TimelineSummary, error) {
	t := &timeline{view: newView(in, options), emit: emit}
	summary := &TimelineSummary{Notes: t.gaps(answers)}
	if in.First != nil {
		summary.FirstDivergence = t.divergence()
	}
	t.pending = t.requests(answers.Requests)
	if answers.WithEvents {
		t.pending = t.events(answers.From, answers.To)
	}
	for revision, err := range answers.Revisions {
		if err != nil {
			return nil, err
		}
		row := t.row(revision)
		if row.RaftIndex != nil {
			err = t.flush(*row.RaftIndex)
		}
		if err != nil {
			return nil, err
		}
		if err := t.send(row); err != nil {
			return nil, err
		}
	}
	err := t.flush(math.MaxUint64)
	summary.Total = t.total
	return summary, err
}

func (t *timeline) gaps(answers Timeline) []string {
	var notes statements
	for _, h := range answers.Histories {
		if from := h.ReachesBackTo(); from > max(answers.From, 1) {
			notes.add(fmt.Sprintf("On %s, revisions up to %d are compacted: only each key's last value is left.",
				whoPlaceholder, from), h.Name)
		}
		if count := h.CountPartial(answers.From, cmp.Or(answers.To, math.MaxInt64)); count > 0 {
			notes.add(fmt.Sprintf("On %s, the log does not prove all the changes of %s.",
				whoPlaceholder, prose.Count(count, "compacted revision")), h.Name)
		}
		if len(h.DB.History.Lost) > 0 {
			notes.add("Some revisions of "+whoPlaceholder+" cannot be read.", h.Name)
		}
	}
	for _, m := range t.Where(func(m *incident.Member) bool { return !m.HasKeys() }) {
		notes.add("There is no readable db for "+whoPlaceholder+".", m.Name)
	}
	return notes.sentences()
}

func (t *timeline) send(row *TimelineRow) error {
	t.total++
	if t.isOverLimit(t.total) {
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

func (t *timeline) row(revision *query.Revision) *TimelineRow {
	row := &TimelineRow{Kind: "revision", Revision: &revision.Number, Differs: revision.Differs, FromLog: true}
	row.IsFirstDivergence = t.First != nil && t.First.IsExact() && t.First.Revision == revision.Number
	for _, h := range revision.Holders {
		row.Members, row.FromLog = append(row.Members, h.Name), row.FromLog && h.IsReplayed(revision.Number)
		if row.RaftIndex == nil {
			row.RaftIndex = prose.Known(h.Alignment().Index(revision.Number))
		}
		if row.Term != nil || row.RaftIndex == nil || h.OwnLog() == nil {
			continue
		}
		entry := h.Log.Find(*row.RaftIndex)
		if entry != nil {
			row.Term = &entry.Term
		}
		if entry != nil && h.HasPayloads() {
			row.ReceivedBy = t.receiver(h.Member, t.decode(h.Member, entry))
		}
	}
	for _, record := range revision.Records {
		change := Change{
			Op: "put", Key: t.key(t.Table.Key(record.Key)), Version: record.Version,
			Lease: leaseID(record.Lease), Value: t.storedValue(record, true),
		}
		if record.Tombstone {
			change.Op = "delete"
		}
		row.Changes = append(row.Changes, change)
	}
	return row
}

func (t *timeline) requests(logged []query.LoggedRequest) []*TimelineRow {
	var rows indexedRows
	for _, l := range logged {
		request := t.describe(l.Member, &l.Entry)
		row := &TimelineRow{
			Kind: "request", RaftIndex: &l.Entry.Index, Term: &l.Entry.Term,
			ReceivedBy: request.ReceivedBy, Text: request.Text(),
		}
		if outcome := l.Member.Alignment().Outcome(l.Entry.Index); outcome == model.Skipped {
			row.Text += ": " + outcome.String()
		}
		rows.add(l.Member, row)
	}
	return rows.sorted()
}
