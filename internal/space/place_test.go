package space

import (
	"fmt"
	"maps"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

func TestPlaces(t *testing.T) {
	for name, c := range map[string]struct {
		patterns []string // of 1,000 keys each
		want     map[string]int
	}{
		"IDs are no places":   {[]string{"/jobs/%d/state", "/jobs/%d/log"}, map[string]int{"/jobs/": 2000}},
		"a deep prefix":       {[]string{"/app/prod/eu/logs/%d", "/app/test/%d"}, map[string]int{"/app/prod/eu/logs/": 1000, "/app/test/": 1000}},
		"beside a subtree":    {[]string{"/app/big/%d", "/app/%d"}, map[string]int{"/app/big/": 1000, "/app/ rest": 1000}},
		"other separators":    {[]string{"session:%d", "user-%d"}, map[string]int{"session:": 1000, "user-": 1000}},
		"no separators":       {[]string{"key%d", "%d"}, map[string]int{"key": 1000, " rest": 1000}},
		"beside a resource":   {[]string{"/registry/pods/shop/%d", "key%d"}, map[string]int{"pods shop": 1000, "key": 1000}},
		"a resource's folder": {[]string{"/registry/services/specs/shop/%d", "/registry/minions/%d"}, map[string]int{"services shop": 1000, "nodes ": 1000}},
	} {
		var keys [][]byte
		var sizes []int64
		for _, pattern := range c.patterns {
			for i := range 1000 {
				keys, sizes = append(keys, fmt.Appendf(nil, pattern, i)), append(sizes, 100)
			}
		}
		got := map[string]int{}
		places, placeOf := placesOf(func(i int) []byte { return keys[i] }, sizes)
		for _, at := range placeOf {
			switch p := places[at]; {
			case p.IsKubernetes():
				got[p.Resource+" "+p.Namespace]++
			case p.IsRest:
				got[p.Prefix+" rest"]++
			default:
				got[p.Prefix]++
			}
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhatMayBeOfferedForDeletion(t *testing.T) {
	of := func(resource, manager string) Owner { return Owner{Place{Ref: kube.Ref{Resource: resource}}, manager} }
	for owner, want := range map[Owner]bool{
		of("configmaps", "sync"): true, of("configmaps", "argocd\x00sync"): false, of("namespaces", "sync"): false,
		of("clusterroles", "kube-apiserver"): false, of("masterleases", ""): false,
		{Place: Place{Prefix: "/a/"}}: true, {Place: Place{Prefix: "/a/", IsRest: true}}: false, {}: false,
	} {
		if owner.canBeDeleted() != want {
			t.Errorf("%+v", owner)
		}
	}
}
