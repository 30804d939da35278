package compare_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
)

var (
	agedRuns = flag.Int("aged-runs", 4, "aged runs per etcd binary")
	agedSeed = flag.Uint64("aged-seed", 0, "the seed of the first aged run; each later run has the next")
)

// TestAgedAgainstRealEtcd holds the tool against clusters with purged logs and compacted dbs. A wrong
// statement fails it; how sharp the true ones are is only counted.
func TestAgedAgainstRealEtcd(t *testing.T) {
	t.Cleanup(lab.ShrinkEmbeddedSegments())
	counts := newTally()
	t.Cleanup(func() { t.Log("\n" + counts.String()) })
	for number, binary := range strings.Split(*binaries, ",") {
		config := withSmallSegments(t, binary)
		for run := range *agedRuns {
			plan := planOf(*agedSeed + uint64(number**agedRuns+run))
			t.Run(fmt.Sprintf("%s-%d-%s-%s", releaseOf(binary), plan.Seed, plan.Style, plan.Fault), func(t *testing.T) {
				t.Parallel()
				truth := stage(t, config, func(ctx context.Context, config lab.Config) (lab.AgedTruth, error) {
					return lab.StageAged(ctx, config, plan)
				})
				for _, v := range viewsOf(plan, truth) {
					counts.add(v, v.judge(t))
				}
				if t.Failed() || *keepAll {
					t.Logf("truth: %+v\nrepeat with -run AgedAgainst -aged-runs 1 -aged-seed %d -etcd=%s -keep FOLDER",
						truth, plan.Seed, binary)
				}
			})
		}
	}
}

// planOf gives each style each fault in turn. Skips come most often, as they do in real incidents.
func planOf(seed uint64) lab.Plan {
	styles := []lab.Style{lab.Kubernetes, lab.Unguarded}
	faults := []lab.Fault{
		lab.Skip, lab.None, lab.Lose, lab.Repeat, lab.Skip, lab.Alter, lab.None, lab.Revive, lab.Skip,
	}
	// The lengths have no common factor, so all pairs come up.
	return lab.Plan{Seed: seed, Style: styles[seed%uint64(len(styles))], Fault: faults[seed%uint64(len(faults))]}
}

func releaseOf(binary string) string {
	if binary == "" {
		return "embedded"
	}
	return filepath.Base(binary)
}

func withSmallSegments(t *testing.T, binary string) lab.Config {
	if binary == "" {
		return lab.Config{}
	}
	config := lab.Config{Binary: filepath.Join(t.TempDir(), "etcd"), Restorer: restorerOf(t, binary)}
	incidenttest.Must(t, lab.CopyWithSmallSegments(binary, config.Binary))
	return config
}

// restorerOf looks where fixtures/get-etcd leaves a release's etcdutl, or else its etcdctl.
func restorerOf(t *testing.T, binary string) string {
	folder, name := filepath.Split(binary)
	etcdutl := folder + strings.Replace(name, "etcd", "etcdutl", 1)
	if _, err := os.Stat(etcdutl); err == nil {
		return etcdutl
	}
	installed, err := filepath.EvalSymlinks(binary)
	incidenttest.Must(t, err)
	return filepath.Join(filepath.Dir(installed), "etcdctl")
}
