package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func getCommand() *command {
	return &command{
		name: "get", summary: "what did this member hold for a key or prefix?", arguments: "MEMBER KEY [RANGE_END]",
		about: `Prints keys and values as etcdctl get does, with Kubernetes objects decoded to YAML. A KEY in
double quotes may hold escapes, as in '"a\x00b"'. It exits 3 if damage could change the answer,
or if a value cannot be decrypted with the keys that are given.`,
		examples: []string{
			"get m1 /registry/deployments/shop/web", "get m1 /registry/pods/ --prefix --keys-only",
			"get m1 /registry/deployments/shop/web --rev 393 --format json",
		},
		formats: []string{"text", "json", "jsonl"},
		flags: []cli.Flag{
			toggle("prefix", "get all keys that start with KEY"), toggle("from-key", "get all keys from KEY on"),
			valued("rev", "read at `REVISION` instead of the head"), valued("at", "read as of `TIME`"),
			toggle("keys-only", "print no values"), toggle("print-value-only", "print no keys"),
			toggle("count-only", "print only how many keys there are"),
			toggle("raw", "do not decode Kubernetes objects"), secretsFlag(),
		},
		action: runGet,
	}
}

func runGet(s *invocation) error {
	s.exclusive("prefix", "from-key")
	s.exclusive("keys-only", "print-value-only", "count-only")
	keys, revision := s.keysToGet(), s.number("rev", 0)
	s.exclusive("rev", "at")
	options := report.GetOptions{Raw: s.flags.Bool("raw"), CountOnly: s.flags.Bool("count-only")}
	s.policy.ShowValues = !s.flags.Bool("keys-only")
	if err := s.onlyMember(); err != nil {
		return err
	}
	var in *incident.Incident
	var lookup *query.Lookup
	var err error
	if s.flags.IsSet("at") {
		in, lookup, options.Doubts, err = s.lookUpByTime(keys)
	} else {
		in, lookup, err = s.lookUp(keys, revision)
	}
	if err != nil {
		return err
	}
	options.Options = s.reportOptions()
	valuesOnly := s.flags.Bool("print-value-only")
	rows := render.KeyValues{Text: s.page(), ValuesOnly: valuesOnly, Verbatim: valuesOnly && !s.onTerminal}
	produce := func(emit func(*report.KeyValue) error) (*report.GetSummary, error) {
		summary, err := report.StreamKeys(in, lookup, options, emit)
		if err != nil {
			return nil, err
		}
		if s.noteAll(summary.Notes); !summary.Certain {
			s.exitCode = exitInconclusive
		}
		return summary, nil
	}
	return stream(s, produce, rows.Row, func(summary *report.GetSummary) (err error) {
		if options.CountOnly {
			_, err = fmt.Fprintln(s.result, summary.Total)
		} else if summary.Total == 0 && len(lookup.Unknown) == 0 {
			s.note("no such key on " + summary.Member)
		}
		return err
	})
}

// lookUp reads only the keys that are asked for, unless the revision is compacted. That takes the log.
func (s *invocation) lookUp(keys request.Span, revision int64) (*incident.Incident, *query.Lookup, error) {
	part := load.Options{Only: &keys, SkipLog: !s.flags.IsSet("logs")}
	if s.token != nil {
		part.Only = nil // the configuration lies under another key
	}
	in, err := s.analyze(incident.Options{Depth: incident.FilesOnly, Load: part})
	if err != nil {
		return nil, nil, err
	}
	s.warnOfProblems()
	lookup, err := query.Get(in.Members[0], keys, revision)
	if _, isCompacted := errors.AsType[*query.CompactedError](err); !isCompacted {
		return in, lookup, err
	}
	if in, err = s.analyze(incident.Options{Depth: incident.Alone}); err != nil {
		return nil, nil, err
	}
	lookup, err = query.GetCompacted(s.ctx, in, in.Members[0], keys, revision)
	return in, lookup, err
}

// lookUpByTime doubts the answer if it is another at either end of the revisions that may be meant.
func (s *invocation) lookUpByTime(keys request.Span) (*incident.Incident, *query.Lookup, []string, error) {
	in, err := s.analyze(incident.Options{Depth: incident.Alone})
	if err != nil {
		return nil, nil, nil, err
	}
	s.warnOfProblems()
	moment, err := s.revisionAt(in, in.Members[0])
	if err != nil {
		return nil, nil, nil, err
	}
	lookup, isSteady, err := query.GetAround(s.ctx, in, in.Members[0], keys, moment)
	if err != nil || isSteady {
		return in, lookup, nil, err
	}
	return in, lookup, []string{"The answer may have changed too near that time to tell. Choose with timeline --key and --rev."}, nil
}

// keysToGet takes the key and the range end off the arguments.
func (s *invocation) keysToGet() request.Span {
	widened := s.flags.Bool("prefix") || s.flags.Bool("from-key")
	hasRangeEnd := len(s.members) == 3 && !widened
	if len(s.members) != 2 && !hasRangeEnd {
		s.reject("get needs one MEMBER and a KEY; see etcd-forensics get --help")
		return request.Span{}
	}
	span := request.Span{Key: redact.Typed(s.members[1])}
	switch {
	case len(s.members) == 3:
		span.End = redact.Typed(s.members[2])
	case s.flags.Bool("prefix"):
		span = request.Prefix(span.Key)
	case widened:
		span.End = []byte{0}
	}
	s.members = s.members[:1]
	return span
}
