package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube/encryption"
	"github.com/etcd-forensics/etcd-forensics/internal/output/outfile"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// invocation is one command, from its flags to its output.
type invocation struct {
	*program
	ctx      context.Context
	spec     *command
	flags    *cli.Context
	usageErr error

	members []string
	format  string
	limit   int
	limits  evidence.Limits
	policy  *redact.Policy

	// zone and token are nil unless they are given.
	zone  *time.Location
	token *encryption.Token
	times map[string]clock.Typed // by flag
	span  clock.Span
	logs  *testimony.Testimony
	// notes say how times and logs were read, and logNotes what the last analysis made of the logs.
	notes, logNotes []string

	set *evidence.Set
	// result receives the document: standard output, the --output file, or nothing.
	result     *bufio.Writer
	resultFile *outfile.File
	aliasFile  *outfile.File
	outputs    []string
	onTerminal bool
	// next is the command with which a text report ends, or "".
	next string
}

func (p *program) runCommand(c *cli.Context, spec *command) error {
	s := &invocation{
		program: p, ctx: c.Context, spec: spec, flags: c,
		members: c.Args().Slice(), format: cmp.Or(c.String("format"), "text"),
	}
	if len(spec.formats) > 0 && !slices.Contains(spec.formats, s.format) {
		s.reject("--format takes %s, not %q", prose.Or(spec.formats), s.format)
	}
	if len(s.members) == 0 {
		s.reject("%s needs %s; see etcd-forensics %s --help", spec.name, spec.arguments, spec.name)
	}
	defaults := evidence.DefaultLimits
	s.limit = int(s.number("limit", int64(spec.limit)))
	s.limits = evidence.Limits{
		DB: s.size("max-db-size", defaults.DB), WAL: s.size("max-wal-size", defaults.WAL),
		Entry: s.size("max-entry-size", defaults.Entry), Unpack: s.size("max-unpack-size", defaults.Unpack),
	}
	s.readTimes()
	if err := cmp.Or(s.usageErr, s.readPolicy(), s.readKeys()); err != nil {
		return err
	}
	if err := spec.action(s); err != nil {
		return err
	}
	return s.finish()
}

// open finds the evidence, and creates the outputs so that a bad path fails before the long work.
func (s *invocation) open() (err error) {
	if s.usageErr != nil {
		return s.usageErr
	}
	stop := s.announce("Finding and unpacking the evidence...")
	s.set, err = evidence.Open(s.ctx, s.members, evidence.Options{
		Limits: s.limits, TempDir: s.flags.String("tmp-dir"), Stdin: s.in, Others: s.otherInputs(), AsBackups: s.spec.asBackups,
	})
	stop()
	if err != nil {
		return err
	}
	s.later(s.set.Close)
	if s.aliasFile, err = s.create("alias-map", outfile.Replace); err != nil {
		return err
	}
	if !s.spec.hasFlag("output") && !s.isToStdout("output") {
		if s.resultFile, err = s.create("output", outfile.Replace); err != nil {
			return err
		}
	}
	destination := s.out
	if s.resultFile != nil {
		destination = s.resultFile
	} else if s.flags.Bool("quiet") && !s.isToStdout("output") {
		destination = io.Discard
	}
	s.result, s.onTerminal = bufio.NewWriterSize(destination, 32<<10), isTerminal(destination)
	return nil
}

func (s *invocation) isToStdout(flag string) bool {
	return slices.Contains([]string{"-", "/dev/stdout"}, s.flags.String(flag))
}

// create starts the file that a flag names, or returns nil if the flag is not given.
func (s *invocation) create(flag string, existing outfile.Existing) (*outfile.File, error) {
	if !s.flags.IsSet(flag) {
		return nil, nil
	}
	path := s.flags.String(flag)
	absolute, _ := filepath.Abs(path)
	target, _ := os.Stat(path)
	key, _ := os.Stat(s.flags.String("key-file"))
	switch {
	case path == "":
		return nil, fmt.Errorf("--%s needs a file name", flag)
	case s.isToStdout(flag):
		return nil, fmt.Errorf("--%s needs a file here, because standard output takes the report", flag)
	case target != nil && key != nil && os.SameFile(target, key):
		return nil, fmt.Errorf("will not write %s: it is the key file", path)
	case slices.Contains(s.outputs, absolute):
		return nil, fmt.Errorf("%s is given for two different outputs", path)
	}
	file, err := outfile.Create(path, existing, s.set)
	if err == nil {
		s.later(file.Discard)
		s.outputs = append(s.outputs, absolute)
	}
	return file, err
}

