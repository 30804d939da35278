package compare_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/compare"
	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
)

func only(skipped int) func(int) bool { return func(put int) bool { return put == skipped } }

// These are long enough for members to share work, which the stored incidents barely are. Each
// member takes its turn as the victim, since the first one does the work for the others.
func TestLongHistories(t *testing.T) {
	const puts = 24_000
	for name, c := range map[string]struct {
		synthetic.Cluster
		unproved, bounded bool
		showsAt           int64 // the first revision that differs, if it is not the skipped one
	}{
		"hot keys":  {Cluster: synthetic.Cluster{HotKeys: 8, ValueSize: 16}},
		"queue":     {Cluster: synthetic.Cluster{Deletes: true, ValueSize: 16, Purged: 5000}},
		"compacted": {Cluster: synthetic.Cluster{HotKeys: 500, ValueSize: 16, Compacted: 15_000}},
		"first write": {
			Cluster: synthetic.Cluster{HotKeys: 8, ValueSize: 16, Guarded: true, Skips: only(1)},
		},
		"late in a queue": {Cluster: synthetic.Cluster{Deletes: true, ValueSize: 16, Skips: only(20_002)}},
		"in a purged log": {Cluster: synthetic.Cluster{ValueSize: 16, Purged: 9000, Skips: only(16_383)}},
		"after a compaction": {
			Cluster: synthetic.Cluster{HotKeys: 500, ValueSize: 16, Compacted: 15_000, Skips: only(22_000)},
		},
		"thousands in a row": {Cluster: synthetic.Cluster{ValueSize: 16, Skips: func(put int) bool {
			return put > 5 && put < 20_000
		}}},
		"before the log": {
			Cluster: synthetic.Cluster{ValueSize: 16, Purged: 9000, Skips: only(8192)}, unproved: true,
		},
		"before identical puts end": {
			Cluster: synthetic.Cluster{
				HotKeys: 1, ValueSize: 16, Identical: 20_000, Purged: 9000, Skips: only(15_000),
			},
			unproved: true, showsAt: 20_001,
		},
		"among identical puts": {
			Cluster: synthetic.Cluster{HotKeys: 1, Purged: 9000, Skips: only(15_000)}, unproved: true, bounded: true,
		},
	} {
		for victim := 1; victim <= 3 && (victim == 1 || c.Skips != nil); victim++ {
			t.Run(fmt.Sprint(name, " on m", victim), func(t *testing.T) {
				t.Parallel()
				cluster, folder, suspects := c.Cluster, t.TempDir(), []string{}
				cluster.Puts = puts
				if c.Skips != nil {
					cluster.Victim = victim
				}
				revision, err := cluster.Write(folder)
				if err != nil {
					t.Fatal(err)
				}
				got, err := compare.Members(t.Context(), []string{folder}, compare.Options{Limit: 1})
				if err != nil {
					t.Fatal(err)
				}
				if revision = max(revision, c.showsAt); revision != 0 && !c.unproved {
					suspects = []string{fmt.Sprint("m", victim)}
				}
				switch first := got.FirstDivergence; {
				case !slices.Equal(got.Suspects, suspects):
					t.Errorf("want the suspects %v: %+v", suspects, got)
				case revision == 0:
					if got.Verdict != compare.Consistent {
						t.Errorf("false alarm: %+v", got)
					}
				case got.Verdict != compare.Diverged || first == nil:
					t.Errorf("missed revision %d: %+v", revision, got)
				case first.Exact == c.bounded, first.Revision < revision, first.Exact && first.Revision != revision,
					c.unproved && first.RaftIndex != 0:
					t.Errorf("revision %d was located at %+v", revision, first)
				}
			})
		}
	}
}
