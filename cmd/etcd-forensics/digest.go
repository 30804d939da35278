package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/digest"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/output/outfile"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func digestCommand() *command {
	return &command{
		name: "digest", summary: "write a small stand-in for a member, without values",
		arguments: "MEMBER --key-file FILE --output FILE",
		about: `Checks the member against its own log, and writes what compare, diff and timeline need of it.
Values become keyed hashes; key names stay unless --anonymize is given. Use the same key file
on every host, and never share it. Make one with: openssl rand -hex 32 > digest.key`,
		examples: []string{
			"digest m1 --key-file digest.key --output m1.digest",
			"digest m2 --key-file digest.key --output m2.digest --anonymize",
		},
		flags: []cli.Flag{valued("output", "write the digest to `FILE`, or - for standard output")}, action: runDigest,
	}
}

func runDigest(s *invocation) error {
	if s.policy.Secret == nil || !s.flags.IsSet("output") {
		s.reject("digest needs --key-file FILE and --output FILE; see etcd-forensics digest --help")
	}
	if err := s.onlyMember(); err != nil {
		return err
	}
	if problems := s.set.Problems; len(problems) > 0 {
		return fmt.Errorf("a digest must stand for the whole member, and %s cannot be read: %s",
			problems[0].Path, problems[0].Cause)
	}
	if s.set.Members[0].Digest != nil {
		return errors.New(s.members[0] + " is a digest already")
	}
	var file *outfile.File
	var err error
	out := io.Writer(s.result)
	if s.isToStdout("output") && s.onTerminal {
		return errors.New("a digest is binary; redirect it to a file or a pipe")
	} else if !s.isToStdout("output") {
		if file, err = s.create("output", outfile.Replace); err != nil {
			return err
		}
		out = file
	}
	in, err := s.analyze(incident.Options{Depth: incident.Alone, Load: load.Options{AskEtcd: true}})
	if err != nil {
		return err
	}
	if chain := in.Members[0].Chain; chain != nil && len(chain.Faults) > 0 {
		return errors.New("a digest must stand for the whole member, and this chain is broken; see verify")
	}
	if err := digest.Write(s.ctx, out, in.Members[0].Checked, s.policy); err != nil || file == nil {
		return err
	}
	if err := file.Commit(); err != nil {
		return err
	}
	holds := "key names but no values"
	if s.policy.Anonymize {
		holds = "no key names and no values"
	}
	s.note(fmt.Sprintf("wrote %s, which holds %s", s.policy.Name(redact.Path, s.flags.String("output")), holds))
	return nil
}
