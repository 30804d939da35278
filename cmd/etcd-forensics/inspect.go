package main

import (
	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

func inspectCommand() *command {
	return &command{
		name: "inspect", summary: "what is this: identity, positions, membership, hashes, leases?",
		arguments: "MEMBER...",
		about: `Prints what maintainers ask a reporter for. The hashes equal those of etcdctl endpoint hashkv
and etcdutl snapshot status, so they can be checked against a live cluster.`,
		examples: []string{"inspect m1", "inspect m1 m2 --rev 400 --format json"},
		formats:  []string{"text", "json"}, limit: 10,
		flags: []cli.Flag{valued("rev", "compute hashkv at `REVISION` instead of the head")}, action: runInspect,
	}
}

func runInspect(s *invocation) error {
	revision := s.number("rev", 0)
	in, err := s.analyze(incident.Options{Depth: incident.Alone})
	if err != nil {
		return err
	}
	hashes, err := query.HashesOf(s.ctx, in, revision)
	if err != nil {
		return err
	}
	s.warnOfProblems()
	s.noteAll(s.reportOptions().Notes)
	s.next = s.afterInspect(in)
	return show(s, report.NewInspection(in, hashes, s.reportOptions()), (*render.Text).Inspection)
}
