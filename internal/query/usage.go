package query

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Usage is what fills a db.
type Usage struct {
	// Prefixes are largest first, and Rewritten has the keys with the most records first.
	Prefixes  []PrefixUsage
	Rewritten []KeyUsage
}

// PrefixUsage is what one prefix or Kubernetes resource takes. Bytes are those of keys and values, in
// all retained revisions.
type PrefixUsage struct {
	Prefix            []byte
	LiveKeys, Records int
	Bytes             int64
}

// KeyUsage is what one key takes.
type KeyUsage struct {
	Key     keyspace.KeyID
	Records int32
	Bytes   int64
}

// UsageOf adds up a history's records by prefix, and by key for those that have several.
func UsageOf(keys *keyspace.History) Usage {
	byPrefix := map[string]*PrefixUsage{}
	records, sizes := make([]int32, keys.Table.Len()), make([]int64, keys.Table.Len())
	for i := range keys.Len() {
		record := keys.At(i)
		key := keys.Table.Key(record.Key)
		prefix := byPrefix[string(kube.Prefix(key))]
		if prefix == nil {
			prefix = &PrefixUsage{Prefix: kube.Prefix(key)}
			byPrefix[string(prefix.Prefix)] = prefix
		}
		size := int64(len(key)) + int64(record.Size)
		prefix.Records, prefix.Bytes = prefix.Records+1, prefix.Bytes+size
		records[record.Key], sizes[record.Key] = records[record.Key]+1, sizes[record.Key]+size
		if keys.IsLive(i, keys.Head) {
			prefix.LiveKeys++
		}
	}
	var usage Usage
	for _, prefix := range byPrefix {
		usage.Prefixes = append(usage.Prefixes, *prefix)
	}
	slices.SortFunc(usage.Prefixes, func(x, y PrefixUsage) int {
		return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), bytes.Compare(x.Prefix, y.Prefix))
	})
	var rewritten []keyspace.KeyID
	for key, count := range records {
		if count > 1 {
			rewritten = append(rewritten, keyspace.KeyID(key))
		}
	}
	keys.Table.Sort(rewritten)
	slices.SortStableFunc(rewritten, func(x, y keyspace.KeyID) int { return cmp.Compare(records[y], records[x]) })
	for _, key := range rewritten {
		usage.Rewritten = append(usage.Rewritten, KeyUsage{key, records[key], sizes[key]})
	}
	return usage
}
