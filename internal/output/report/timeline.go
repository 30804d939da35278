package report

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// TimelineRow is what some members did at one point: a revision, an event, or a logged request
// whose revision the evidence no longer shows. With logs, it can also be one of their lines.
type TimelineRow struct {
	Kind      string   `json:"kind"` // revision, event, request or log
	Members   []string `json:"members"`
	Revision  *int64   `json:"revision"`
	RaftIndex *uint64  `json:"raft_index"`
	Term      *uint64  `json:"term"`
	When
	// User is the etcd user that made the request.
	User *string `json:"user"`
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

	bounds clock.Bounds
}

// Change is one record of a revision.
type Change struct {
	Op string `json:"op"` // put or delete
	Key
	Who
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
	logged  []loggedRow    // in order of time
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
		t.pending, t.logged = t.events(answers.From, answers.To), t.loggedEvents(t.spanOf(answers))
	}
	for revision, err := range answers.Revisions {
		if err != nil {
			return nil, err
		}
		if err := t.sendRevision(revision); err != nil {
			return nil, err
		}
	}
	err := t.flush(math.MaxUint64)
	for ; len(t.logged) > 0 && err == nil; t.logged = t.logged[1:] {
		err = t.count(t.logged[0].TimelineRow)
	}
	summary.Total, summary.Notes = t.total, t.allNotes(summary.Notes...)
	return summary, err
}

// spanOf narrows the times that were asked for to those of the revisions that were.
func (t *timeline) spanOf(answers Timeline) clock.Span {
	span, m := t.span, t.Furthest()
	if first := t.Clock.Revision(m, answers.From); answers.From != 0 && first.Earliest.After(span.Since) {
		span.Since = first.Earliest
	}
	if last := t.Clock.Revision(m, answers.To); answers.To != 0 && (span.Until.IsZero() || last.IsBefore(span.Until)) {
		span.Until = last.Latest
	}
	return span
}

func (t *timeline) sendRevision(revision *query.Revision) error {
	// Dating a row reads values, which those past the limit need not cost.
	if t.span.IsAll() && t.isOverLimit(t.total+1) {
		t.total++
		return nil
	}
	when := t.Clock.Revision(revision.Holders[0].Member, revision.Number)
	if !t.span.Holds(when) {
		return nil
	}
	row := t.row(revision, when)
	if row.RaftIndex != nil {
		if err := t.flush(*row.RaftIndex); err != nil {
			return err
		}
	}
	return t.send(row)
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

// send puts the lines of the logs that came earlier before a row.
func (t *timeline) send(row *TimelineRow) error {
	at := row.bounds.Earliest
	if row.bounds.IsKnown() {
		at = row.bounds.Time()
	}
	for ; len(t.logged) > 0 && !t.logged[0].at.After(at); t.logged = t.logged[1:] {
		if err := t.count(t.logged[0].TimelineRow); err != nil {
			return err
		}
	}
	return t.count(row)
}

func (t *timeline) count(row *TimelineRow) error {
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

func (t *timeline) row(revision *query.Revision, when clock.Bounds) *TimelineRow {
	row := &TimelineRow{Kind: "revision", Revision: &revision.Number, Differs: revision.Differs, FromLog: true}
	row.When, row.bounds = whenOf(when), when
	row.IsFirstDivergence = t.First != nil && t.First.IsExact() && t.First.Revision == revision.Number
	isByAPIServer := true
	for _, h := range revision.Holders {
		row.Members, row.FromLog = append(row.Members, h.Name), row.FromLog && (h.IsReplayed(revision.Number) || h.IsGuarded(revision.Number))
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
			request := t.decode(h.Member, entry)
			row.ReceivedBy, isByAPIServer = t.receiver(h.Member, request), request.Kind == wal.Txn
			if request.Asker() != "" {
				row.User = new(t.user(request.Asker()))
			}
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
		if revision.Holders[0].IsGuarded(revision.Number) && change.Value != nil {
			change.Value = &Value{Hidden: "the log does not prove this value"}
		}
		if key := t.Table.Key(record.Key); kube.Resource(key) != "" && isByAPIServer {
			w := query.Write{Key: key, IsDelete: record.Tombstone, IsNew: record.Version == 1, Revision: record.Revision, When: when}
			if !record.Tombstone {
				w.Value, _ = t.Table.Value(record)
			} else if t.Logs.Audit.Len() > 0 {
				w.Value = revision.Holders[0].ValueBefore(record.Key, record.Revision)
			}
			change.Who = t.authorOf(w)
		}
		row.Changes = append(row.Changes, change)
	}
	return row
}

func (t *timeline) requests(logged []query.LoggedRequest) []*TimelineRow {
	var rows indexedRows
	for _, l := range logged {
		when := t.Clock.Entry(l.Member, l.Entry.Index)
		if !t.span.Holds(when) {
			continue
		}
		request := t.describe(l.Member, &l.Entry)
		row := &TimelineRow{
			Kind: "request", RaftIndex: &l.Entry.Index, Term: &l.Entry.Term,
			ReceivedBy: request.ReceivedBy, Text: request.Text(), User: request.User, When: whenOf(when), bounds: when,
		}
		if outcome := l.Member.Alignment().Outcome(l.Entry.Index); outcome == model.Skipped {
			row.Text += ": " + outcome.String()
		}
		rows.add(l.Member, row)
	}
	return rows.sorted()
}
