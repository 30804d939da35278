package member

import (
	"context"
	"encoding/binary"
	"hash/crc32"
)

// Hashes are the numbers that etcd's own tools print for a db.
type Hashes struct {
	// KV is `etcdctl endpoint hashkv` at Revision, which is 0 if it cannot be computed.
	KV       uint32
	Revision int64
	// Status is the hash of `etcdutl snapshot status`.
	Status    uint32
	HasStatus bool
}

// Hashes reads the db once more. revision 0 means the head.
func (m *Member) Hashes(ctx context.Context, revision int64) (Hashes, error) {
	if m.FromDigest || !m.HasKeys() || len(m.DB.History.Lost) > 0 {
		return Hashes{}, nil
	}
	keys := m.DB.History
	if revision == 0 {
		revision = keys.Head
	}
	if err := m.RequireRevision(revision); err != nil {
		return Hashes{}, err
	}
	table := crc32.MakeTable(crc32.Castagnoli)
	hashes := Hashes{Revision: revision, KV: crc32.Checksum([]byte("key"), table)}
	compacted, anyLive, position := keys.Compacted, keys.CountLive(revision) > 0, 0
	var err error
	hashes.HasStatus, err = m.DB.Store.Raw(ctx, func(bucket string, key, value []byte) error {
		if key == nil {
			hashes.Status = crc32.Update(hashes.Status, table, []byte(bucket))
			return nil
		}
		hashes.Status = crc32.Update(crc32.Update(hashes.Status, table, key), table, value)
		if bucket != "key" || len(key) < 8 {
			return nil
		}
		main := int64(binary.BigEndian.Uint64(key))
		// etcd hashes what a finished compaction would leave. The revision bump's marker is no
		// record of ours, and always counts.
		kept := main > compacted || len(value) == 0
		if len(value) > 0 && position < keys.Len() {
			kept = kept || keys.IsLive(position, revision) || !anyLive && (main != compacted || !keys.At(position).Tombstone)
			position++
		}
		if kept && main <= revision {
			hashes.KV = crc32.Update(crc32.Update(hashes.KV, table, key), table, value)
		}
		return nil
	})
	return hashes, err
}
