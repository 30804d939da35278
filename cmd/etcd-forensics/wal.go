package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func walCommand() *command {
	return &command{
		name: "wal", summary: "what is in the log, and what did each entry do?", arguments: "MEMBER...",
		about: `Decodes every entry on disk, uncommitted and overwritten ones too, with the revision that it
made or the reason why it wrote nothing. Passwords and tokens are never shown.`,
		examples: []string{"wal m1 m2 --around 405", "wal m1 --type compaction,lease-grant --format jsonl", "wal m1 --records --to-index 3", "wal m1 --totals"},
		formats:  []string{"text", "json", "jsonl"},
		flags: slices.Concat([]cli.Flag{
			valued("from-index", "start at raft `INDEX`"), valued("to-index", "end with raft `INDEX`"),
			valued("around", "only the five entries on each side of raft `INDEX`"),
			valued("type", "only these `TYPES`, separated by commas, such as put,txn,conf-change"),
			leaseFlag(),
			toggle("records", "list the raw records of the files, hard states and checksums too"),
			toggle("totals", "print only the totals by type"),
		}, keyFilterFlags(), valueFlags()),
		action: runWAL,
	}
}

func runWAL(s *invocation) error {
	const context = 5
	s.exclusive("around", "from-index")
	s.exclusive("around", "to-index")
	s.exclusive("records", "key", "prefix")
	s.exclusive("records", "lease")
	records := s.flags.Bool("records")
	filter := report.LogFilter{
		Filter: s.filter(), FromIndex: uint64(s.number("from-index", 0)), ToIndex: uint64(s.number("to-index", 0)),
		Types: s.entryTypes(records), TotalsOnly: s.flags.Bool("totals"),
	}
	if around := uint64(s.number("around", 0)); s.flags.IsSet("around") {
		filter.FromIndex, filter.ToIndex = max(around, context)-context, around+context
	}
	if filter.ToIndex != 0 && filter.ToIndex < filter.FromIndex {
		s.reject("--to-index lies before --from-index")
	}
	b, err := s.load(crosscheck.Options{Options: member.Options{SkipCompacted: true}, SkipCheck: records || filter.TotalsOnly}, false)
	if err != nil {
		return err
	}
	s.warnOfProblems()
	rows := &render.Rows{Text: s.page()}
	if records {
		produce := func(emit func(*report.RecordRow) error) (*report.LogSummary, error) {
			return b.Records(filter, s.limits.Entry, emit)
		}
		return stream(s, produce, rows.Record, rows.LogSummary)
	}
	produce := func(emit func(*report.EntryRow) error) (*report.LogSummary, error) { return b.Entries(filter, emit) }
	return stream(s, produce, rows.Entry, rows.LogSummary)
}

func (s *invocation) entryTypes(records bool) []string {
	known := []string{"crc", "metadata", "entry", "hard-state", "snapshot"}
	if !records {
		known = nil
		for kind := wal.Unknown; kind <= wal.Cluster; kind++ {
			known = append(known, kind.String())
		}
	}
	types := strings.FieldsFunc(s.flags.String("type"), func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range types {
		if !slices.Contains(known, name) {
			s.reject("--type takes %s, not %q", prose.Or(known), name)
		}
	}
	return types
}
