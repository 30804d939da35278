package compare_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/compare"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
)

var runs = flag.Int("runs", 6, "differential runs per etcd binary; half of them get a fault")

// TestAgainstRealEtcd holds the tool against what was really done to a cluster.
func TestAgainstRealEtcd(t *testing.T) {
	var mu sync.Mutex
	tally := map[string]int{}
	t.Cleanup(func() {
		for _, outcome := range slices.Sorted(maps.Keys(tally)) {
			t.Logf("%4d %s", tally[outcome], outcome)
		}
	})
	for number, binary := range strings.Split(*binaries, ",") {
		for run := range *runs {
			seed, fault := uint64(number*10_000+run), []lab.Fault{
				lab.None, lab.Skip, lab.None, lab.Repeat, lab.None, lab.Alter,
			}[run%6]
			t.Run(fmt.Sprintf("%s-%d-%s", filepath.Base(binary), seed, fault), func(t *testing.T) {
				t.Parallel()
				truth := stage(t, lab.Config{Binary: binary},
					func(ctx context.Context, config lab.Config) (lab.Truth, error) {
						return lab.Stage(ctx, config, seed, fault)
					})
				outcome := judge(t, truth, fault)
				mu.Lock()
				defer mu.Unlock()
				tally[outcome]++
			})
		}
	}
}

func judge(t *testing.T, truth lab.Truth, fault lab.Fault) string {
	examine := func(members ...string) *compare.Result {
		result, err := compare.Members(t.Context(), members, compare.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	for _, member := range truth.Members {
		alone := examine(member)
		isVictim := fault != lab.None && strings.HasPrefix(member, truth.Victim+"=")
		if !isVictim && alone.Verdict != compare.Consistent && alone.Verdict != compare.Inconclusive {
			t.Errorf("false alarm on %s alone: %+v", member, alone)
		}
	}
	result := examine(truth.Members...)
	first := result.FirstDivergence
	switch {
	case fault == lab.None:
		isAlarm := func(f compare.Finding) bool { return f.Severity != "info" }
		if result.Verdict != compare.Consistent || slices.ContainsFunc(result.Findings, isAlarm) {
			t.Errorf("false alarm: %+v", result)
			return "healthy: FALSE ALARM"
		}
		return "healthy: consistent"
	case result.Verdict != compare.Diverged || first == nil:
		t.Errorf("missed %+v: %+v", truth, result)
		return "faulted: MISSED"
	case first.Revision < truth.Revision, first.Exact && first.Revision != truth.Revision,
		first.RaftIndex != 0 && first.RaftIndex != truth.Index,
		len(result.Suspects) > 0 && !slices.Equal(result.Suspects, []string{truth.Victim}):
		t.Errorf("%+v was located at %+v: %+v", truth, first, result)
		return "faulted: WRONG LOCATION"
	case !first.Exact:
		return "faulted: bounded"
	case first.RaftIndex == 0 || len(result.Suspects) == 0:
		return "faulted: exact revision"
	}
	return "faulted: exact revision, entry and member"
}
