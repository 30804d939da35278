package bolt

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
)

// Revision returns the store's current revision as etcd finds it at start: that of the last record
// or of the last compaction, whichever is higher, and 1 for a store that was never written to.
// known is false, and revision 0, if damage hides the last record or the meta bucket.
//
// It reads only a few pages, so it says nothing about the rest of the file. If a meta page is
// unusable (see [OneMeta]), the revision is that of the commit that the other describes.
func (db *DB) Revision(ctx context.Context) (revision int64, known bool, err error) {
	keys, hasKeys := db.bucket("key")
	meta, hasMeta := db.bucket("meta")
	if !hasKeys || !hasMeta {
		return 0, false, nil
	}
	var state State
	known = true
	walker := db.file.NewWalker()
	walker.OnFault = func(page.Fault) { known = false }
	walker.Visit = func(item page.Item) error {
		known = state.readMeta(item.Key, item.Value) && known
		return nil
	}
	if err := walker.Bucket(ctx, meta); err != nil {
		return 0, false, err
	}
	var last Record
	walker.From = []byte{0xff} // above every revision, so that only the last leaf is read
	walker.VisitLeaf = func(leaf *page.Node) error {
		if leaf.Len() > 0 && last.decode(leaf, leaf.Len()-1) != nil {
			known = false
		}
		return nil
	}
	if err := walker.Bucket(ctx, keys); err != nil || !known {
		return 0, false, err
	}
	return max(1, last.Revision, state.ScheduledCompaction, state.FinishedCompaction), true, nil
}
