package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/outfile"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/distribution"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func recoverCommand() *command {
	return &command{
		name: "recover", summary: "which member to keep, what it costs, and a snapshot to restore",
		arguments: "MEMBER...",
		about: `Prints a plan and never runs it. With --output it also writes a snapshot for etcdutl snapshot
restore: from the kept db, a damaged db and its peers, the log alone, or a backup and a later
log. It exits 0 with a plan, and 3 if the evidence cannot choose and --keep is needed.`,
		examples: []string{
			"recover m1 m2 m3", "recover m1 m2 m3 --output recovered.db",
			"recover m1 --to-revision 393 --output before.db",
			"recover m1 --distribution k3s --output bumped.db --bump",
		},
		formats: []string{"text", "json"}, limit: 10,
		flags: []cli.Flag{
			valued("keep", "keep the history of the member with this `NAME`, even if it is proved wrong"),
			valued("output", "write a snapshot to `FILE`, which must not exist"),
			valued("to-revision", "end the snapshot with `REVISION`"),
			valued("to-index", "end the snapshot with raft `INDEX`"),
			valued("to-time", "end the snapshot with the last write that is sure to be from `TIME` or before"),
			toggle("allow-loss", "write the snapshot even if it cannot be exact, and list how it is not"),
			toggle("bump", "put the revision bump into the snapshot, above every revision that was served"),
			valued("distribution", "print the steps for `NAME`: "+prose.Or(distributionNames())+" (default: as recognised)"),
			valued("export-lost", "write the lost writes, with their values, to `FILE`, which must not exist"),
		},
		action: runRecover,
	}
}

func distributionNames() (names []string) {
	for _, name := range distribution.Names {
		names = append(names, string(name))
	}
	return names
}

// recoveryRequest reads the flags. It leaves the distribution to be recognised.
func (s *invocation) recoveryRequest() recovery.Request {
	s.exclusive("to-revision", "to-index", "to-time")
	request := recovery.Request{
		Snapshot: s.flags.IsSet("output"), Bump: s.flags.Bool("bump"),
		Target: recovery.Target{Index: uint64(s.number("to-index", 0)), Revision: s.number("to-revision", 0)},
	}
	for _, name := range []string{"to-revision", "to-index", "to-time", "allow-loss", "bump"} {
		if s.flags.IsSet(name) && !request.Snapshot {
			s.reject("--%s needs --output", name)
		} else if s.flags.IsSet(name) && (name == "to-revision" || name == "to-index") && request.Target == (recovery.Target{}) {
			s.reject("--%s must be at least 1", name)
		}
	}
	if name := s.flags.String("distribution"); s.flags.IsSet("distribution") && !slices.Contains(distributionNames(), name) {
		s.reject("--distribution takes %s, not %q", prose.Or(distributionNames()), name)
	}
	return request
}

