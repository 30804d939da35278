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
			valued("at", "compare the members as they were at `TIME`"),
			toggle("heads", "compare each member as it is, such as a backup against today"),
			toggle("revision-only", "also list the keys that differ only in revision, version or lease"),
		}, valueFlags()),
		action: runDiff,
	}
}

func runDiff(s *invocation) error {
	s.exclusive("rev", "at", "heads")
	filter, revision := s.filter(), s.number("rev", 0)
	in, err := s.analyze(incident.Options{})
	if err != nil {
		return err
	}
	point, err := s.pointToCompare(in, revision)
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
	s.next = s.afterDiff(diff)
	return show(s, diff, (*render.Text).Diff)
}

func (s *invocation) pointToCompare(in *incident.Incident, revision int64) (query.Point, error) {
	switch {
	case s.flags.IsSet("at"):
		moment, err := s.revisionAt(in, in.Furthest())
		if err != nil {
			return query.Point{}, err
		}
		return query.AtRevisionOf(s.ctx, in, in.Furthest(), moment.Likely)
	case revision != 0:
		return query.AtRevision(s.ctx, in, revision)
	case s.flags.Bool("heads"):
		return query.AtHeads(in), nil
	}
	return query.AtOneIndex(s.ctx, in)
}
