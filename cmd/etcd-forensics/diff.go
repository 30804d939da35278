package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

func diffCommand() *command {
	return &command{
		name: "diff", summary: "which keys differ, and how?", arguments: "MEMBER MEMBER...",
		about: `Lists missing, extra and different keys, and the fields of Kubernetes objects that differ.
Members are brought to one raft index first, so that lag is no difference. It exits 0 if
nothing differs, 1 if anything does, and 3 if it cannot tell.`,
		examples: []string{
			"diff m1 m2", "diff m1 m2 --prefix /registry/deployments/ --show-values",
			"diff m1 m2 --heads --format json",
		},
		formats: []string{"text", "json"}, limit: 50,
		flags: slices.Concat(keyFilterFlags(), []cli.Flag{
			valued("rev", "compare at `REVISION` on every member"),
			toggle("heads", "compare each member as it is, such as a backup against today"),
			toggle("revision-only", "also list the keys that differ only in revision, version or lease"),
		}, valueFlags()),
		action: runDiff,
	}
}

func runDiff(s *invocation) error {
	s.exclusive("rev", "heads")
	filter, revision := s.filter(), s.number("rev", 0)
	in, err := s.analyze(incident.Options{})
	if err != nil {
		return err
	}
	point := query.AtHeads(in)
	if revision != 0 {
		point, err = query.AtRevision(s.ctx, in, revision)
	} else if !s.flags.Bool("heads") {
		point, err = query.AtOneIndex(s.ctx, in)
	}
	if err != nil {
		return err
	}
	keys, err := query.DiffKeys(s.ctx, in, point, filter)
	if err != nil {
		return err
	}
	diff := report.NewDiff(in, keys, s.flags.Bool("revision-only"), s.reportOptions())
	s.warnOfProblems()
	s.exitCode = map[string]int{"same": exitOK, "different": exitFound, "inconclusive": exitInconclusive}[diff.Result]
	return show(s, diff, (*render.Text).Diff)
}
