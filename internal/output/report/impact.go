package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

// Impact counts the Kubernetes objects, or the writes to them, of one kind in one namespace.
type Impact struct {
	// Namespace is empty for objects that have none.
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Count     int    `json:"count"`
	// IsChurn is set for Leases, Events and the like, which a cluster rewrites or drops all the time.
	IsChurn bool `json:"churn"`
}

type impactKey struct {
	kube.Ref
	isChurn bool
}

// impacts counts keys. Those that are not of Kubernetes are passed over.
type impacts map[impactKey]int

func (i impacts) add(key []byte) {
	ref, isObject := kube.ParseKey(key)
	if string(key) == kube.CompactorKey {
		ref, isObject = kube.Ref{Resource: kube.CompactorKey}, true
	}
	if ref.Name = ""; isObject {
		i[impactKey{ref, kube.IsChurn(key)}]++
	}
}

// impact lists the counts by namespace and kind, with churn last. It is not limited, so that it adds up.
func (v *view) impact(counts impacts) []Impact {
	rows := []Impact{}
	for _, key := range slices.SortedFunc(maps.Keys(counts), func(a, b impactKey) int {
		return cmp.Or(falseFirst(a.isChurn, b.isChurn), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind(), b.Kind()))
	}) {
		rows = append(rows, Impact{v.policy.Segment(key.Namespace), v.policy.Kind(key.Ref), counts[key], key.isChurn})
	}
	return rows
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
