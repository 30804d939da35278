package main

import (
	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

func usageCommand() *command {
	return &command{
		name: "usage", summary: "what filled the db, who wrote it, and what would free it?", arguments: "MEMBER...",
		about: `Splits each db into live data, history and free pages. It ranks what takes the space by resource,
namespace and writer, or by prefix, and predicts the size after each remedy. It exits 3 if some db
cannot be read whole, and otherwise 0.`,
		examples: []string{"usage m1", "usage m1 --quota 8GiB --format html"},
		formats:  []string{"text", "json", "html"}, limit: 10, action: runUsage,
		flags: []cli.Flag{valued("quota", "etcd's --quota-backend-bytes is `SIZE` (default: what --logs show)")},
	}
}

func runUsage(s *invocation) error {
	quota, depth := s.size("quota", 0), incident.FilesOnly
	if s.flags.IsSet("logs") {
		depth = incident.Alone // a log dates entries, and only a replay ties those to revisions
	}
	in, err := s.analyze(incident.Options{Depth: depth, Load: load.Options{WithManagers: true}})
	if err != nil {
		return err
	}
	document, isWhole, err := report.NewSpace(s.ctx, in, quota, s.reportOptions())
	if err != nil {
		return err
	}
	if s.warnOfProblems(); !isWhole {
		s.exitCode = exitInconclusive
	}
	if s.format == "html" {
		return render.UsageHTML(s.result, document)
	}
	return show(s, document, (*render.Text).Usage)
}
