package main

import (
	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
)

func verifyCommand() *command {
	return &command{
		name: "verify", summary: "are each member's files sound, and will etcd start on them?", arguments: "MEMBER...",
		about: `Judges each member on its own: its pages and checksums, its db against its log, and whether
etcd would start. If not, it gives etcd's own message, the cause and a remedy. For a saved
snapshot, it says whether snapshot restore would accept it. Sound files exit 0 even if a release
refuses them, unless --fail-on warning is given.`,
		examples: []string{"verify m1", "verify m1 --release 3.6 --fail-on warning", "verify m1 m2 m3 --format json --fail-on warning"},
		formats:  []string{"text", "json", "prometheus", "junit"}, limit: 10, action: runVerify,
		flags: []cli.Flag{
			failOnFlag(),
			valued("release", "ask whether etcd `X.Y` or X.Y.Z would start, in place of the release that wrote the files"),
		},
	}
}

func runVerify(s *invocation) error {
	failOn := s.failOn()
	var question startup.Question
	if text, ok := s.flags.String("release"), false; s.flags.IsSet("release") {
		if question.Release, ok = release.ParseVersion(text); !ok {
			s.reject("--release takes a release from %s to %s, such as 3.6 or 3.5.21, not %q", release.Oldest, release.Newest, text)
		}
	}
	in, err := s.analyze(incident.Options{Depth: incident.Alone, Start: &question, Departures: true})
	if err != nil {
		return err
	}
	verification := report.NewVerification(in, diagnose.Diagnose(in, s.policy), s.reportOptions())
	s.next = s.afterVerdict(in, verification)
	if s.exitCode = exitCodeOf(verification, failOn); s.format == "prometheus" || s.format == "junit" {
		return s.alert(verification, nil, failOn)
	}
	return show(s, verification, (*render.Text).Verification)
}
