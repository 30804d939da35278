package bolt

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
)

// Unbounded is the LastLost of damage that reaches to the end of the history.
const Unbounded = math.MaxInt64

// DamageKind says which part of the file is affected.
type DamageKind string

// The kinds of damage.
const (
	NoMeta    DamageKind = "no-meta"   // the file is empty, or both meta pages are unusable
	OneMeta   DamageKind = "one-meta"  // the other meta page is used, which may be one commit older
	Truncated DamageKind = "truncated" // the file is shorter than its meta page says
	BadPage   DamageKind = "page"
	BadRecord DamageKind = "record"
)

// PageCause names the damage of kind BadPage that bbolt itself is sure to notice, or to make worse.
type PageCause string

// The causes. Later releases may add some.
const (
	NotItself PageCause = PageCause(page.NotItself) // the header states another page, or is zero
	BadLink   PageCause = PageCause(page.BadLink)   // a branch leads to what cannot be its child
	Freed     PageCause = PageCause(page.Freed)     // the stored freelist names a page that is not free
)

// Damage is a part of the file that could not be used.
type Damage struct {
	Kind   DamageKind
	Cause  PageCause `json:",omitempty"` // empty for other damage
	Page   uint64
	Offset int64
	Bucket string // empty if the damage is not within one bucket
	Reason string // a clause in plain words that never quotes file content
	// FirstLost and LastLost bound the revisions that cannot be read; both are 0 if there are none.
	FirstLost, LastLost int64
}

// DB is an opened backend. It is safe for concurrent use if its file is.
type DB struct {
	file    *page.File
	buckets []page.Item
	damage  []Damage // found before any bucket is entered
	// rootLost is set if buckets may exist that the root no longer leads to.
	rootLost bool
}

// Open reads the meta pages and the list of buckets.
func Open(ctx context.Context, file io.ReaderAt, size int64) (*DB, error) {
	db := &DB{file: page.Open(file, size)}
	if !db.checkMetas() {
		db.rootLost = true
		return db, nil
	}
	if err := db.readBuckets(ctx); err != nil {
		return db, err
	}
	for _, fault := range db.file.FreedInUse(ctx, db.buckets) {
		db.damage = append(db.damage, db.pageDamage(fault, ""))
	}
	return db, ctx.Err()
}

func (db *DB) readBuckets(ctx context.Context) error {
	walker := db.file.NewWalker()
	walker.OnFault = func(fault page.Fault) {
		db.rootLost = true
		db.damage = append(db.damage, db.pageDamage(fault, ""))
	}
	walker.Visit = func(item page.Item) error {
		item.Key, item.Value = bytes.Clone(item.Key), bytes.Clone(item.Value)
		db.buckets = append(db.buckets, item)
		return nil
	}
	return walker.Root(ctx)
}

// PageSize is the size of a page in bytes, or 0 if the file has nothing of bbolt about it.
func (db *DB) PageSize() int64 { return db.file.PageSize }

// Size is where the last allocated page ends. etcd reports this as the db's size, and holds it against its quota.
// The file can be longer. It is 0 if no meta page is usable.
func (db *DB) Size() int64 {
	if current := db.file.Current(); current.Valid {
		return int64(min(current.HighWater, db.file.Pages())) * db.file.PageSize
	}
	return 0
}

// IsForeign reports whether this is a sound bbolt file of some program other than etcd.
func (db *DB) IsForeign() bool {
	known := 0
	for _, name := range []string{"key", "meta", "lease", "alarm", "authUsers", "members_removed"} {
		if _, ok := db.bucket(name); ok {
			known++
		}
	}
	_, hasKeys := db.bucket("key")
	looksLikeEtcd := known > 2 || known == 2 && hasKeys
	return !db.rootLost && !looksLikeEtcd
}

func (db *DB) checkMetas() bool {
	file := db.file
	current := file.Current()
	if !current.Valid {
		reason := "both meta pages are unusable"
		if file.Size == 0 {
			reason = "the file is empty"
		}
		db.damage = append(db.damage, Damage{Kind: NoMeta, Reason: reason})
		return false
	}
	for id, meta := range file.Metas {
		if !meta.Valid {
			db.damage = append(db.damage, Damage{
				Kind: OneMeta, Page: uint64(id), Offset: int64(id) * file.PageSize,
				Reason: fmt.Sprintf(
					"meta page %d is unusable, so the other was read, which may be one commit older", id),
			})
		}
	}
	if current.HighWater > file.Pages() {
		db.damage = append(db.damage, Damage{
			Kind: Truncated, Page: file.Pages(), Offset: file.Size,
			Reason: fmt.Sprintf("the file ends after %d of its %d pages", file.Pages(), current.HighWater),
		})
	}
	if fault, bad := file.FreelistFault(); bad {
		db.damage = append(db.damage, db.pageDamage(fault, ""))
	}
	return true
}

func (db *DB) bucket(name string) (page.Item, bool) {
	for _, bucket := range db.buckets {
		if string(bucket.Key) == name {
			return bucket, true
		}
	}
	return page.Item{}, false
}

func (db *DB) pageDamage(fault page.Fault, bucket string) Damage {
	return Damage{
		Kind: BadPage, Cause: PageCause(fault.Cause),
		Page: fault.Page, Offset: int64(min(fault.Page, db.file.Pages())) * db.file.PageSize,
		Bucket: bucket, Reason: fmt.Sprintf("page %d %s", fault.Page, fault.Reason),
	}
}

// Raw visits every key and value of every bucket as stored, in order. The slices last until
// visit returns, and include password hashes. Each bucket is announced with a nil key first.
// complete is false if damage hid anything.
func (db *DB) Raw(ctx context.Context, visit func(bucket string, key, value []byte) error) (complete bool, err error) {
	complete = !db.rootLost
	walker := db.file.NewWalker()
	walker.OnFault = func(page.Fault) { complete = false }
	for _, bucket := range db.buckets {
		name := string(bucket.Key)
		if err := visit(name, nil, nil); err != nil {
			return false, err
		}
		walker.Visit = func(item page.Item) error { return visit(name, item.Key, item.Value) }
		if err := walker.Bucket(ctx, bucket); err != nil {
			return false, err
		}
	}
	return complete, nil
}
