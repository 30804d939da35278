package main

import (
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
)

// m3 is 37 entries ahead of m1, and has lost one of many identical writes.
func TestAWriteLostAmongIdenticalOnesIsNoLag(t *testing.T) {
	for name, c := range map[string]struct {
		compacted, victim int
		full, digests     string
	}{
		"healthy":                      {0, 0, "consistent", "consistent"},
		"healthy, compacted":           {2963, 0, "consistent", "consistent"},
		"lost":                         {0, 3, "diverged", "inconclusive"},
		"lost, compacted at m1's head": {2963, 3, "diverged", "inconclusive"},
	} {
		folder, out, key := t.TempDir(), t.TempDir(), keyFile(t)
		cluster := synthetic.Cluster{
			Puts: 3000, HotKeys: 1, Purged: 900, Compacted: c.compacted,
			Victim: c.victim, Skips: func(put int) bool { return put == 1500 },
		}
		_, err := cluster.Write(folder)
		check(t, err)
		for _, m := range []string{"/m1", "/m3"} {
			invoke(t, "digest", folder+m, "--key-file", key, "--output", out+m)
		}
		full, digests := comparison(t, folder+"/m1", folder+"/m3"), comparison(t, out+"/m1", out+"/m3")
		if string(full.Verdict) != c.full || string(digests.Verdict) != c.digests || len(full.Suspects) > 0 {
			t.Errorf("%s: got %s, and from digests %s", name, gist(full), gist(digests))
		}
	}
}
