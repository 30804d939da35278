package bolt

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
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

// Salvage visits every record in any leaf of the file, reachable or not, in file order and with
// repeats. Freed pages keep compacted records and writes that were never committed, so these
// records can explain a finding but prove nothing.
func (db *DB) Salvage(ctx context.Context, visit func(*Record) error) error {
	return db.SalvageOutside(ctx, Scan{}, visit)
}

// SalvageOutside is Salvage without the pages that a scan of this db has read, unless that scan met damage.
func (db *DB) SalvageOutside(ctx context.Context, scan Scan, visit func(*Record) error) error {
	walker := db.file.NewWalker()
	var record Record
	walker.VisitLeaf = func(leaf *page.Node) (err error) {
		for i := 0; i < leaf.Len() && err == nil; i++ {
			if record.decode(leaf, i) == nil {
				err = visit(&record)
			}
		}
		return err
	}
	return walker.EveryLeaf(ctx, scan.pages)
}

// SalvageRows visits every row in any leaf of the file, as Salvage does records. No leaf says which bucket it is of.
// The slices last until visit returns, and include password hashes.
func (db *DB) SalvageRows(ctx context.Context, visit func(key, value []byte) error) error {
	walker := db.file.NewWalker()
	walker.Visit = func(item page.Item) error { return visit(item.Key, item.Value) }
	return walker.EveryLeaf(ctx, nil)
}

var (
	errRevision = errors.New("has no valid revision")
	errContent  = errors.New("cannot be decoded")
)

func (r *Record) decode(leaf *page.Node, i int) error {
	key, stored := leaf.Key(i), leaf.Value(i)
	var ok bool
	r.Revision, r.Sub, ok = parseRevision(key)
	r.Tombstone = len(key) > revisionSize
	badSuffix := r.Tombstone && key[revisionSize] != 't'
	if !ok || badSuffix || leaf.IsBucket(i) {
		return errRevision
	}
	name, at := wire.Bytes(stored, 0, 1)
	created, at := wire.Number(stored, at, 2)
	modified, at := wire.Number(stored, at, 3)
	version, at := wire.Number(stored, at, 4)
	r.Key, r.CreateRevision, r.Version, r.ValueOffset = name, int64(created), int64(version), 0
	if r.Value, at = wire.Bytes(stored, at, 5); r.Value != nil {
		r.ValueOffset = leaf.End(i) - int64(len(stored)-at+len(r.Value))
	}
	lease, at := wire.Number(stored, at, 6)
	switch r.Lease = int64(lease); {
	case at != len(stored) || len(name) == 0 && len(stored) > 0:
		return errContent
	case !r.Tombstone && len(stored) > 0 && int64(modified) != r.Revision:
		return errRevision
	}
	return nil
}

func parseRevision(key []byte) (main, sub int64, ok bool) {
	if len(key) < revisionSize || len(key) > revisionSize+1 || key[8] != '_' {
		return 0, 0, false
	}
	main, sub = int64(binary.BigEndian.Uint64(key)), int64(binary.BigEndian.Uint64(key[9:]))
	// No store gets near these bounds, so only damage passes them.
	plausibleMain, plausibleSub := main >= 0 && main < Unbounded/2, sub >= 0 && sub < 1<<31
	return main, sub, plausibleMain && plausibleSub
}

func recordDamage(item page.Item, previous int64, cause error) Damage {
	damage := Damage{
		Kind: BadRecord, Page: item.Page, Offset: item.Offset, Bucket: "key",
		Reason:    fmt.Sprintf("a record on page %d %v", item.Page, cause),
		FirstLost: max(previous, 1), LastLost: Unbounded,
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
