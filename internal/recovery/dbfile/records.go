package dbfile

import (
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// addRecords fills the key bucket.
func (s *Contents) addRecords(bucket *tree) (err error) {
	var stored mvccpb.KeyValue
	var encoded []byte
	for position := range s.Keys.Len() {
		if !s.survives(position) {
			continue
		}
		record := s.Keys.At(position)
		key := revisionKey(record.Revision, int64(record.Sub))
		stored = mvccpb.KeyValue{Key: s.Keys.Table.Key(record.Key)}
		if record.Tombstone {
			key = append(key, 't')
		} else {
			stored.CreateRevision, stored.ModRevision = record.Create, record.Revision
			stored.Version, stored.Lease = record.Version, record.Lease
			if stored.Value, err = s.Keys.Table.Value(record); err != nil {
				return err
			}
		}
		if encoded, err = (proto.MarshalOptions{}).MarshalAppend(encoded[:0], &stored); err != nil {
			return err
		}
		if err := bucket.add(key, encoded); err != nil {
			return err
		}
	}
	if s.Bump == 0 {
		return nil
	}
	// The empty row is how etcd's own bump marks the revision, and what a later one counts from.
	return bucket.add(revisionKey(s.Bump, 0), nil)
}
