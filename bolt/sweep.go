package bolt

import (
	"context"
	"io"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
)

// Sweep visits the stored history in file order, for a caller who has to read the whole file anyway. The
// leaves are read from source, which holds the same bytes as the db's file. Revision order is that of the
// numbers in leaf, and within one leaf that of the visits.
//
// Sweep is low-level, and only a shortcut. It stops, and complete is false, at any damage, for a history
// that fits in one leaf, if visit returns false, or if ctx ends. [DB.Records] reads those too.
func (db *DB) Sweep(ctx context.Context, source io.ReaderAt, visit func(leaf int, record *Record) bool) (scan Scan, complete bool) {
	bucket, _ := db.bucket("key")
	walker := db.file.NewWalker()
	var record Record
	complete = walker.Sweep(ctx, bucket, source, func(rank int, leaf *page.Node) bool {
		for i := range leaf.Len() {
			if record.decode(leaf, i) != nil || !visit(rank, &record) {
				return false
			}
		}
		return true
	})
	return Scan{Bytes: int64(walker.Pages) * db.file.PageSize, pages: walker.Covered}, complete
}
