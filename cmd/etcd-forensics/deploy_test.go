package main

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

const (
	deploy        = "../../deploy/"
	nightlyScript = "etcd-forensics-nightly"
)

func promtool(t *testing.T, input string, arguments ...string) {
	t.Helper()
	command := exec.Command(installed(t, "promtool"), arguments...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s%s", arguments, err, output, input)
	}
}

// host is a machine with the nightly check. Its paths have spaces.
type host struct{ metrics, backups, wal, incident string }

// newHost has the backups of kubernetes-aged with these numbers, of which 6 and 8 are bad.
func newHost(t *testing.T, numbers ...string) host {
	root, incident := t.TempDir(), fixtures.Unpack(t, "kubernetes-aged")
	h := host{root + "/text files", root + "/my backups", root + "/the wal", incident}
	check(t, os.Mkdir(h.metrics, 0o755))
	check(t, os.Mkdir(h.backups, 0o755))
	check(t, os.Rename(incident+"/m1/member/wal", h.wal))
	for _, number := range numbers {
		name := "/snap-" + number + ".db"
		check(t, os.Rename(incident+"/backups"+name, h.backups+name))
	}
	return h
}

// run runs a command under a strict umask, and returns its outcome and the one file that it must leave.
func (h host) run(t *testing.T, words ...string) (outcome, string) {
	t.Helper()
	folder, err := filepath.Abs(deploy)
	check(t, err)
	command := exec.Command("sh", append([]string{"-c", `umask 077; exec "$@"`, "sh"}, words...)...)
	command.Env = append(os.Environ(), "PATH="+folder+":"+os.Getenv("PATH"))
	output, _ := command.CombinedOutput() // the callers check the exit code
	files, err := os.ReadDir(h.metrics)
	if err != nil || len(files) != 1 || filepath.Ext(files[0].Name()) != ".prom" {
		t.Fatalf("%v left %v, %v: %s", words, files, err, output)
	}
	if info, err := files[0].Info(); err != nil || info.Mode() != 0o644 {
		t.Fatalf("node_exporter could not read %v: %v", info, err)
	}
	return outcome{code: command.ProcessState.ExitCode(), out: string(output)}, string(read(t, h.metrics+"/"+files[0].Name()))
}

func wantSamples(t *testing.T, metrics string, samples ...string) {
	t.Helper()
	for _, sample := range samples {
		if !strings.Contains(metrics, "\netcd_forensics_"+sample+"\n") {
			t.Errorf("no %s in:\n%s", sample, metrics)
		}
	}
}

func (h host) mapped(t *testing.T, path string) string {
	own := map[string]string{
		"/var/lib/prometheus/node-exporter": h.metrics, "/var/backups/etcd": h.backups, "/var/lib/etcd/member/wal": h.wal,
	}[path]
	if own == "" {
		t.Fatalf("the host has no %s", path)
	}
	return own
}

func (h host) serviceCommand(t *testing.T) []string {
	unit := string(read(t, deploy+"etcd-forensics.service"))
	words := strings.Fields(regexp.MustCompile(`(?m)^ExecStart=/usr/local/bin/(.*)`).FindStringSubmatch(unit)[1])
	if !strings.Contains(unit, "\nReadWritePaths="+words[1]+"\n") {
		t.Errorf("the service cannot write to %s", words[1])
	}
	for i, word := range words {
		if strings.HasPrefix(word, "/") {
			words[i] = h.mapped(t, word)
		}
	}
	return words
}

// cronJobCommand follows each path through its mount to the host.
func (h host) cronJobCommand(t *testing.T) []string {
	type pod struct {
		Containers []struct {
			Command      []string
			VolumeMounts []struct {
				Name, MountPath string
				ReadOnly        bool
			}
		}
		Volumes []struct {
			Name     string
			HostPath struct{ Path string }
		}
	}
	var cronJob struct {
		Spec struct {
			JobTemplate struct {
				Spec struct{ Template struct{ Spec pod } }
			}
		}
	}
	check(t, yaml.Unmarshal(read(t, deploy+"cronjob.yaml"), &cronJob))
	spec := cronJob.Spec.JobTemplate.Spec.Template.Spec
	words := spec.Containers[0].Command
	for _, mount := range spec.Containers[0].VolumeMounts {
		for _, volume := range spec.Volumes {
			if i := slices.Index(words, mount.MountPath); i >= 0 && volume.Name == mount.Name {
				if words[i] = h.mapped(t, volume.HostPath.Path); mount.ReadOnly != (words[i] != h.metrics) {
					t.Errorf("%s has readOnly: %t", mount.Name, mount.ReadOnly)
				}
			}
		}
	}
	return words
}

