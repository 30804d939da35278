package compare_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
)

var (
	binaries = flag.String("etcd",
		"", "etcd binaries for the differential tests, separated by commas; default: the embedded one")
	keep    = flag.String("keep", "", "folder in which to keep the volumes of failed differential runs")
	keepAll = flag.Bool("keep-all", false, "with -keep, also keep the runs that pass")
)

// stage tries again when a request times out on a busy machine.
func stage[Truth lab.Truth | lab.AgedTruth](
	t *testing.T, config lab.Config, run func(context.Context, lab.Config) (Truth, error),
) (truth Truth) {
	if config.Binary != "" {
		config.Flags = []string{"--bcrypt-cost=4", "--unsafe-no-fsync"}
	}
	var err error
	for range 4 {
		config.Dir = t.TempDir()
		ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
		truth, err = run(ctx, config)
		if cancel(); err == nil {
			break
		}
		t.Logf("cannot stage the run: %v", err)
	}
	t.Cleanup(func() { keepEvidence(t, config.Dir) })
	if err != nil {
		t.FailNow()
	}
	return truth
}

func keepEvidence(t *testing.T, folder string) {
	if *keep == "" || !t.Failed() && !*keepAll {
		return
	}
	kept := filepath.Join(*keep, filepath.Base(t.Name()))
	if err := errors.Join(os.RemoveAll(kept), os.CopyFS(kept, os.DirFS(folder))); err != nil {
		t.Errorf("cannot keep the evidence: %v", err)
		return
	}
	t.Logf("the evidence is in %s", kept)
}
