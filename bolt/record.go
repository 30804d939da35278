package bolt

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
	"github.com/etcd-forensics/etcd-forensics/internal/wire"
)

// A row of the key bucket:
//
//	key    | main revision i64 BE | '_' | sub revision i64 BE | 't', if it is a deletion |
//	value  protobuf {1 key, 2 create_revision, 3 mod_revision, 4 version, 5 value, 6 lease}
const revisionSize = 17

// Record is one put or deletion. Its slices last until the visitor returns.
type Record struct {
	Revision, Sub  int64
	Tombstone      bool
	Key, Value     []byte // Key is empty on the marker that `snapshot restore --bump-revision` adds
	CreateRevision int64
	Version        int64
	Lease          int64
	ValueOffset    int64 // where Value lies in the file
}

// Scan is what a pass over the key bucket found besides records.
type Scan struct {
	Damage []Damage
	Bytes  int64 // size of the pages that the bucket occupies
}

// Records visits the stored history in revision order.
func (db *DB) Records(ctx context.Context, visit func(*Record) error) (Scan, error) {
	var scan Scan
	bucket, ok := db.bucket("key")
	if !ok {
		scan.Damage = []Damage{{Kind: BadPage, Bucket: "key", Reason: "the key bucket cannot be found", FirstLost: 1, LastLost: Unbounded}}
		return scan, nil
	}
	walker := db.file.NewWalker()
	walker.OnFault = func(fault page.Fault) {
		damage := db.pageDamage(fault, "key")
		damage.FirstLost, damage.LastLost = lostRevisions(fault)
		scan.Damage = append(scan.Damage, damage)
	}
	var record Record
	walker.Visit = func(item page.Item) error {
		previous := record.Revision
		if err := record.decode(item); err != nil {
			scan.Damage = append(scan.Damage, recordDamage(item, previous, err))
			record.Revision = previous
			return nil
		}
		// Without a readable revision, a bad row could be anything up to the next good one.
		if last := len(scan.Damage) - 1; last >= 0 && scan.Damage[last].LastLost == Unbounded {
			scan.Damage[last].LastLost = record.Revision
		}
		return visit(&record)
	}
	err := walker.Bucket(ctx, bucket)
	scan.Bytes = int64(walker.Pages) * db.file.PageSize
	return scan, err
}

// Salvage visits every record in any leaf of the file, reachable or not, in file order and with
// repeats. Freed pages keep compacted records and writes that were never committed, so these
// records can explain a finding but prove nothing.
func (db *DB) Salvage(ctx context.Context, visit func(*Record) error) error {
	walker := db.file.NewWalker()
	var record Record
	walker.Visit = func(item page.Item) error {
		if record.decode(item) != nil {
			return nil
		}
		return visit(&record)
	}
	return walker.EveryLeaf(ctx)
}

var (
	errRevision = errors.New("has no valid revision")
	errContent  = errors.New("cannot be decoded")
)

func (r *Record) decode(item page.Item) error {
	*r = Record{Tombstone: len(item.Key) == revisionSize+1}
	var ok bool
	if r.Revision, r.Sub, ok = parseRevision(item.Key); !ok || item.IsBucket || r.Tombstone && item.Key[revisionSize] != 't' {
		return errRevision
	}
	modified := int64(0)
	s := wire.Scan(item.Value)
	for previous := 0; s.Next(); previous = s.Field {
		s.Require(s.Field > previous)
		switch s.Field {
		case 1:
			r.Key = s.Data()
		case 2:
			r.CreateRevision = s.Signed()
		case 3:
			modified = s.Signed()
		case 4:
			r.Version = s.Signed()
		case 5:
			r.Value = s.Data()
			r.ValueOffset = item.Offset + int64(cap(item.Value)-cap(r.Value))
		case 6:
			r.Lease = s.Signed()
		default:
			s.Reject()
		}
	}
	switch {
	case !s.OK() || len(r.Key) == 0 && len(item.Value) > 0:
		return errContent
	case !r.Tombstone && len(item.Value) > 0 && modified != r.Revision:
		return errRevision
	}
	return nil
}

func parseRevision(key []byte) (main, sub int64, ok bool) {
	if len(key) < revisionSize || len(key) > revisionSize+1 || key[8] != '_' {
		return 0, 0, false
	}
	main, sub = int64(binary.BigEndian.Uint64(key)), int64(binary.BigEndian.Uint64(key[9:]))
	return main, sub, main >= 0 && main < Unbounded/2 && sub >= 0 && sub < 1<<31
}

func recordDamage(item page.Item, previous int64, cause error) Damage {
	damage := Damage{
		Kind: BadRecord, Page: item.Page, Offset: item.Offset, Bucket: "key",
		Reason: fmt.Sprintf("a record on page %d %v", item.Page, cause), FirstLost: max(previous, 1), LastLost: Unbounded,
	}
	if errors.Is(cause, errContent) {
		damage.FirstLost, _, _ = parseRevision(item.Key)
		damage.LastLost = damage.FirstLost
	}
	return damage
}

func lostRevisions(fault page.Fault) (first, last int64) {
	first, last = 1, Unbounded
	if main, _, ok := parseRevision(fault.Low); ok {
		first = main
	}
	if main, sub, ok := parseRevision(fault.High); ok {
		last = main
		if sub == 0 {
			last = max(first, main-1)
		}
	}
	return first, last
}
