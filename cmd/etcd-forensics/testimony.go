package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// repeated returns a flag that may be given several times.
func repeated(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage + "; may be repeated", KeepSpace: true, TakesFile: true}
}

func testimonyFlags() []cli.Flag {
	return []cli.Flag{
		repeated("logs", "read etcd's logs and Kubernetes audit logs from `PATH`: a file, a folder or an archive"),
		valued("timezone", "read times without a zone, yours and those in logs, in `ZONE`, such as Europe/Berlin (default UTC)"),
		repeated("encryption-config", "decrypt with the Kubernetes EncryptionConfiguration in `FILE`, where Secrets are shown"),
		valued("token-file", "the same, with the copy that k3s and rke2 keep in etcd; `FILE` is their server/token"),
	}
}

// otherInputs are the files besides the members, which no output may replace.
func (s *invocation) otherInputs() []string {
	paths := slices.Concat(s.flags.StringSlice("logs"), s.flags.StringSlice("encryption-config"))
	return slices.DeleteFunc(append(paths, s.flags.String("token-file")), func(path string) bool { return path == "" })
}

// readLogs reads them once, however often the evidence is analysed.
func (s *invocation) readLogs() error {
	if s.logs != nil || !s.flags.IsSet("logs") {
		return nil
	}
	defer s.announce("Reading the logs...")()
	reader := testimony.NewReader(cmp.Or(s.zone, time.UTC))
	for _, path := range s.flags.StringSlice("logs") {
		problems, err := s.set.EachText(s.ctx, path, func(text evidence.Text) error { return reader.Read(text.Path, text.Modified, text) })
		if err != nil {
			return err
		}
		for _, problem := range problems {
			s.notes = append(s.notes, fmt.Sprintf("Cannot read all of %s: %s.", s.policy.Name(redact.Path, problem.Path), problem.Cause))
		}
	}
	s.logs = reader.Finish()
	return nil
}
