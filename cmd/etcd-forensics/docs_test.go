package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/procedure"
)

// transcript matches a console block that follows a comment naming its incident.
var transcript = regexp.MustCompile("(?s)<!-- incident: (\\S+) -->\n```console\n(.*?)```")

// shell runs a line in a folder that holds an incident's members. TestMain has put the tool on the PATH.
func shell(folder, line string) (string, error) {
	command := exec.Command("sh", "-c", line)
	command.Dir = folder
	output, err := command.CombinedOutput()
	return string(output), err
}

// workspace is a folder with an incident's members and a key file.
func workspace(t *testing.T, incident string) string {
	folder := fixtures.Unpack(t, incident)
	write(t, folder+"/digest.key", []byte("a key that only the tests use"))
	return folder
}

func TestDocsShowRealOutput(t *testing.T) {
	installed(t, "jq")
	pages, _ := filepath.Glob("../../docs/*.md")
	blocks := 0
	for _, page := range append(pages, "../../README.md") {
		golden(t, page, transcript.ReplaceAllStringFunc(string(read(t, page)), func(block string) string {
			parts := transcript.FindStringSubmatch(block)
			folder, text := workspace(t, parts[1]), ""
			for line := range strings.Lines(parts[2]) {
				if command, ok := strings.CutPrefix(line, "$ "); ok {
					output, _ := shell(folder, command) // a divergence exits 1
					text += line + output
				}
			}
			blocks++
			return strings.Replace(block, parts[2], text, 1)
		}))
	}
	if blocks == 0 {
		t.Error("no transcript was found")
	}
}

func TestDocsListEveryCommandAndCode(t *testing.T) {
	golden(t, "../../docs/commands.md", "# Commands\n\n"+memberHelp+
		"\nFlags may come before or after the members.\n\n"+exitHelp+
		"\n\n`completion bash|zsh|fish` prints a completion script, and `man` the man page.\n\n"+reference())
	findings := string(read(t, "../../docs/findings.md"))
	for code, weight := range diagnose.Codes {
		if !strings.Contains(findings, fmt.Sprintf("| `%s` | %s", code, weight.Severity)) {
			t.Errorf("docs/findings.md lacks %s as %s", code, weight.Severity)
		}
	}
	if listed := strings.Count(findings, "\n| `"); listed != len(diagnose.Codes) {
		t.Errorf("docs/findings.md lists %d codes, and there are %d", listed, len(diagnose.Codes))
	}
}

func TestHelpExamplesRun(t *testing.T) {
	folder := workspace(t, "kubernetes-lost-write")
	for _, c := range commands() {
		help := invoke(t, c.name, "--help").out
		for _, example := range c.examples {
			output, _ := shell(folder, "etcd-forensics "+example+" >"+os.DevNull+"; echo exit $?")
			hasFailed := !strings.HasSuffix(output, "exit 0\n") && !strings.HasSuffix(output, "exit 1\n")
			if !strings.Contains(help, example) || hasFailed {
				t.Errorf("%s: %s", example, output)
			}
		}
	}
}

func TestNextCommandsRun(t *testing.T) {
	for incident, starts := range map[string][]string{
		"kubernetes-aged": {"verify m1 m2 m3", "diff m1 m2 m3", "backups backups m1", "undelete m1 --logs logs", "inspect m2", "compare backups"},
		"kubernetes-full": {"compare m1"},
	} {
		folder := filepath.Join(t.TempDir(), "it's $(here)")
		check(t, fixtures.UnpackTo(folder, incident))
		for _, start := range starts {
			words := strings.Fields(start)
			for i := 1; i < len(words); i++ {
				if words[i][0] != '-' {
					words[i] = procedure.Quote(filepath.Join(folder, words[i]))
				}
			}
			line, work, steps := "etcd-forensics "+strings.Join(words, " "), t.TempDir(), 0
			for ; strings.HasPrefix(line, "etcd-forensics ") && steps < 5; steps++ {
				line = strings.Replace(line, " FILE", " "+procedure.Quote(folder+"/encryption.json"), 1)
				output, _ := shell(work, line+"; echo exit $?")
				if strings.HasSuffix(output, "exit 2\n") {
					t.Fatalf("%s: %s", line, output)
				}
				_, line, _ = strings.Cut(output, "\nNext: ")
				line, _, _ = strings.Cut(line, "\n")
			}
			if steps < 2 || steps == 5 {
				t.Errorf("%s leads through %d commands", start, steps)
			}
		}
	}
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)?\)`), regexp.MustCompile(`[^\w\n #-]`)
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range append(pages, "../../README.md") {
		for _, parts := range link.FindAllStringSubmatch(string(read(t, page)), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(parts[1], filepath.Base(page)))
			_, err := os.Stat(target)
			content, _ := os.ReadFile(target)
			headings := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(string(content)), ""), " ", "-")
			if err != nil || parts[2] != "" && !strings.Contains(headings, "#-"+parts[2][1:]+"\n") {
				t.Errorf("%s: %s", page, parts[0])
			}
		}
	}
}
