//go:build unix

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
)

const clients = 5000

// BenchmarkScalingCrowds runs each command at one and ten times a size. Ten times the time is linear, and a
// hundred times is quadratic.
func BenchmarkScalingCrowds(b *testing.B) {
	for _, traffic := range []synthetic.Traffic{
		synthetic.RangeCompares, synthetic.SlidingCompares, synthetic.Waiters, synthetic.MissingLeases, synthetic.MissingLease,
	} {
		for _, log := range []string{"whole", "aged"} {
			for _, scale := range []int{1, 10} {
				b.Run(fmt.Sprintf("%s/%s/%dx", traffic, log, scale), func(b *testing.B) {
					folder, crowd := b.TempDir(), synthetic.Crowd{Traffic: traffic, Clients: scale * clients, Faulty: true}
					if log == "aged" {
						crowd.Purged, crowd.Compacted = crowd.Clients/10, crowd.Clients*7/10
					}
					check(b, crowd.Write(folder))
					invoke(b, "inspect", folder) // fills the page cache
					measure(b, "compare", folder)
					measure(b, "verify", filepath.Join(folder, "m3"))
					measure(b, "timeline", folder, "--election", synthetic.CrowdPrefix)
					measure(b, "wal", filepath.Join(folder, "m3"))
					measure(b, "recover", folder, "--keep", "m3")
					measure(b, "undelete", folder)
					measure(b, "inspect", folder)
				})
			}
		}
	}
}

// newFile stands for a path that does not exist yet.
const newFile = "NEW"

// measure also reports processor time, which other work on the machine disturbs less.
func measure(b *testing.B, arguments ...string) {
	b.Run(arguments[0], func(b *testing.B) {
		b.ReportAllocs()
		before := processorSeconds(b)
		for b.Loop() {
			arguments := slices.Clone(arguments)
			if at := slices.Index(arguments, newFile); at >= 0 {
				arguments[at] = filepath.Join(b.TempDir(), "output")
			}
			if result := invoke(b, arguments...); result.code > 1 {
				b.Fatalf("exit code %d: %s", result.code, result.err)
			}
		}
		b.ReportMetric((processorSeconds(b)-before)/float64(b.N), "cpu-s/op")
	})
}

func processorSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// BenchmarkScalingReleases compacts the releases of a lock too. Nearly every entry may then have written or not, and
// the search that undoes them runs to its limit.
func BenchmarkScalingReleases(b *testing.B) {
	for _, scale := range []int{1, 10} {
		b.Run(fmt.Sprintf("%dx", scale), func(b *testing.B) {
			folder, count := b.TempDir(), scale*clients
			check(b, synthetic.Crowd{Traffic: synthetic.Waiters, Clients: count, Purged: count / 10, Compacted: count * 12 / 10}.Write(folder))
			measure(b, "verify", filepath.Join(folder, "m1"))
		})
	}
}

// BenchmarkScalingValues puts a custom resource of 150 kB or 1.5 MB through each command that decodes one.
func BenchmarkScalingValues(b *testing.B) {
	arrays := func(depth, numbers int) string {
		return strings.Repeat("[", depth) + strings.Repeat("0,", numbers) + "0" + strings.Repeat("]", depth)
	}
	for _, shape := range []struct {
		name string
		spec func(size int) string
	}{
		{"wide", func(size int) string { return arrays(4, size/2) }},
		{"wide-and-deep", func(size int) string {
			return arrays(99, size/40) + `,"rest":"` + strings.Repeat("x", size/20*19) + `"`
		}},
		{"too-deep", func(size int) string { return "[" + strings.Repeat(arrays(9000, 0)+",", size/18_000) + "0]" }},
	} {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", shape.name, scale), func(b *testing.B) {
				folder := b.TempDir()
				check(b, synthetic.WriteResource(folder, shape.spec(scale*150_000)))
				m1 := filepath.Join(folder, "m1")
				invoke(b, "inspect", folder) // fills the page cache
				measure(b, "get", m1, synthetic.ResourceKey, "--rev", "2")
				measure(b, "diff", folder, "--rev", "2", "--show-values")
				measure(b, "timeline", m1, "--show-values")
				measure(b, "undelete", m1, "--manifests", newFile)
				measure(b, "usage", m1)
			})
		}
	}
}
