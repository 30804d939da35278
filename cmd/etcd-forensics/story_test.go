package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// checkStory holds undelete to what TestNamespaceComesBack did, and returns the manifests.
func checkStory(t *testing.T, story string) string {
	t.Helper()
	manifests := t.TempDir() + "/payments.yaml"
	u, code := decode[report.Undeletion](t, "undelete", "undelete", story+"/m1", story+"/backup.db", "--logs", story+"/audit.log",
		"--namespace", "payments", "--encryption-config", story+"/encryption.yaml", "--show-secrets", "--manifests", manifests)
	if g := u.Groups[0]; code != exitOK || g.Kind != "namespace" || *g.User != "farah" || *g.UserMatch != query.Exact {
		t.Errorf("exit %d, and the first group is %+v", code, g)
	}
	if u.WithLastValue != u.Total || u.Manifests.Count != 20 {
		t.Errorf("%s %d manifests", u.Summary, u.Manifests.Count)
	}
	from := map[string]string{}
	for _, d := range u.Deleted {
		from[d.Text()] = *d.ValueFrom
	}
	if from["/registry/configmaps/payments/settings"] != "log" {
		t.Errorf("the values are from %v", from)
	}
	info, err := os.Stat(manifests)
	if check(t, err); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the manifests have mode %v", info.Mode())
	}
	c := comparison(t, story+"/m1")
	if len(c.Findings) != 1 || !regexp.MustCompile("that of node-c is about (89|90) s ahead").MatchString(c.Findings[0].Message) {
		t.Errorf("the findings are %+v", c.Findings)
	}
	return manifests
}

func TestStoredStoryGivesTheSameManifests(t *testing.T) {
	golden(t, "testdata/payments-again.yaml", string(read(t, checkStory(t, fixtures.Unpack(t, "story/namespace")))))
}

// The API server's own answers date the writes that they give a resourceVersion for.
func TestTimesAndUsersFitTheAuditLog(t *testing.T) {
	story := fixtures.Unpack(t, "story/namespace")
	rows := map[string]report.TimelineRow{}
	listing, _ := decode[timelineListing](t, "timeline", "timeline", story+"/m1", "--logs", story+"/audit.log")
	for _, row := range listing.Rows {
		if len(row.Changes) > 0 && row.RaftIndex != nil {
			rows[fmt.Sprint(*row.Revision)] = row
		}
	}
	checked := 0
	for line := range bytes.Lines(read(t, story+"/audit.log")) {
		var event struct {
			Verb           string
			User           struct{ Username string }
			StageTimestamp time.Time
			ResponseObject struct {
				Metadata struct{ ResourceVersion string }
			}
		}
		check(t, json.Unmarshal(line, &event))
		revision := event.ResponseObject.Metadata.ResourceVersion
		row, isShown := rows[revision]
		if !isShown || strings.HasPrefix(event.Verb, "delete") {
			continue
		}
		delete(rows, revision)
		checked++
		at, _ := time.Parse(time.RFC3339, *row.Time)
		if off := at.Sub(event.StageTimestamp).Abs().Seconds(); off > *row.TimeError+0.2 || *row.TimeError > 15 {
			t.Errorf("revision %s is dated %s within %v s, and was answered at %s", revision, *row.Time, *row.TimeError, event.StageTimestamp)
		}
		if who := row.Changes[0].Who; who.KubernetesUser != event.User.Username || who.UserMatch != query.Exact {
			t.Errorf("revision %s is by %+v, want %s", revision, who, event.User.Username)
		}
	}
	if checked < 5 {
		t.Errorf("only %d revisions were checked", checked)
	}
}

func TestTextFilesAsPeopleSaveThem(t *testing.T) {
	story := fixtures.Unpack(t, "story/namespace")
	config, audit := read(t, story+"/encryption.yaml"), read(t, story+"/audit.log")
	asJSON, err := yaml.YAMLToJSON(config)
	check(t, err)
	var indented bytes.Buffer
	check(t, json.Indent(&indented, asJSON, "", "\t"))
	answer := func(config, audit []byte) string {
		folder := t.TempDir()
		u, _ := decode[report.Undeletion](t, "undelete", "undelete", story+"/m1", story+"/backup.db", "--namespace", "payments",
			"--encryption-config", write(t, folder+"/my keys, old.txt", config), "--logs", write(t, folder+"/a, b/audit (1)", audit),
			"--show-secrets", "--manifests", folder+"/out")
		deleted, _ := json.Marshal(u.Deleted)
		return string(deleted) + string(read(t, folder+"/out"))
	}
	want := answer(config, audit)
	for name, save := range map[string]func([]byte) []byte{
		"CRLF and a BOM": func(text []byte) []byte {
			return slices.Concat([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
		},
		"no last line end": bytes.TrimSpace,
		"UTF-16": func(text []byte) []byte {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
			return encoded
		},
	} {
		for _, config := range [][]byte{config, indented.Bytes()} {
			if answer(save(config), save(audit)) != want {
				t.Errorf("%s changes the answer", name)
			}
		}
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(audit)
	check(t, err)
	if check(t, writer.Close()); answer(config, packed.Bytes()) != want {
		t.Error("gzip changes the answer")
	}
}

// The audit log holds the Secret, and the configuration opens it.
func TestLogsAndKeysShowNoSecretUnasked(t *testing.T) {
	story, out := fixtures.Unpack(t, "story/namespace"), t.TempDir()
	planted := []string{"CANARY", "Q0FOQVJZ", "YWFhYWFh", "octal"}
	for i, command := range []string{
		"compare --show-values --format html", "diff --heads --show-values", "timeline --show-values", "wal --show-values",
		"verify", "inspect", "recover", "undelete --namespace payments --manifests " + out + "/m",
		"undelete --anonymize --namespace payments --manifests " + out + "/a", "timeline --anonymize", "compare --anonymize",
	} {
		result := invoke(t, append(strings.Fields(command), story+"/m1", story+"/backup.db", "--limit", "0",
			"--logs", story+"/audit.log", "--encryption-config", story+"/encryption.yaml")...)
		text, hidden := result.out+result.err, planted
		if i == 7 {
			text += string(read(t, out+"/m"))
		} else if i > 7 {
			hidden = append(hidden, "payments", "farah", "node-c", "example.com", "kubelet", story)
		}
		if at := slices.IndexFunc(hidden, func(word string) bool { return strings.Contains(text, word) }); at >= 0 {
			t.Errorf("%s shows %q", command, hidden[at])
		} else if result.code == exitCannotRun {
			t.Errorf("%s: %s", command, result.err)
		}
	}
}
