package main

import (
	"fmt"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func backupsCommand() *command {
	return &command{
		name: "backups", summary: "which of these backups are good, and which do I restore?", arguments: "MEMBER...",
		about: `Lists saved snapshots and Gardener chains, oldest first. Members that have a log are witnesses,
and a WAL dir alone will do. A backup is good if a log proves it, and bad if it is damaged or
departs from the log. It exits 1 if any is bad, 0 if the newest is good, and otherwise 3.`,
		examples: []string{
			"backups m1/member/snap/db m1/member/wal", "backups m1/member/snap/db m3 --key /registry/deployments/shop/web",
			"backups m1/member/snap/db m3 --format prometheus",
		},
		formats: []string{"text", "json", "prometheus", "junit"}, limit: 50, asBackups: true, action: runBackups,
		flags: []cli.Flag{valued("key", "say which backups hold this `KEY`, and where it changed")},
	}
}

func runBackups(s *invocation) error {
	var options backup.Options
	if s.flags.IsSet("key") {
		if options.Key = redact.Typed(s.flags.String("key")); len(options.Key) == 0 {
			s.reject("--key needs a key")
		}
	}
	if err := s.open(); err != nil {
		return err
	}
	if err := s.readLogs(); err != nil {
		return err
	}
	for _, path := range s.set.Empty {
		s.notes = append(s.notes, "No etcd data in "+s.policy.Name(redact.Path, path)+".")
	}
	var progress atomic.Pointer[string]
	progress.Store(new("Reading the witnesses and the first backups..."))
	options.Analysis = s.completed(options.Analysis)
	options.OnProgress = func(done, total int) { progress.Store(new(fmt.Sprintf("Judged %d of %d backups...", done, total))) }
	stop := s.announceEach(func() string { return *progress.Load() })
	survey, err := backup.Take(s.ctx, s.set, options)
	if stop(); err != nil {
		return err
	}
	document := report.NewBackups(survey, options.Key, s.reportOptions())
	s.exitCode = exitCodeOf(&report.Verification{Verdict: document.Verdict}, diagnose.Error)
	switch s.format {
	case "prometheus":
		return render.PrometheusOfBackups(s.result, document)
	case "junit":
		return render.JUnitOfBackups(s.result, document)
	}
	s.next = s.afterBackups(document)
	return show(s, document, (*render.Text).Backups)
}
