package query

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// lockQueue is the live keys that wait for an etcd lock.
type lockQueue struct {
	byKey map[keyspace.KeyID]*keyspace.Record
	byAge *btree.BTreeG[*keyspace.Record] // by create revision, and then by key
}

func newLockQueue(table *keyspace.KeyTable) *lockQueue {
	isAhead := func(a, b *keyspace.Record) bool {
		if a.Create != b.Create {
			return a.Create < b.Create
		}
		return bytes.Compare(table.Key(a.Key), table.Key(b.Key)) < 0
	}
	return &lockQueue{
		byKey: map[keyspace.KeyID]*keyspace.Record{}, byAge: btree.NewBTreeGOptions(isAhead, btree.Options{NoLocks: true}),
	}
}

// note takes a key's next record.
func (q *lockQueue) note(record *keyspace.Record) {
	if old := q.byKey[record.Key]; old != nil {
		delete(q.byKey, record.Key)
		q.byAge.Delete(old)
	}
	if !record.Tombstone {
		q.byKey[record.Key] = record
		q.byAge.Set(record)
	}
}
