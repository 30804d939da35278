package report

import (
	"errors"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// EntryRow is one entry of a member's log.
type EntryRow struct {
	Member    string `json:"member"`
	RaftIndex uint64 `json:"raft_index"`
	Term      uint64 `json:"term"`
	Status    string `json:"status"` // committed, uncommitted or overwritten
	When
	Request
	Who
	Outcome  string `json:"outcome"`
	Revision *int64 `json:"revision"`
	File     string `json:"file"`
	Offset   int64  `json:"offset"`
}

// RecordRow is one frame of a segment.
type RecordRow struct {
	Member    string  `json:"member"`
	File      string  `json:"file"`
	Offset    int64   `json:"offset"`
	Size      int64   `json:"size"`
	Type      string  `json:"type"`
	CRC       string  `json:"crc"`
	RaftIndex *uint64 `json:"raft_index"`
	Term      *uint64 `json:"term"`
	Commit    *uint64 `json:"commit"`
}

// LogSummary closes a listing of entries or records.
type LogSummary struct {
	// Total counts the rows that match, whether or not --limit let them through.
	Total  int         `json:"total"`
	Totals []TypeTotal `json:"totals"`
	Notes  []string    `json:"notes"`
}

// TypeTotal is how many rows of one type a member has.
type TypeTotal struct {
	Member string `json:"member"`
	Type   string `json:"type"`
	Count  int    `json:"count"`
	Bytes  int64  `json:"bytes"`
}

func (s *LogSummary) count(m *incident.Member, name string, bytes int64) {
	at := slices.IndexFunc(s.Totals, func(t TypeTotal) bool { return t.Member == m.Name && t.Type == name })
	if at < 0 {
		at, s.Totals = len(s.Totals), append(s.Totals, TypeTotal{Member: m.Name, Type: name})
	}
	s.Total++
	s.Totals[at].Count++
	s.Totals[at].Bytes += bytes
}

// Log is the query that lists one member's entries or records.
type Log[Visit any] struct {
	List func(*incident.Member, Visit) error
	// TotalsOnly leaves out the rows.
	TotalsOnly bool
}

// eachLog lists the members one after the other. count adds a row to the totals, and says whether it is shown.
func (v *view) eachLog(
	totalsOnly bool, list func(m *incident.Member, count func(kind string, bytes int64) bool) error,
) (*LogSummary, error) {
	summary := &LogSummary{Totals: []TypeTotal{}, Notes: []string{}}
	for _, m := range v.Members {
		lacksPayloads := m.Log != nil && len(m.Segments) > 0 && !m.HasPayloads()
		switch {
		case m.Files.Digest != nil || lacksPayloads:
			return nil, errors.New(m.Name + " is a digest, which holds no log payloads")
		case m.Log == nil:
			summary.Notes = append(summary.Notes, m.Name+" has no WAL.")
			continue
		}
		before := summary.Total
		err := list(m, func(kind string, bytes int64) bool {
			summary.count(m, kind, bytes)
			return !totalsOnly && !v.isOverLimit(summary.Total-before)
		})
		if err != nil {
			return nil, err
		}
		for _, damage := range m.Log.Damage {
			summary.Notes = append(summary.Notes, fmt.Sprintf("%s: %s after entry %d: %s (%s, offset %d).",
				m.Name, damage.Kind,
				damage.After, damage.Reason, v.policy.File(m.Segments[damage.Segment].Name), damage.Offset))
		}
	}
	summary.Notes = v.allNotes(summary.Notes...)
	return summary, v.cursor.Err
}

// StreamEntries emits entries with what each did, member by member.
func StreamEntries(
	in *incident.Incident, log Log[query.EntryVisit], options Options, emit func(*EntryRow) error,
) (*LogSummary, error) {
	v := newView(in, options)
	return v.eachLog(log.TotalsOnly, func(m *incident.Member, count func(string, int64) bool) error {
		return log.List(m, func(entry *wal.Entry, status query.Status) error {
			when := func() (b clock.Bounds) {
				if status != query.Overwritten { // its index stands for another entry now
					b = v.Clock.Entry(m, entry.Index)
				}
				return b
			}
			if !v.span.IsAll() && !v.span.Holds(when()) || !count(entry.Kind.String(), int64(entry.Size)) {
				return nil
			}
			bounds := when()
			row := &EntryRow{
				Member: m.Name, RaftIndex: entry.Index, Term: entry.Term,
				When: whenOf(bounds), Status: string(status), Request: v.describe(m, entry),
				Outcome: "not applied", File: v.policy.File(m.Segments[entry.Segment].Name), Offset: entry.Offset,
			}
			if status == query.Committed {
				row.Outcome, row.Revision = outcomeOf(m, entry.Index), prose.Known(query.RevisionOf(m, entry.Index))
			}
			row.Who = v.authorOfEntry(m, entry, bounds)
			return emit(row)
		})
	})
}

// authorOfEntry is empty unless the entry has one write, as those of Kubernetes do.
func (v *view) authorOfEntry(m *incident.Member, entry *wal.Entry, when clock.Bounds) Who {
	op := &v.decode(m, entry).Op
	writes := op.Writes()
	if entry.Kind != wal.Txn || len(writes) != 1 || kube.Resource(writes[0].Key) == "" {
		return Who{}
	}
	who := v.authorOf(query.Write{
		Key: writes[0].Key, Value: writes[0].Value, IsDelete: writes[0].Type == request.Delete, When: when,
		IsNew: len(op.Compares) == 1 && op.Compares[0].Number == 0, Revision: query.RevisionOf(m, entry.Index),
	})
	// The audit log is read for accepted requests only, and this one may have been refused.
	if who.UserMatch == query.Exact && query.RevisionOf(m, entry.Index) == 0 {
		who.UserMatch = query.Likely
	}
	if outcome := m.Alignment().Outcome(entry.Index); outcome != model.Wrote && outcome != model.NotKnown {
		who.KubernetesUser, who.UserMatch = "", ""
	}
	return who
}

// StreamRecords emits the frames of the WAL files, member by member.
func StreamRecords(
	in *incident.Incident, log Log[query.RecordVisit], options Options, emit func(*RecordRow) error,
) (*LogSummary, error) {
	v := newView(in, options)
	return v.eachLog(log.TotalsOnly, func(m *incident.Member, count func(string, int64) bool) error {
		return log.List(m, func(record wal.Record) error {
			if !count(record.Type, record.Size) {
				return nil
			}
			row := &RecordRow{
				Member: m.Name, File: v.policy.File(m.Segments[record.Segment].Name),
				Offset: record.Offset, Size: record.Size,
				Type: record.Type, CRC: fmt.Sprintf("%08x", record.CRC),
			}
			switch record.Type {
			case "entry", "snapshot":
				row.RaftIndex, row.Term = &record.Index, &record.Term
			case "hard-state":
				row.Term, row.Commit = &record.Term, &record.Commit
			}
			return emit(row)
		})
	})
}
