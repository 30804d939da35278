package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

var update = flag.Bool("update", false, "rewrite expected outputs, schemas and generated docs")

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"etcd-forensics": main}) }

type outcome struct {
	code     int
	out, err string
}

// parsing guards cli's global help flag, which it writes to, against tests that run side by side.
var parsing sync.Mutex

func invoke(t testing.TB, arguments ...string) outcome {
	t.Helper()
	var out, err bytes.Buffer
	p := &program{streams: streams{strings.NewReader(""), &out, &err}}
	parsing.Lock()
	work := p.parse(t.Context(), arguments)
	parsing.Unlock()
	code := p.run(t.Context(), work)
	if strings.Contains(err.String(), "internal error") {
		t.Fatalf("%v: %s", arguments, &err)
	}
	return outcome{code, out.String(), err.String()}
}

// decode runs a command with JSON output and no limit, and checks it against its schema.
func decode[D any](t *testing.T, schema string, arguments ...string) (*D, int) {
	t.Helper()
	result := invoke(t, append(slices.Clone(arguments), "--format", "json", "--limit", "0")...)
	document := new(D)
	if err := json.Unmarshal([]byte(result.out), document); err != nil {
		t.Fatalf("%v: %v: %s", arguments, err, result.err)
	}
	validate(t, schema, result.out)
	return document, result.code
}

func comparison(t *testing.T, members ...string) *report.Comparison {
	t.Helper()
	c, _ := decode[report.Comparison](t, "compare", append([]string{"compare"}, members...)...)
	return c
}

func codesOf(c *report.Comparison) []string {
	var codes []string
	for _, finding := range c.Findings {
		codes = append(codes, string(finding.Code))
	}
	return codes
}

// gist is the part of a comparison that must not depend on how the evidence was packed.
func gist(c *report.Comparison) string {
	first, _ := json.Marshal(c.FirstDivergence)
	text := fmt.Sprintln(c.Verdict, string(first), c.Keys.Total, len(c.Suspects), codesOf(c))
	for _, m := range c.Members {
		text += fmt.Sprintln(*m.MemberID, *m.Revision, m.WALCheck.Result)
	}
	return text
}

func listing(t *testing.T, folder string) (text string) {
	t.Helper()
	check(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			text += fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return text
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path string, content []byte) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, content, 0o644))
	return path
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func keyFile(t *testing.T) string {
	return write(t, filepath.Join(t.TempDir(), "key"), []byte("a key that only the tests use\n"))
}

// golden holds a file in the repository against what it should be.
func golden(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		write(t, path, []byte(want))
	} else if string(read(t, path)) != want {
		t.Errorf("%s is out of date; run make generate", path)
	}
}
