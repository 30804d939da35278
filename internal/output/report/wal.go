package report

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// EntryRow is one entry of a member's log.
type EntryRow struct {
	Member    string `json:"member"`
	RaftIndex uint64 `json:"raft_index"`
	Term      uint64 `json:"term"`
	Status    string `json:"status"` // committed, uncommitted or overwritten
	Request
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

// LogFilter selects entries.
type LogFilter struct {
	Filter
	FromIndex, ToIndex uint64 // 0 for no bound
	Types              []string
	TotalsOnly         bool
}

func (f LogFilter) wantsType(name string) bool {
	return len(f.Types) == 0 || slices.Contains(f.Types, name)
}

func (f LogFilter) wantsIndex(index uint64) bool {
	return index >= f.FromIndex && index <= cmp.Or(f.ToIndex, math.MaxUint64)
}

func (s *LogSummary) count(m *member.Member, name string, bytes int64) {
	at := slices.IndexFunc(s.Totals, func(t TypeTotal) bool { return t.Member == m.Name && t.Type == name })
	if at < 0 {
		at, s.Totals = len(s.Totals), append(s.Totals, TypeTotal{Member: m.Name, Type: name})
	}
	s.Total++
	s.Totals[at].Count++
	s.Totals[at].Bytes += bytes
}

func (b *Builder) eachLog(filter LogFilter, list func(m *member.Member, summary *LogSummary, shows func() bool) error) (*LogSummary, error) {
	summary := &LogSummary{Totals: []TypeTotal{}, Notes: []string{}}
	for _, m := range b.Members {
		switch {
		case m.FromDigest:
			return nil, errors.New(m.Name + " is a digest, which holds no log payloads")
		case m.Log == nil:
			summary.Notes = append(summary.Notes, m.Name+" has no WAL.")
			continue
		}
		before := summary.Total
		shows := func() bool { return !filter.TotalsOnly && (b.Limit == 0 || summary.Total-before <= b.Limit) }
		if err := list(m, summary, shows); err != nil {
			return nil, err
		}
		for _, damage := range m.Log.Damage {
			summary.Notes = append(summary.Notes, fmt.Sprintf("%s: %s after entry %d: %s (%s, offset %d).", m.Name, damage.Kind, damage.After,
				damage.Reason, b.Policy.File(m.Segments[damage.Segment].Name), damage.Offset))
		}
	}
	return summary, nil
}

// Entries streams every entry on disk, member by member, in index order.
func (b *Builder) Entries(filter LogFilter, emit func(*EntryRow) error) (*LogSummary, error) {
	return b.eachLog(filter, func(m *member.Member, summary *LogSummary, shows func() bool) error {
		var describer entryDescriber
		for entry, status := range everyEntry(m.Log, filter) {
			if b.Ctx.Err() != nil {
				break
			}
			if !filter.wantsType(entry.Kind.String()) || !b.touches(m, &entry, filter.Filter, &describer) {
				continue
			}
			if summary.count(m, entry.Kind.String(), int64(entry.Size)); !shows() {
				continue
			}
			row := &EntryRow{
				Member: m.Name, RaftIndex: entry.Index, Term: entry.Term, Status: status, Request: describer.describe(b, m, &entry),
				Outcome: "not applied", File: b.Policy.File(m.Segments[entry.Segment].Name), Offset: entry.Offset,
			}
			if status == "committed" {
				row.Outcome, row.Revision = outcomeOf(m, entry.Index)
			}
			if err := emit(row); err != nil {
				return err
			}
		}
		return cmp.Or(b.Ctx.Err(), describer.cursor.Err)
	})
}

// everyEntry yields the entries in the filter's range with their status, each after those that it replaced.
func everyEntry(log *raftlog.Log, filter LogFilter) iter.Seq2[wal.Entry, string] {
	return func(yield func(wal.Entry, string) bool) {
		replaced := slices.DeleteFunc(slices.Clone(log.Overwritten), func(e wal.Entry) bool { return !filter.wantsIndex(e.Index) })
		slices.SortStableFunc(replaced, func(x, y wal.Entry) int { return cmp.Compare(x.Index, y.Index) })
		yieldReplaced := func(last uint64) bool {
			for ; len(replaced) > 0 && replaced[0].Index <= last; replaced = replaced[1:] {
				if !yield(replaced[0], "overwritten") {
					return false
				}
			}
			return true
		}
		for entry := range log.Between(filter.FromIndex, cmp.Or(filter.ToIndex, math.MaxUint64)) {
			status := "committed"
			if entry.Index > log.CommittedTo {
				status = "uncommitted"
			}
			if !yieldReplaced(entry.Index) || !yield(entry, status) {
				return
			}
		}
		yieldReplaced(math.MaxUint64)
	}
}

// touches reports whether an entry names the filter's keys and lease, or deleted such a key.
func (b *Builder) touches(m *member.Member, entry *wal.Entry, filter Filter, describer *entryDescriber) bool {
	if filter == (Filter{}) {
		return true
	}
	step := describer.cursor.Step(entry, m.Log)
	hasKey, hasLease := filter.Keys == nil, filter.Lease == 0 || filter.Lease == step.Lease
	step.Op.Each(func(op *request.Op, _ int) {
		hasLease = hasLease || op.Lease == filter.Lease
		hasKey = hasKey || len(op.Key) > 0 && filter.Keys.Overlaps(op.Span) ||
			slices.ContainsFunc(op.Compares, func(c request.Compare) bool { return filter.Keys.Overlaps(c.Span) })
	})
	if _, revision := outcomeOf(m, entry.Index); !hasKey && revision != nil && entry.Kind == wal.LeaseRevoke {
		for record := range m.DB.History.Between(*revision, *revision) {
			hasKey = hasKey || filter.wantsKey(b.Table.Key(record.Key))
		}
	}
	return hasKey && hasLease
}

// Records streams every verified frame in file order.
func (b *Builder) Records(filter LogFilter, maxEntry int64, emit func(*RecordRow) error) (*LogSummary, error) {
	return b.eachLog(filter, func(m *member.Member, summary *LogSummary, shows func() bool) error {
		last := uint64(0)
		_, err := member.OpenWAL(b.Ctx, m.Files, wal.Options{MaxRecordSize: maxEntry, OnRecord: func(record wal.Record) error {
			if record.Type == "entry" {
				last = record.Index
			}
			if !filter.wantsType(record.Type) || !filter.wantsIndex(last) {
				return nil
			}
			if summary.count(m, record.Type, record.Size); !shows() {
				return nil
			}
			row := &RecordRow{
				Member: m.Name, File: b.Policy.File(m.Segments[record.Segment].Name), Offset: record.Offset, Size: record.Size,
				Type: record.Type, CRC: fmt.Sprintf("%08x", record.CRC),
			}
			switch record.Type {
			case "entry", "snapshot":
				row.RaftIndex, row.Term = &record.Index, &record.Term
			case "hard-state":
				row.Term, row.Commit = &record.Term, &record.Commit
			}
			return emit(row)
		}})
		return err
	})
}
