package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func timelineCommand() *command {
	return &command{
		name: "timeline", summary: "what happened, revision by revision, side by side?", arguments: "MEMBER...",
		about: `Prints one row for each revision, and one for each side where members differ (marked !).
Starts, elections, membership changes, compactions, snapshots and alarms appear in place.
"via" is the member that received the request. Compacted revisions come from the log. Times
are estimates; --logs adds more of them, who made each write, and what etcd logged (marked >).`,
		examples: []string{
			"timeline m1 m2 m3 --from-rev 390 --to-rev 400", "timeline m1 m2 --key /registry/deployments/shop/web",
			`timeline m1 --since "2026-12-25 08:59" --until 09:05`,
			"timeline m1 m2 m3 --events", "timeline m1 m2 m3 --election /registry/leases/",
		},
		formats: []string{"text", "json", "jsonl"},
		flags: slices.Concat(keyFilterFlags(), []cli.Flag{
			leaseFlag(),
			valued("from-rev", "start at `REVISION`"),
			valued("to-rev", "end with `REVISION`"), valued("rev", "only this `REVISION`"),
			toggle("events", "only what happened to the cluster, not to keys"),
			valued("election", "list the holders of the lock, the election or the Kubernetes Leases under `PREFIX`"),
		}, spanFlags(), valueFlags()),
		action: runTimeline,
	}
}

func runTimeline(s *invocation) error {
	for _, other := range []string{"key", "prefix", "lease", "events", "rev", "from-rev", "to-rev", "since", "until"} {
		s.exclusive("election", other)
	}
	s.exclusive("rev", "from-rev")
	s.exclusive("rev", "to-rev")
	s.exclusive("events", "key", "prefix")
	only := s.number("rev", 0)
	filter, from, to := s.filter(), s.number("from-rev", only), s.number("to-rev", only)
	if to != 0 && to < from {
		s.reject("--to-rev lies before --from-rev")
	}
	if s.flags.IsSet("election") && s.format == "jsonl" {
		s.reject("--election takes --format text or json")
	}
	in, err := s.analyze(incident.Options{})
	if err != nil {
		return err
	}
	s.warnOfProblems()
	if err := s.readSpan(in); err != nil {
		return err
	}
	if s.flags.IsSet("election") {
		election, err := query.ElectionUnder(s.ctx, in, redact.Typed(s.flags.String("election")))
		if err != nil {
			return err
		}
		if len(election.Successions) == 0 {
			s.exitCode = exitInconclusive
		}
		return show(s, report.NewElection(in, election, s.reportOptions()), (*render.Text).Election)
	}
	answers := report.Timeline{WithEvents: filter == query.Filter{}, From: from, To: to}
	if !s.flags.Bool("events") {
		if answers.Histories, err = query.Histories(s.ctx, in, from); err != nil {
			return err
		}
	}
	for i, h := range answers.Histories {
		if answers.Histories[i], err = h.WithGuarded(s.ctx, from); err != nil {
			return err
		}
	}
	if !answers.WithEvents && from == 0 {
		if answers.Requests, err = query.UnshownRequests(s.ctx, answers.Histories, filter); err != nil {
			return err
		}
	}
	answers.Revisions = query.Revisions(s.ctx, in, answers.Histories, filter, from, to)
	s.next = s.afterTimeline(in)
	allNames := strings.Join(crosscheck.Names(in.Members), " ")
	rows := &render.Rows{Text: s.page(), NameWidth: max(len("members"), min(len(allNames), 30)), HasTimes: in.Clock.HasTimes()}
	return stream(s, func(emit func(*report.TimelineRow) error) (*report.TimelineSummary, error) {
		return report.StreamTimeline(in, answers, s.reportOptions(), emit)
	}, rows.Timeline, rows.TimelineSummary)
}
