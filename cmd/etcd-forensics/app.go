package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/urfave/cli/v2"
)

// version and commit are set by `make`; other builds take them from the build info.
var version, commit string

const promise = "It never changes the evidence and never uses the network. Start with compare."

const memberHelp = `MEMBER is [NAME=]PATH[,PATH]. A path is a data dir, a WAL dir, a db, a saved snapshot, a
Gardener chain, a digest, an archive, a folder that holds several members, or - for standard
input. Two paths are one member's data and WAL, in either order.`

const exitHelp = `Exit codes: 0 consistent, 1 diverged, damaged or unrelated, 2 could not run,
3 inconclusive, 130 interrupted.`

// program is one run of the tool.
type program struct {
	streams
	// chosen runs the command that the arguments name.
	chosen   func() error
	exitCode int

	mu       sync.Mutex
	cleanups []func()
}

// command is a cli.Command with the parts that help, the man page and the tests share.
type command struct {
	name, summary, arguments, about string
	examples                        []string
	formats                         []string
	flags                           []cli.Flag
	// limit is the default of --limit.
	limit int
	// asBackups opens the evidence as many backups.
	asBackups bool
	action    func(*invocation) error
}

// topic is the commands that answer one question of the user's.
type topic struct {
	question string
	commands []*command
}

func topics() []topic {
	return []topic{
		{"What is wrong?", []*command{compareCommand(), verifyCommand(), usageCommand()}},
		{"How do I get it back?", []*command{recoverCommand(), backupsCommand(), undeleteCommand()}},
		{"What exactly happened?", []*command{timelineCommand(), diffCommand(), walCommand(), getCommand()}},
		{"What do I attach to an issue?", []*command{inspectCommand(), digestCommand()}},
	}
}

func commands() (all []*command) {
	for _, t := range topics() {
		all = append(all, t.commands...)
	}
	return all
}

func (p *program) app() *cli.App {
	usageError := func(c *cli.Context, err error, _ bool) error {
		return fmt.Errorf("%s; see %s --help", strings.Replace(err.Error(), " -", " --", 1), c.Command.HelpName)
	}
	app := &cli.App{
		Name: "etcd-forensics", HelpName: "etcd-forensics",
		Usage:       "find out what happened to an etcd cluster from copies of its disks",
		UsageText:   "etcd-forensics COMMAND [flags] MEMBER...",
		Description: promise + "\n\n" + memberHelp + "\n\n" + exitHelp, CustomAppHelpTemplate: overview(),
		Version: versionText(), Writer: p.out, ErrWriter: p.err, OnUsageError: usageError,
		DisableSliceFlagSeparator: true,
		// The default handler exits the process, which would skip the cleanup.
		ExitErrHandler: func(*cli.Context, error) {},
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return errors.New("no command given; start with: etcd-forensics compare MEMBER...  (--help lists all)")
			}
			return fmt.Errorf("unknown command %q; see etcd-forensics --help", c.Args().First())
		},
	}
	for _, spec := range commands() {
		app.Commands = append(app.Commands, &cli.Command{
			Name: spec.name, Usage: spec.summary, Flags: spec.allFlags(), OnUsageError: usageError,
			// Otherwise a folder named help would be taken for a subcommand.
			HideHelpCommand: true, CustomHelpTemplate: spec.help(),
			Action: func(c *cli.Context) error {
				p.chosen = func() error { return p.runCommand(c, spec) }
				return nil
			},
		})
	}
	app.Commands = append(app.Commands, completionCommand(), manCommand())
	return app
}

// parse reads the arguments, and returns the work that they ask for. That may be to fail.
func (p *program) parse(ctx context.Context, arguments []string) (work func() error) {
	err := parallel.Guard(func() error {
		app := p.app()
		if len(arguments) > 0 {
			if chosen := app.Command(arguments[0]); chosen != nil && len(chosen.Flags) > 0 {
				hoisted, err := flagsFirst(arguments[1:], chosen.Flags)
				if err != nil {
					return err
				}
				arguments = append(arguments[:1:1], hoisted...)
			}
		}
		return app.RunContext(ctx, append([]string{app.Name}, arguments...))
	})
	if err != nil || p.chosen == nil {
		return func() error { return err }
	}
	return p.chosen
}

// flagsFirst lets flags follow the members: cli stops parsing at the first positional argument.
func flagsFirst(arguments []string, known []cli.Flag) ([]string, error) {
	var flags, positional []string
	for i := 0; i < len(arguments); i++ {
		word := arguments[i]
		if word == "--" {
			positional = append(positional, arguments[i+1:]...)
			break
		}
		if len(word) < 2 || word[0] != '-' {
			positional = append(positional, word)
			continue
		}
		if word == "--help" || word == "-h" {
			return []string{"--help"}, nil
		}
		flags = append(flags, word)
		if slices.ContainsFunc(known, func(flag cli.Flag) bool {
			return takesValue(flag) && slices.Contains(flag.Names(), strings.TrimLeft(word, "-"))
		}) {
			i++
			if i == len(arguments) {
				return nil, fmt.Errorf("%s needs a value", word)
			}
			flags = append(flags, arguments[i])
		}
	}
	return slices.Concat(flags, []string{"--"}, positional), nil
}

func takesValue(flag cli.Flag) bool {
	_, isSwitch := flag.(*cli.BoolFlag)
	return !isSwitch
}

// later registers something to undo when the run ends, however it ends.
func (p *program) later(cleanup func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, cleanup)
}

func (p *program) cleanUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	p.cleanups = nil
}

func versionText() string {
	release, revision := version, commit
	if info, ok := debug.ReadBuildInfo(); ok {
		if release == "" && info.Main.Version != "(devel)" {
			release = info.Main.Version
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" && revision == "" {
				revision = setting.Value
			}
		}
	}
	if release == "" {
		release = "devel"
	}
	if revision == "" {
		revision = "unknown"
	}
	return fmt.Sprintf("%s (commit %.12s)", release, revision)
}
