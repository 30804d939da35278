package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

func TestTheLockGoesToTheFirstInLine(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		var writes []write
		var line, want, got []string
		for revision := 2; revision < 300; revision++ {
			w := write{fmt.Sprint("/lock/", random.IntN(12)), "candidate", 7}
			before := slices.Clone(line)
			if at := slices.Index(line, w.key); at < 0 {
				line = append(line, w.key)
			} else if random.IntN(4) > 0 {
				line, w.value = slices.Delete(line, at, at+1), ""
			}
			if writes = append(writes, w); len(line) > 0 && (len(before) == 0 || before[0] != line[0]) {
				want = append(want, fmt.Sprint(line[0], " ", revision))
			}
		}
		in := incidenttest.Of(t, memberOf("m", keyspace.NewKeyTable(), writes...))
		for _, tenure := range successions(t, in, "/lock/")[0].Tenures {
			got = append(got, fmt.Sprintf("%s %d", in.Table.Key(tenure.Record.Key), tenure.From))
		}
		if !slices.Equal(got, want) {
			t.Errorf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}