// analyze opens the evidence, if that has not been done, and analyses it.
func (s *invocation) analyze(options incident.Options) (*incident.Incident, error) {
	if s.set == nil {
		if err := s.open(); err != nil {
			return nil, err
		}
	}
	if err := s.readLogs(); err != nil {
		return nil, err
	}
	defer s.showProgress()()
	in, err := incident.Analyze(s.ctx, s.set, s.completed(options))
	if err != nil {
		return nil, err
	}
	if s.logs != nil {
		s.logNotes = report.LogNotes(in, cmp.Or(s.zone, time.UTC), s.policy)
	}
	if s.token != nil {
		err = s.addKeysFromEtcd(in)
	}
	return in, err
}

// completed adds what the flags of every command say.
func (s *invocation) completed(options incident.Options) incident.Options {
	options.Policy, options.Load.MaxEntry, options.Logs, options.Zone = s.policy, s.limits.Entry, s.logs, s.zone
	return options
}

func (s *invocation) reportOptions() report.Options {
	return report.Options{Policy: s.policy, Limit: s.limit, Span: s.span, Notes: slices.Concat(s.notes, s.logNotes)}
}

// noteAll is for output that has no place for notes.
func (s *invocation) noteAll(notes []string) {
	for _, note := range notes {
		s.note(note)
	}
}

// onlyMember opens the evidence of a command that works on one member.
func (s *invocation) onlyMember() error {
	if err := s.open(); err != nil {
		return err
	}
	if members := s.set.Members; len(members) > 1 {
		return fmt.Errorf("%s takes one member, and was given %d, such as %s and %s; name the folder of one, "+
			"after unpacking if need be",
			s.spec.name, len(members), members[0].Name, members[1].Name)
	}
	return nil
}

// warnOfProblems is for the commands that have no findings to say it in.
func (s *invocation) warnOfProblems() {
	for _, problem := range s.set.Problems {
		s.note(fmt.Sprintf("cannot read all of %s: %s", s.policy.Name(redact.Path, problem.Path), problem.Cause))
		s.exitCode = exitInconclusive
	}
}

func (s *invocation) note(text string) {
	if !s.flags.Bool("quiet") {
		_, _ = fmt.Fprintln(s.err, "etcd-forensics:", redact.Defuse(text))
	}
}

func (s *invocation) page() *render.Text {
	return &render.Text{
		Out: s.result, Limit: s.limit, Next: s.next, Color: s.onTerminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
}

// show prints a document as JSON or text.
func show[D any](s *invocation, document *D, asText func(*render.Text, *D)) error {
	if s.format == "json" {
		return render.JSON(s.result, document)
	}
	page := s.page()
	asText(page, document)
	return page.Err
}

// stream prints rows as they are produced, and then their summary.
func stream[R, S any](
	s *invocation, produce func(emit func(*R) error) (*S, error), row func(*R) error, end func(*S) error,
) error {
	if s.format != "text" {
		asJSON := &render.Stream[R, S]{Out: s.result, AsLines: s.format == "jsonl"}
		row, end = asJSON.Row, asJSON.End
	}
	if s.format == "jsonl" && s.spec.name != "get" {
		s.noteAll(s.reportOptions().Notes)
	}
	summary, err := produce(row)
	if err != nil {
		return err
	}
	return end(summary)
}

func (s *invocation) finish() error {
	if s.aliasFile != nil {
		if err := render.JSON(s.aliasFile, s.policy.Aliases()); err != nil {
			return err
		}
		if err := s.aliasFile.Commit(); err != nil {
			return err
		}
	}
	if err := s.result.Flush(); err != nil || s.resultFile == nil {
		return err
	}
	return s.resultFile.Commit()
}

func isTerminal(writer io.Writer) bool {
	file, ok := writer.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
