package query

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Status is what became of an entry in raft.
type Status string

// The statuses. JSON reports spell them like this.
const (
	Committed   Status = "committed"
	Uncommitted Status = "uncommitted"
	Overwritten Status = "overwritten"
)

// LogFilter selects entries or records.
type LogFilter struct {
	Filter
	FromIndex, ToIndex uint64 // 0 for no bound
	Types              []string
}

func (f LogFilter) wantsType(name string) bool {
	return len(f.Types) == 0 || slices.Contains(f.Types, name)
}

func (f LogFilter) wantsIndex(index uint64) bool {
	return index >= f.FromIndex && index <= cmp.Or(f.ToIndex, math.MaxUint64)
}

// EntryVisit receives an entry, which lasts until it returns.
type EntryVisit func(*wal.Entry, Status) error

// RecordVisit receives a frame of a WAL file.
type RecordVisit func(wal.Record) error

// Entries passes every entry on a member's disk that the filter wants to visit, in index order. An
// entry comes after those that it replaced. The member must have payloads.
func Entries(ctx context.Context, m *incident.Member, filter LogFilter, visit EntryVisit) error {
	var cursor raftlog.Cursor
	consider := func(entry *wal.Entry, status Status) error {
		isWanted := filter.wantsType(entry.Kind.String()) &&
			(filter.Filter == Filter{} || filter.concerns(m, cursor.Step(entry, m.Log)))
		if !isWanted || ctx.Err() != nil {
			return ctx.Err()
		}
		return visit(entry, status)
	}
	replaced := slices.DeleteFunc(slices.Clone(m.Log.Overwritten), func(e wal.Entry) bool {
		return !filter.wantsIndex(e.Index)
	})
	slices.SortStableFunc(replaced, func(x, y wal.Entry) int { return cmp.Compare(x.Index, y.Index) })
	considerReplaced := func(last uint64) (err error) {
		for ; len(replaced) > 0 && replaced[0].Index <= last && err == nil; replaced = replaced[1:] {
			err = consider(&replaced[0], Overwritten)
		}
		return err
	}
	var entry wal.Entry
	for entry = range m.Log.Between(filter.FromIndex, cmp.Or(filter.ToIndex, math.MaxUint64)) {
		status := Committed
		if entry.Index > m.Log.CommittedTo {
			status = Uncommitted
		}
		if err := considerReplaced(entry.Index); err != nil {
			return err
		}
		if err := consider(&entry, status); err != nil {
			return err
		}
	}
	return cmp.Or(considerReplaced(math.MaxUint64), cursor.Err)
}

// concerns reports whether an entry names the filter's keys and lease, or deleted such a key.
func (f Filter) concerns(m *incident.Member, step *raftlog.Step) bool {
	hasKey, hasLease := f.Keys == nil, f.Lease == 0 || f.Lease == step.Lease
	comparesKey := func(c request.Compare) bool { return f.Keys.Overlaps(c.Span) }
	step.Op.Each(func(op *request.Op, _ int) {
		hasLease = hasLease || op.Lease == f.Lease
		if !hasKey {
			hasKey = len(op.Key) > 0 && f.Keys.Overlaps(op.Span) || slices.ContainsFunc(op.Compares, comparesKey)
		}
	})
	if revision := RevisionOf(m, step.Entry.Index); !hasKey && revision != 0 && step.Kind == wal.LeaseRevoke {
		for record := range m.DB.History.Between(revision, revision) {
			hasKey = hasKey || f.wantsKey(m.DB.History.Table.Key(record.Key))
		}
	}
	return hasKey && hasLease
}

// RevisionOf returns the revision that a committed entry made on a member, or 0.
func RevisionOf(m *incident.Member, index uint64) int64 {
	if m.Alignment().Outcome(index) != model.Wrote {
		return 0
	}
	return m.Alignment().Revision(index-1) + 1
}

// Records passes every verified frame of a member's WAL that the filter wants to visit, in file order.
func Records(ctx context.Context, m *incident.Member, filter LogFilter, maxEntry int64, visit RecordVisit) error {
	last := uint64(0)
	_, err := load.OpenWAL(ctx, m.Files, wal.Options{MaxRecordSize: maxEntry, OnRecord: func(record wal.Record) error {
		if record.Type == "entry" {
			last = record.Index
		}
		if !filter.wantsType(record.Type) || !filter.wantsIndex(last) {
			return nil
		}
		return visit(record)
	}})
	return err
}
