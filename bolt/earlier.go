package bolt

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
)

// OtherCommits returns the file as of every other commit whose list of buckets is still in it, in no
// useful order. It reads the whole file, and needs no meta page.
//
// bbolt writes no page in place, so the commit before the current one is mostly whole. But later commits
// reuse its pages, and that need not show as Damage: believe it only as far as a log bears it out.
func (db *DB) OtherCommits(ctx context.Context) ([]*DB, error) {
	var roots []uint64
	walker := db.file.NewWalker()
	walker.Visit = func(item page.Item) error {
		if item.IsBucket && string(item.Key) == "key" {
			roots = append(roots, item.Page)
		}
		return nil
	}
	if err := walker.EveryLeaf(ctx, nil); err != nil {
		return nil, err
	}
	// With long inline buckets, the list is a tree, whose root only a meta page names.
	for _, meta := range db.file.Metas {
		if meta.Valid && !slices.Contains(roots, meta.Root) {
			roots = append(roots, meta.Root)
		}
	}
	var commits []*DB
	for _, root := range roots {
		if current := db.file.Current(); current.Valid && current.Root == root {
			continue
		}
		commit := &DB{file: db.file.WithRoot(root)}
		if err := commit.readBuckets(ctx); err != nil {
			return nil, err
		}
		// The first and the last of etcd's buckets, or else it is only one leaf of such a tree.
		_, hasFirst := commit.bucket("alarm")
		if _, hasLast := commit.bucket("meta"); hasFirst && hasLast && !commit.rootLost {
			commits = append(commits, commit)
		}
	}
	return commits, nil
}
