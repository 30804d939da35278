package main

import (
	"fmt"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/urfave/cli/v2"
)

// describeFlag returns "--limit N" and what it does.
func describeFlag(flag cli.Flag) (synopsis, usage string) {
	synopsis = "--" + flag.Names()[0]
	if documented, ok := flag.(cli.DocGenerationFlag); ok {
		usage = documented.GetUsage()
	}
	if parts := strings.Split(usage, "`"); len(parts) == 3 {
		synopsis += " " + parts[1]
	}
	return synopsis, strings.ReplaceAll(usage, "`", "")
}

func (c *command) usage() string { return "etcd-forensics " + c.name + " [flags] " + c.arguments }

func (c *command) exampleLines(indent string) string {
	return indent + "etcd-forensics " + strings.Join(c.examples, "\n"+indent+"etcd-forensics ")
}

// overview is the template of the tool's own --help.
func overview() string {
	var text strings.Builder
	text.WriteString("Usage: {{.UsageText}}\n\nFind out what happened to an etcd cluster from copies of its disks.\n" + promise + "\n")
	for _, t := range topics() {
		text.WriteString("\n" + t.question + "\n")
		for _, c := range t.commands {
			fmt.Fprintf(&text, "  %-10s %s\n", c.name, c.summary)
		}
	}
	return text.String() + "\n" + memberHelp + "\n\n" + exitHelp +
		"\n\nCOMMAND --help has its flags and examples. There are also completion, man and --version.\n"
}

func (c *command) help() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage: %s\n\n%s\n\n%s\n\nExamples:\n%s\n\nFlags:\n",
		c.usage(), c.about, memberHelp, c.exampleLines("  "))
	for i, flag := range c.allFlags() {
		if i == len(c.ownFlags()) {
			text.WriteString("\nFlags of every command:\n")
		}
		synopsis, usage := describeFlag(flag)
		fmt.Fprintf(&text, "  %-24s %s\n", synopsis, usage)
	}
	return text.String()
}

// reference is the Markdown that the man page and docs/commands.md share.
func reference() string {
	var text strings.Builder
	writeFlags := func(flags []cli.Flag) {
		for _, flag := range flags {
			synopsis, usage := describeFlag(flag)
			fmt.Fprintf(&text, "- `%s`: %s\n", synopsis, strings.ReplaceAll(usage, `'"a\x00b"'`, "`'\"a\\x00b\"'`"))
		}
	}
	for _, c := range commands() {
		fmt.Fprintf(&text, "## %s\n\n    %s\n\n%s\n\n%s\n\n", c.name, c.usage(), c.about, c.exampleLines("    "))
		writeFlags(c.ownFlags())
		text.WriteString("\n")
	}
	text.WriteString("## Flags of every command\n\n`get` has no use for the three that concern aliases.\n\n")
	writeFlags(commonFlags(true))
	return text.String()
}

func manCommand() *cli.Command {
	return &cli.Command{
		Name: "man", Usage: "print the man page", HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			page := fmt.Sprintf("%% ETCD-FORENSICS 1\n\n# NAME\n\netcd-forensics - %s\n\n# SYNOPSIS\n\n%s\n\n"+
				"# DESCRIPTION\n\n%s\n\n# COMMANDS\n\n%s",
				c.App.Usage, c.App.UsageText, c.App.Description, reference())
			_, err := c.App.Writer.Write(md2man.Render([]byte(page)))
			return err
		},
	}
}
