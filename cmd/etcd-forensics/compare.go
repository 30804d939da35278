package main

import (
	"cmp"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

func compareCommand() *command {
	return &command{
		name: "compare", summary: "did the members diverge, where first, and who is wrong?", arguments: "MEMBER...",
		about: `Compares db with db, log with log, and each db with its log. It finds the first divergent
revision and the keys that differ, and names a member only where a log proves it wrong. One
member is enough to check a db against its log. HTML lists all keys unless --limit is given.`,
		examples: []string{
			"compare m1 m2 m3", "compare a=m1/member/snap,m1/member/wal m2 --format json",
			"compare m1 m2 m3 --format markdown --anonymize",
		},
		formats: []string{"text", "json", "markdown", "html", "prometheus", "junit"}, limit: 10,
		flags: append([]cli.Flag{failOnFlag()}, valueFlags()...), action: runCompare,
	}
}

func runCompare(s *invocation) error {
	failOn := s.failOn()
	if s.format == "html" && !s.flags.IsSet("limit") {
		s.limit = 0
	}
	in, err := s.analyze(incident.Options{Departures: true})
	if err != nil {
		return err
	}
	keys, err := query.OverviewOf(s.ctx, in)
	if err != nil {
		return err
	}
	comparison := report.NewComparison(in, diagnose.Diagnose(in, s.policy), keys, s.reportOptions())
	s.exitCode, s.next = exitCodeOf(&comparison.Verification, failOn), s.afterVerdict(in, &comparison.Verification)
	switch s.format {
	case "text", "json":
		return show(s, comparison, (*render.Text).Comparison)
	case "prometheus", "junit":
		return s.alert(&comparison.Verification, comparison.FirstDivergence, failOn)
	}
	stop := s.announce("Computing checksums of the evidence...")
	sums, err := query.Checksums(s.ctx, in)
	stop()
	if err != nil {
		return err
	}
	full := report.NewFullReport(in, comparison, sums, "etcd-forensics "+versionText(), s.reportOptions())
	if s.format == "html" {
		return render.HTML(s.result, full)
	}
	return render.Markdown(s.result, full)
}

// alert prints one of the formats that monitors read.
func (s *invocation) alert(v *report.Verification, first *report.Divergence, failOn diagnose.Severity) error {
	if s.format == "prometheus" {
		return render.Prometheus(s.result, s.spec.name, v, first)
	}
	return render.JUnit(s.result, s.spec.name, v, func(f diagnose.Finding) bool { return f.Severity.Rank() >= failOn.Rank() })
}

func (s *invocation) failOn() diagnose.Severity {
	severity := diagnose.Severity(cmp.Or(s.flags.String("fail-on"), "error"))
	if severity.Rank() == 0 {
		s.reject("--fail-on takes error, warning or info, not %q", severity)
	}
	return severity
}

func exitCodeOf(v *report.Verification, failOn diagnose.Severity) int {
	fails := func(f diagnose.Finding) bool {
		return f.Severity != diagnose.Error && f.Severity.Rank() >= failOn.Rank()
	}
	isBad := v.Verdict != diagnose.Consistent && v.Verdict != diagnose.Inconclusive
	switch {
	case isBad || slices.ContainsFunc(v.Findings, fails):
		return exitFound
	case v.Verdict == diagnose.Inconclusive:
		return exitInconclusive
	}
	return exitOK
}
