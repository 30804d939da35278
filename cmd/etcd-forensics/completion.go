package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

// The scripts are static. cli's own completion calls back into the program, and with a bare -- on
// the line it would run the real command.
var completionScripts = map[string]func(io.Writer){"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a completion script for bash, zsh or fish",
		ArgsUsage: "SHELL", HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			write := completionScripts[c.Args().First()]
			if write == nil || c.NArg() != 1 {
				return errors.New("completion takes bash, zsh or fish")
			}
			write(c.App.Writer)
			return nil
		},
	}
}

// choicesOf returns the values that a flag takes, separated by spaces, if they are few.
func (c *command) choicesOf(flag cli.Flag) string {
	return map[string]string{"format": strings.Join(c.formats, " "), "fail-on": "error warning info"}[flag.Names()[0]]
}

func commandNames() string {
	names := "completion man"
	for _, c := range commands() {
		names += " " + c.name
	}
	return names
}

func bashCompletion(out io.Writer) {
	var cases strings.Builder
	for _, c := range commands() {
		names := "--help"
		for _, flag := range c.allFlags() {
			names += " --" + flag.Names()[0]
			if c.choicesOf(flag) != "" {
				fmt.Fprintf(&cases, "    %s:--%s:*) words=%q ;;\n", c.name, flag.Names()[0], c.choicesOf(flag))
			}
		}
		fmt.Fprintf(&cases, "    %s:*:-*) words=%q ;;\n", c.name, names)
	}
	_, _ = fmt.Fprintf(out, `_etcd_forensics() {
  local word=${COMP_WORDS[COMP_CWORD]} words=
  case ${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD-1]}:$word in
%s    completion:*) words="bash zsh fish" ;;
  esac
  if [ "$COMP_CWORD" -eq 1 ]; then words=%q; fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _etcd_forensics etcd-forensics
`, cases.String(), commandNames())
}

// plainWords drops the characters that zsh and fish would read as syntax in a description.
var plainWords = strings.NewReplacer("'", "", `"`, "", `\`, "", "[", "", "]", "", ":", ",")

func zshCompletion(out io.Writer) {
	var cases strings.Builder
	for _, c := range commands() {
		fmt.Fprintf(&cases, "  %s) _arguments", c.name)
		for _, flag := range c.allFlags() {
			_, usage := describeFlag(flag)
			value := ""
			if choices := c.choicesOf(flag); choices != "" {
				value = ":value:(" + choices + ")"
			} else if takesValue(flag) {
				value = ":value:_files"
			}
			fmt.Fprintf(&cases, " \\\n    '--%s[%s]%s'", flag.Names()[0], plainWords.Replace(usage), value)
		}
		cases.WriteString(" '*:member:_files' ;;\n")
	}
	_, _ = fmt.Fprintf(out, `#compdef etcd-forensics
if (( CURRENT == 2 )); then
  compadd %s
  return
fi
shift words
(( CURRENT-- ))
case $words[1] in
%s  completion) compadd bash zsh fish ;;
esac
`, commandNames(), cases.String())
}

func fishCompletion(out io.Writer) {
	var script strings.Builder
	script.WriteString("complete -c etcd-forensics -f -n __fish_use_subcommand -a 'completion man'\n")
	script.WriteString("complete -c etcd-forensics -f -n '__fish_seen_subcommand_from completion' -a 'bash zsh fish'\n")
	for _, c := range commands() {
		fmt.Fprintf(&script, "complete -c etcd-forensics -f -n __fish_use_subcommand -a %s -d '%s'\n",
			c.name, plainWords.Replace(c.summary))
		for _, flag := range c.allFlags() {
			_, usage := describeFlag(flag)
			value := ""
			if choices := c.choicesOf(flag); choices != "" {
				value = " -x -a '" + choices + "'"
			} else if takesValue(flag) {
				value = " -r"
			}
			fmt.Fprintf(&script, "complete -c etcd-forensics -n '__fish_seen_subcommand_from %s' -l %s%s -d '%s'\n",
				c.name, flag.Names()[0], value, plainWords.Replace(usage))
		}
	}
	_, _ = io.WriteString(out, script.String())
}
