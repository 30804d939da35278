package main

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

// TestScripts runs testdata/*.txtar against the real binary. Beside testscript's own commands,
// "incident NAME" unpacks a fixture into the folder NAME, and "exits N ARGS..." runs
// the tool and requires that exit code.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update,
		Setup: func(env *testscript.Env) error { env.Setenv("DATA", fixtures.Path("")); return nil },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"incident": func(ts *testscript.TestScript, _ bool, arguments []string) {
				ts.Check(fixtures.UnpackTo(filepath.Join(ts.Getenv("WORK"), arguments[0]), arguments[0]))
			},
			"exits": func(ts *testscript.TestScript, _ bool, arguments []string) {
				code := 0
				if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("etcd-forensics", arguments[1:]...)); ok {
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != arguments[0] {
					ts.Fatalf("exit code %d, want %s", code, arguments[0])
				}
			},
		},
	})
}
