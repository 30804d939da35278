package compare_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcd-forensics/etcd-forensics/compare"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
)

func TestAnotherModuleCanImportIt(t *testing.T) {
	root, err := filepath.Abs("..")
	incidenttest.Must(t, err)
	folder := t.TempDir()
	incidenttest.Must(t, os.CopyFS(folder, os.DirFS("testdata/operator")))
	sums, err := os.ReadFile("../go.sum")
	incidenttest.Must(t, errors.Join(err, os.WriteFile(folder+"/go.sum", sums, 0o600)))
	const module = "github.com/etcd-forensics/etcd-forensics"
	var output []byte
	for _, arguments := range [][]string{
		{"mod", "init", "example.com/operator"},
		{"mod", "edit", "-require", module + "@v0.0.0", "-replace", module + "=" + root},
		{"run", "-mod=mod", ".", fixtures.Path("kubernetes-aged.tar.zst")},
	} {
		var complaints strings.Builder
		command := exec.Command("go", arguments...)
		command.Dir, command.Stderr = folder, &complaints
		if output, err = command.Output(); err != nil {
			t.Fatalf("go %v: %v: %s", arguments, err, &complaints)
		}
	}
	if string(output) != "snap-7.db\n" {
		t.Errorf("it printed %q", output)
	}
}

func TestCallsOverlapAndEndWithTheirContext(t *testing.T) {
	members := []string{fixtures.Unpack(t, "kubernetes-aged")}
	want, err := compare.Backups(t.Context(), members, compare.Options{})
	incidenttest.Must(t, err)
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() {
			// The first ends at once, and the last not at all.
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*5*time.Millisecond+time.Duration(i/7)*time.Hour)
			defer cancel()
			got, err := compare.Backups(ctx, members, compare.Options{})
			isEnded := errors.Is(err, context.DeadlineExceeded)
			if i == 0 && !isEnded || !reflect.DeepEqual(got, want) && (i == 7 || !isEnded) {
				t.Errorf("call %d gave %+v: %v", i, got, err)
			}
		})
	}
	calls.Wait()
}