func TestNightlyAsTheUnitsCallIt(t *testing.T) {
	for name, commandOf := range map[string]func(host, *testing.T) []string{
		"service": host.serviceCommand,
		"cronjob": host.cronJobCommand,
		"cronjob with the image's shell": func(h host, t *testing.T) []string {
			words := h.cronJobCommand(t)
			return append([]string{installed(t, "busybox"), "sh", deploy + words[0]}, words[1:]...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "5", "7")
			night := func(code int, log string, samples ...string) string {
				t.Helper()
				result, metrics := h.run(t, commandOf(h, t)...)
				if result.code != code || !strings.Contains(result.out, log) {
					t.Errorf("want exit %d and %q, got %v", code, log, result)
				}
				wantSamples(t, metrics, samples...)
				return metrics
			}
			green := night(0, "", `run_exit_code{command="backups"} 0`, `backups{command="backups",status="good"} 2`)

			// A reader that has the file open must not see it change.
			held := filepath.Join(t.TempDir(), "held")
			check(t, os.Link(h.metrics+"/etcd-forensics-backups.prom", held))
			check(t, os.Rename(h.incident+"/backups/snap-8.db", h.backups+"/snap-8.db"))
			night(1, "snap-8.db", `run_exit_code{command="backups"} 1`, `backups{command="backups",status="bad"} 1`)
			if string(read(t, held)) != green {
				t.Error("the file was rewritten in place")
			}

			check(t, os.RemoveAll(h.backups))
			check(t, os.Mkdir(h.backups, 0o755))
			if metrics := night(2, "no backup here", `run_exit_code{command="backups"} 2`); strings.Contains(metrics, "verdict") {
				t.Errorf("an empty folder left a verdict:\n%s", metrics)
			}
		})
	}
}

func TestNightlyWithoutAWitnessPasses(t *testing.T) {
	h := newHost(t, "3", "4")
	result, metrics := h.run(t, nightlyScript, h.metrics, "backups", h.backups)
	if result.code != 0 {
		t.Errorf("got %v", result)
	}
	wantSamples(t, metrics, `run_exit_code{command="backups"} 3`,
		`newest_sound_backup_timestamp_seconds{command="backups",source="content"} 1798268849`)
}

func TestNightlyFailsIfAFlagHidesTheMetrics(t *testing.T) {
	h := newHost(t, "8")
	_, metrics := h.run(t, append(h.serviceCommand(t), "--quiet")...)
	wantSamples(t, metrics, `run_exit_code{command="backups"} 2`)
}

func TestNightlyLeavesNoOldResultWhenKilled(t *testing.T) {
	for name, c := range map[string]struct{ victim, code string }{"tool": {"$$", "137"}, "script": {"$SCRIPT", "-1"}} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "7")
			_, metrics := h.run(t, h.serviceCommand(t)...)
			wantSamples(t, metrics, `verdict{command="backups",verdict="consistent"} 1`)

			tool := write(t, t.TempDir()+"/etcd-forensics", []byte("#!/bin/sh\necho etcd_forensics_verdict\nkill -9 "+c.victim+"\n"))
			check(t, os.Chmod(tool, 0o755))
			t.Setenv("PATH", filepath.Dir(tool)+":"+os.Getenv("PATH"))
			result, metrics := h.run(t, append([]string{"sh", "-c", `export SCRIPT=$$; exec "$@"`, "sh"}, h.serviceCommand(t)...)...)
			wantSamples(t, metrics, `run_exit_code{command="backups"} `+c.code)
			if result.code == 0 || strings.Contains(metrics, "verdict") {
				t.Errorf("got %v and:\n%s", result, metrics)
			}
		})
	}
}

func TestNightlyRemovesAFileThatItCannotReplace(t *testing.T) {
	h := newHost(t, "7")
	h.run(t, h.serviceCommand(t)...)
	// With this limit, writes fail as on a full disk.
	command := exec.Command("sh", "-c", `trap "" XFSZ; ulimit -f 0; exec "$@"`, "sh", deploy+nightlyScript, h.metrics, "backups", h.backups)
	output, _ := command.CombinedOutput()
	if files, err := os.ReadDir(h.metrics); err != nil || len(files) > 0 || command.ProcessState.ExitCode() != exitCannotRun {
		t.Errorf("%v left %v, %v: %s", command.ProcessState, files, err, output)
	}
}

