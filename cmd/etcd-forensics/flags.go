package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func toggle(name, usage string) cli.Flag { return &cli.BoolFlag{Name: name, Usage: usage} }

// valued returns a flag whose usage names its value in backquotes. Numbers are read by
// invocation.number, because cli would take 010 for 8 and gives no useful error.
func valued(name, usage string) cli.Flag {
	return &cli.StringFlag{
		Name: name, Usage: usage, TakesFile: strings.Contains(usage, "`FILE`") || strings.Contains(usage, "`DIR`"),
	}
}

func valueFlags() []cli.Flag {
	return []cli.Flag{toggle("show-values", "show values, which are hidden by default"), secretsFlag()}
}

func secretsFlag() cli.Flag {
	return toggle("show-secrets", "where values are shown, also show the data of Kubernetes Secrets, and decrypted values")
}

func failOnFlag() cli.Flag {
	return valued("fail-on", "exit 1 on findings of this `SEVERITY` or worse: error, warning or info")
}

func keyFilterFlags() []cli.Flag {
	return []cli.Flag{
		valued("key", "only this `KEY`; in double quotes it may hold escapes, as in '\"a\\x00b\"'"),
		valued("prefix", "only keys that start with `PREFIX`"),
	}
}

func leaseFlag() cli.Flag { return valued("lease", "only what concerns the lease with this hex `ID`") }

func (c *command) allFlags() []cli.Flag { return append(c.ownFlags(), commonFlags(c.name != "get")...) }

func (c *command) ownFlags() []cli.Flag {
	flags := slices.Clone(c.flags)
	if len(c.formats) > 0 {
		flags = append(flags,
			valued("format", "output `FORMAT`: "+prose.Or(c.formats)),
			valued("limit", fmt.Sprintf("at most `N` rows per list, or all with 0 (default %d)", c.limit)))
	}
	if !c.hasFlag("output") {
		flags = append(flags, valued("output", "write the result to `FILE`, whole or not at all; - is standard output"))
	}
	return flags
}

func commonFlags(withAliases bool) []cli.Flag {
	flags := []cli.Flag{toggle("quiet", "print nothing but errors; the exit code has the answer")}
	if withAliases {
		flags = append(flags,
			toggle("anonymize", "replace keys, names, URLs and paths by aliases"),
			valued("alias-map", "with --anonymize, write what each alias stands for to `FILE`"),
			valued("key-file", "the secret in `FILE` keys digests and keeps aliases the same across runs"))
	}
	limits := evidence.DefaultLimits
	return append(append(flags, testimonyFlags()...),
		valued("tmp-dir", "unpack archives under `DIR` (default: the system's temporary folder)"),
		valued("max-db-size", "refuse a db larger than `SIZE` (default "+prose.Size(limits.DB)+")"),
		valued("max-wal-size", "refuse a member whose WAL is larger than `SIZE` (default "+prose.Size(limits.WAL)+")"),
		valued("max-entry-size", "refuse a WAL entry, a .snap file or a delta larger than `SIZE` (default "+prose.Size(limits.Entry)+")"),
		valued("max-unpack-size",
			"refuse to unpack more than `SIZE` from archives (default "+prose.Size(limits.Unpack)+")"))
}

func (c *command) hasFlag(name string) bool {
	return slices.ContainsFunc(c.flags, func(flag cli.Flag) bool { return flag.Names()[0] == name })
}

// number reads a decimal flag. A bad one is remembered in usageErr, which open reports.
func (s *invocation) number(name string, fallback int64) int64 {
	if !s.flags.IsSet(name) {
		return fallback
	}
	n, err := strconv.ParseInt(s.flags.String(name), 10, 64)
	if err != nil || n < 0 || n > 1<<61 {
		s.reject("--%s takes a whole number from 0 up, not %q", name, s.flags.String(name))
	}
	return n
}

func (s *invocation) size(name string, fallback int64) int64 {
	if !s.flags.IsSet(name) {
		return fallback
	}
	n, err := humanize.ParseBytes(s.flags.String(name))
	if err != nil || n == 0 || n > 1<<62 {
		s.reject("--%s takes a size such as 200GiB, not %q", name, s.flags.String(name))
	}
	return int64(n)
}

func (s *invocation) reject(format string, arguments ...any) {
	if s.usageErr == nil {
		s.usageErr = fmt.Errorf(format, arguments...)
	}
}

// exclusive rejects the use of more than one of the flags.
func (s *invocation) exclusive(names ...string) {
	if given := slices.DeleteFunc(names, func(name string) bool { return !s.flags.IsSet(name) }); len(given) > 1 {
		s.reject("--%s and --%s cannot be used together", given[0], given[1])
	}
}

func (s *invocation) filter() query.Filter {
	var filter query.Filter
	s.exclusive("key", "prefix")
	if s.flags.IsSet("key") {
		filter.Keys = &request.Span{Key: redact.Typed(s.flags.String("key"))}
	} else if s.flags.IsSet("prefix") {
		filter.Keys = new(request.Prefix(redact.Typed(s.flags.String("prefix"))))
	}
	if s.flags.IsSet("lease") {
		id, err := strconv.ParseUint(strings.TrimPrefix(s.flags.String("lease"), "0x"), 16, 64)
		filter.Lease = int64(id)
		if err != nil || id == 0 {
			s.reject("--lease takes a lease ID in hex, as etcdctl prints it, not %q", s.flags.String("lease"))
		}
	}
	return filter
}

func (s *invocation) readPolicy() error {
	s.exclusive("anonymize", "show-values")
	s.policy = &redact.Policy{
		ShowValues: s.flags.Bool("show-values"), ShowSecrets: s.flags.Bool("show-secrets"), SecretsHint: secretsHint,
		Anonymize: s.flags.Bool("anonymize"), Remember: s.flags.IsSet("alias-map"),
	}
	switch {
	case s.policy.Remember && !s.policy.Anonymize:
		return errors.New("--alias-map needs --anonymize")
	case s.policy.ShowSecrets && !s.policy.ShowValues && s.spec.hasFlag("show-values"):
		return errors.New("--show-secrets needs --show-values")
	case !s.flags.IsSet("key-file"):
		return nil
	}
	var err error
	s.policy.Secret, err = redact.ReadSecret(s.flags.String("key-file"))
	return err
}
