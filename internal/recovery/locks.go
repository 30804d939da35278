package recovery

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// contestedLocks finds lost writes that took a lock which someone else held on the kept side.
func contestedLocks(kept incident.Lineage, loss Loss) [][]byte {
	var locks [][]byte
	other, table := loss.From.Lineage.History, kept.History.Table
	ours := keyspace.NewView(keyspace.AtRevision{History: kept.History})
	theirs := keyspace.NewView(keyspace.AtRevision{History: other})
	for _, write := range loss.Writes {
		at := max(cmp.Or(kept.Alignment.Revision(write.Index), kept.History.Head), kept.History.Compacted)
		for record := range other.Between(write.Revision, write.Revision) {
			key := table.Key(record.Key)
			// etcd's own locks are a queue of keys that are named after their leases.
			queue, isInQueue := bytes.CutSuffix(key, fmt.Appendf(nil, "%x", uint64(record.Lease)))
			switch {
			case record.Tombstone:
			case record.Lease != 0 && isInQueue && bytes.HasSuffix(queue, []byte("/")):
				if haveOtherHolders(ours.MoveTo(at), theirs.MoveTo(write.Revision), request.Prefix(queue)) {
					locks = append(locks, queue)
				}
			case isHeldByOther(table, record, kept.History.Get(record.Key, at)):
				locks = append(locks, key)
			}
		}
	}
	return locks
}

// haveOtherHolders reports whether two views have different oldest keys in a span.
func haveOtherHolders(a, b *keyspace.View, span request.Span) bool {
	ours, theirs := a.Oldest(span), b.Oldest(span)
	return ours != nil && theirs != nil && ours.Key != theirs.Key
}

// isHeldByOther handles a lock that is one key: created under an etcd lease, or a Kubernetes Lease.
func isHeldByOther(table *keyspace.KeyTable, taken, rival *keyspace.Record) bool {
	if rival == nil {
		return false
	}
	if taken.Lease != 0 && rival.Lease != 0 {
		return taken.Version == 1 && rival.Lease != taken.Lease
	}
	return kube.IsLeaseKey(table.Key(taken.Key)) && holderOf(table, taken) != holderOf(table, rival)
}

func holderOf(table *keyspace.KeyTable, record *keyspace.Record) string {
	value, _ := table.Value(record) // one that cannot be read names no holder
	return kube.Decode(table.Key(record.Key), value).LeaseHolder()
}
