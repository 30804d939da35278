package main

import (
	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

func verifyCommand() *command {
	return &command{
		name: "verify", summary: "are each member's files sound, and will etcd start on them?", arguments: "MEMBER...",
		about: `Judges each member on its own: its pages and checksums, its db against its log, and whether
etcd would start. For a saved snapshot, it says whether snapshot restore would accept it.`,
		examples: []string{"verify m1", "verify m1 m2 m3 --format json --fail-on warning"},
		formats:  []string{"text", "json"}, limit: 10, flags: []cli.Flag{failOnFlag()}, action: runVerify,
	}
}

func runVerify(s *invocation) error {
	failOn := s.failOn()
	in, err := s.analyze(incident.Options{Depth: incident.Alone, Load: load.Options{AskEtcd: true}, Departures: true})
	if err != nil {
		return err
	}
	verification := report.NewVerification(in, diagnose.Diagnose(in, s.policy), s.reportOptions())
	s.exitCode = exitCodeOf(verification, failOn)
	return show(s, verification, (*render.Text).Verification)
}