func runRecover(s *invocation) error {
	request := s.recoveryRequest()
	if err := s.open(); err != nil {
		return err
	}
	isHit := slices.ContainsFunc(s.set.Members, func(m *evidence.Files) bool { return m.IsIncomplete })
	if at := slices.IndexFunc(s.set.Problems, func(p evidence.Problem) bool { return p.IsArchive }); at >= 0 && isHit {
		problem := s.set.Problems[at]
		return fmt.Errorf("cannot read all of %s: %s, so a plan could blame the wrong member; transfer it again, "+
			"move it away, or if it is all that is left, unpack it yourself and give the files", problem.Path, problem.Cause)
	}
	snapshotFile, snapshotErr := s.create("output", outfile.Keep)
	lostFile, lostErr := s.create("export-lost", outfile.Keep)
	if err := errors.Join(snapshotErr, lostErr); err != nil {
		return err
	}
	// A restore leaves the old files behind, so how other releases would take them is not asked.
	in, err := s.analyze(incident.Options{Start: &startup.Question{IsQuick: request.Snapshot}})
	if err != nil {
		return err
	}
	keep, err := s.memberToKeep(in)
	if err != nil {
		return err
	}
	diagnosis := diagnose.Diagnose(in, s.policy)
	plan, err := recovery.NewPlan(s.ctx, in, diagnosis.Suspects, keep)
	if err != nil {
		return err
	}
	s.warnOfProblems()
	if plan.Base == nil {
		s.exitCode = exitInconclusive
	}
	if plan.Base == nil && (snapshotFile != nil || lostFile != nil) {
		return errors.New("the evidence cannot say which side is right; " +
			"run recover without an output to see the losses, then choose with --keep NAME")
	}
	if s.flags.IsSet("to-time") {
		if request.Target, err = s.targetAt(in, plan); err != nil {
			return err
		}
	}
	request.Distribution = distribution.Recognise(in, distribution.Name(s.flags.String("distribution")))
	stop := s.announce("Working out the plan...")
	course, err := recovery.NewCourse(s.ctx, in, plan, request)
	if stop(); err != nil {
		return err
	}
	var snapshot *report.Snapshot
	if snapshotFile != nil {
		if snapshot, err = s.writeSnapshot(in, course.State, snapshotFile); err != nil {
			return err
		}
	}
	if lostFile != nil {
		if err := s.exportLost(in, cmp.Or(course.Kept, plan.Kept), lostFile); err != nil {
			return err
		}
	}
	return show(s, report.NewRecovery(in, diagnosis, course, s.flags.String("output"), snapshot, s.reportOptions()),
		(*render.Text).Recovery)
}

// targetAt errs on the early side, since going back is meant to leave out what came after the time.
func (s *invocation) targetAt(in *incident.Incident, plan *recovery.Plan) (recovery.Target, error) {
	at, err := s.timeOf(in, "to-time")
	if err != nil {
		return recovery.Target{}, err
	}
	target, unsure := plan.TargetAt(in, at)
	if target == (recovery.Target{}) {
		return target, fmt.Errorf("no write is sure to be from %s or before; choose with timeline and --to-revision", prose.Time(at))
	}
	if unsure > 0 {
		s.notes[len(s.notes)-1] += fmt.Sprintf(" Up to %s that may be from before then %s left out; "+
			"timeline and --to-revision let you choose.", prose.Count(unsure, "later write"), prose.Pick(unsure, "is", "are"))
	}
	return target, nil
}

// memberToKeep returns the member that --keep names, or nil if it is not given.
func (s *invocation) memberToKeep(in *incident.Incident) (*incident.Member, error) {
	name := s.policy.Name(redact.Member, s.flags.String("keep"))
	if name == "" {
		return nil, nil
	}
	if named := in.Where(func(m *incident.Member) bool { return m.Name == name }); len(named) > 0 {
		return named[0], nil
	}
	return nil, fmt.Errorf("--keep %s names no member; the members are %s",
		name, prose.And(crosscheck.Names(in.Members)))
}

func (s *invocation) writeSnapshot(
	in *incident.Incident, state *recovery.State, file *outfile.File,
) (*report.Snapshot, error) {
	defer s.announce("Writing the snapshot and reading it back...")()
	if len(state.Shortfalls) > 0 && !s.flags.Bool("allow-loss") {
		return nil, fmt.Errorf(
			"the snapshot would not be exact: %s. Add more evidence, or accept this with --allow-loss",
			strings.Join(report.Shortfalls(state), "; "))
	}
	trailer, err := state.Write(s.ctx, file.File)
	if err != nil {
		return nil, fmt.Errorf("cannot write the snapshot: %w", err)
	}
	return report.NewSnapshot(in, state, s.flags.String("output"), trailer, s.reportOptions()), file.Commit()
}

func (s *invocation) exportLost(in *incident.Incident, kept *recovery.Choice, file *outfile.File) error {
	if kept == nil {
		return file.Commit()
	}
	histories, err := query.Histories(s.ctx, in, 0)
	if err != nil {
		return err
	}
	if err := report.ExportLost(file, kept, histories); err != nil {
		return err
	}
	return file.Commit()
}
