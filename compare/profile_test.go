package compare_test

import (
	"flag"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/compare"
)

var profiled = flag.String("evidence", "../fixtures/data/kubernetes-lost-write.tar.zst",
	"what BenchmarkMembers compares")

// BenchmarkMembers is for profiling a workload that `make bench` has generated.
func BenchmarkMembers(b *testing.B) {
	for b.Loop() {
		if _, err := compare.Members(b.Context(), []string{*profiled}, compare.Options{Limit: 10}); err != nil {
			b.Fatal(err)
		}
	}
}
