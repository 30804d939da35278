package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func walCommand() *command {
	return &command{
		name: "wal", summary: "what is in the log, and what did each entry do?", arguments: "MEMBER...",
		about: `Decodes every entry on disk, uncommitted and overwritten ones too, with the revision that it
made or the reason why it wrote nothing. Passwords and tokens are never shown.`,
		examples: []string{
			"wal m1 m2 --around 405", "wal m1 --type compaction,lease-grant --format jsonl",
			"wal m1 --records --to-index 3", "wal m1 --totals",
		},
		formats: []string{"text", "json", "jsonl"},
		flags: slices.Concat([]cli.Flag{
			valued("from-index", "start at raft `INDEX`"), valued("to-index", "end with raft `INDEX`"),
			valued("around", "only the five entries on each side of raft `INDEX`"),
			valued("type", "only these `TYPES`, separated by commas, such as put,txn,conf-change"),
			leaseFlag(),
			toggle("records", "list the raw records of the files, hard states and checksums too"),
			toggle("totals", "print only the totals by type"),
		}, keyFilterFlags(), spanFlags(), valueFlags()),
		action: runWAL,
	}
}

func runWAL(s *invocation) error {
	const context = 5
	s.exclusive("around", "from-index")
	s.exclusive("around", "to-index")
	s.exclusive("records", "key", "prefix")
	for _, other := range []string{"lease", "since", "until"} {
		s.exclusive("records", other)
	}
	records, totalsOnly := s.flags.Bool("records"), s.flags.Bool("totals")
	filter := query.LogFilter{
		Filter: s.filter(), FromIndex: uint64(s.number("from-index", 0)), ToIndex: uint64(s.number("to-index", 0)),
		Types: s.entryTypes(records),
	}
	if s.flags.IsSet("around") {
		around := uint64(s.number("around", 0))
		filter.FromIndex, filter.ToIndex = max(around, context)-context, around+context
	}
	if filter.ToIndex != 0 && filter.ToIndex < filter.FromIndex {
		s.reject("--to-index lies before --from-index")
	}
	// Only a listing of entries shows what they did, and only a key filter asks for it.
	depth := incident.Together
	if records || totalsOnly && filter.Keys == nil {
		depth = incident.FilesOnly
	}
	in, err := s.analyze(incident.Options{Depth: depth})
	if err != nil {
		return err
	}
	s.warnOfProblems()
	if err := s.readSpan(in); err != nil {
		return err
	}
	rows := &render.Rows{Text: s.page(), HasTimes: in.Clock.HasTimes()}
	rows.FoldsRefusals = !s.flags.IsSet("limit") && !s.flags.IsSet("around") && !s.policy.ShowValues
	if records {
		log := report.Log[query.RecordVisit]{
			TotalsOnly: totalsOnly,
			List: func(m *incident.Member, visit query.RecordVisit) error {
				return query.Records(s.ctx, m, filter, s.limits.Entry, visit)
			},
		}
		return stream(s, func(emit func(*report.RecordRow) error) (*report.LogSummary, error) {
			return report.StreamRecords(in, log, s.reportOptions(), emit)
		}, rows.Record, rows.LogSummary)
	}
	log := report.Log[query.EntryVisit]{
		TotalsOnly: totalsOnly,
		List: func(m *incident.Member, visit query.EntryVisit) error {
			return query.Entries(s.ctx, m, filter, visit)
		},
	}
	return stream(s, func(emit func(*report.EntryRow) error) (*report.LogSummary, error) {
		return report.StreamEntries(in, log, s.reportOptions(), emit)
	}, rows.Entry, rows.LogSummary)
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
