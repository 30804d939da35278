package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func timelineCommand() *command {
	return &command{
		name: "timeline", summary: "what happened, revision by revision, side by side?", arguments: "MEMBER...",
		about: `Prints one row for each revision, and one for each side where members differ (marked !).
Starts, elections, membership changes, compactions, snapshots and alarms appear in place.
"via" is the member that received the request. Compacted revisions come from the log.`,
		examples: []string{
			"timeline m1 m2 m3 --from-rev 390 --to-rev 400", "timeline m1 m2 --key /registry/deployments/shop/web",
			"timeline m1 m2 m3 --events", "timeline m1 m2 m3 --election /registry/leases/",
		},
		formats: []string{"text", "json", "jsonl"},
		flags: slices.Concat(keyFilterFlags(), []cli.Flag{
			leaseFlag(),
			valued("from-rev", "start at `REVISION`"), valued("to-rev", "end with `REVISION`"), valued("rev", "only this `REVISION`"),
			toggle("events", "only what happened to the cluster, not to keys"),
			valued("election", "list the holders of the election or lock under `PREFIX`"),
		}, valueFlags()),
		action: runTimeline,
	}
}

func runTimeline(s *invocation) error {
	for _, other := range []string{"key", "prefix", "lease", "events", "rev", "from-rev", "to-rev"} {
		s.exclusive("election", other)
	}
	s.exclusive("rev", "from-rev")
	s.exclusive("rev", "to-rev")
	s.exclusive("events", "key", "prefix")
	only := s.number("rev", 0)
	filter := report.TimelineFilter{Filter: s.filter(), FromRevision: s.number("from-rev", only), ToRevision: s.number("to-rev", only), EventsOnly: s.flags.Bool("events")}
	if filter.ToRevision != 0 && filter.ToRevision < filter.FromRevision {
		s.reject("--to-rev lies before --from-rev")
	}
	if s.flags.IsSet("election") && s.format == "jsonl" {
		s.reject("--election takes --format text or json")
	}
	b, err := s.load(crosscheck.Options{Options: member.Options{SkipCompacted: filter.FromRevision > 0}}, true)
	if err != nil {
		return err
	}
	if s.warnOfProblems(); s.flags.IsSet("election") {
		election, err := b.Election(redact.Typed(s.flags.String("election")))
		if err != nil {
			return err
		}
		return show(s, election, (*render.Text).Election)
	}
	rows := &render.Rows{Text: s.page(), NameWidth: max(len("members"), min(len(strings.Join(crosscheck.Names(b.Members), " ")), 30))}
	produce := func(emit func(*report.TimelineRow) error) (*report.TimelineSummary, error) {
		return b.Timeline(filter, emit)
	}
	return stream(s, produce, rows.Timeline, rows.TimelineSummary)
}