func TestMetricsFitPromtoolTheRulesAndTheDocs(t *testing.T) {
	emitted := ""
	for _, command := range []string{"backups", "compare", "verify"} {
		h := newHost(t, "7")
		_, metrics := h.run(t, nightlyScript, h.metrics, command, h.backups, h.incident+"/m2", h.incident+"/m3")
		wantSamples(t, metrics, `verdict{command="`+command+`",verdict="unrelated"} 0`)
		t.Run("promtool accepts "+command, func(t *testing.T) { promtool(t, metrics, "check", "metrics") })
		emitted += metrics
	}
	selector, equality := regexp.MustCompile(`etcd_forensics_(\w+)(\{.*?\})?`), regexp.MustCompile(`\w+="\w+"`)
	rules, docs := string(read(t, deploy+"alerts.yaml")), string(read(t, "../../docs/pipelines.md"))
	selectors := selector.FindAllStringSubmatch(rules, -1)
	if len(selectors) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, parts := range selectors {
		for _, label := range append(equality.FindAllString(parts[2], -1), "") {
			if !regexp.MustCompile(`(?m)^etcd_forensics_` + parts[1] + `\{.*` + label).MatchString(emitted) {
				t.Errorf("nothing emits %s", parts[0])
			}
		}
	}
	for _, parts := range regexp.MustCompile(`(?:TYPE etcd_forensics_|alert: )(\w+)`).FindAllStringSubmatch(emitted+rules, -1) {
		if !regexp.MustCompile("`" + parts[1] + "[`{]").MatchString(docs) {
			t.Errorf("docs/pipelines.md lacks %s", parts[1])
		}
	}
}

func TestAlertRules(t *testing.T) {
	promtool(t, "", "check", "rules", deploy+"alerts.yaml")
	promtool(t, "", "test", "rules", deploy+"alerts_test.yaml")
}

func TestJUnitHasACaseForEachOutcome(t *testing.T) {
	t.Chdir(fixtures.Unpack(t, "kubernetes-aged"))
	const odd = `<a b>"&]]>'é`
	for _, c := range []struct {
		arguments []string
		want      string
	}{
		{[]string{"verify", "m1", "m3"}, "verdict m1 m3"},
		{[]string{"compare", "m1", odd + "=m2", "m3"}, "verdict:failure m1 " + odd + ":failure m3"},
		{[]string{"verify", "m1", "--release", "3.4"}, "verdict m1"},
		{[]string{"verify", "m1", "--release", "3.4", "--fail-on", "warning"}, "verdict m1:failure"},
		{[]string{"backups", "backups/snap-1.db"}, "verdict:error snap-1.db:skipped"},
		{
			[]string{"backups", "backups/snap-1.db", "backups/snap-5.db", "backups/snap-6.db", "m1", "--limit", "1"},
			"verdict:failure snap-1.db:skipped snap-5.db snap-6.db:failure",
		},
	} {
		var document struct {
			Suite struct {
				Tests    int `xml:"tests,attr"`
				Failures int `xml:"failures,attr"`
				Errors   int `xml:"errors,attr"`
				Skipped  int `xml:"skipped,attr"`
				Cases    []struct {
					Name     string                       `xml:"name,attr"`
					Output   string                       `xml:"system-out"`
					Outcomes []struct{ XMLName xml.Name } `xml:",any"`
				} `xml:"testcase"`
			} `xml:"testsuite"`
		}
		result := invoke(t, append(c.arguments, "--format", "junit")...)
		if err := xml.Unmarshal([]byte(result.out), &document); err != nil {
			t.Fatalf("%v: %v: %v", c.arguments, err, result)
		}
		suite, cases := document.Suite, []string{}
		for _, each := range suite.Cases {
			for _, outcome := range each.Outcomes {
				each.Name += ":" + outcome.XMLName.Local
			}
			cases = append(cases, each.Name)
		}
		got := strings.Join(cases, " ")
		isCounted := suite.Tests == len(cases) && suite.Failures == strings.Count(got, ":failure") &&
			suite.Errors == strings.Count(got, ":error") && suite.Skipped == strings.Count(got, ":skipped")
		if got != c.want || !isCounted || (result.code == exitOK) != (suite.Failures+suite.Errors == 0) {
			t.Errorf("%v: want %s, got exit %d and:\n%s", c.arguments, c.want, result.code, result.out)
		}
	}
}
