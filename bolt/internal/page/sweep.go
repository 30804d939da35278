package page

import (
	"context"
	"io"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// branch is a node, and the link that led to it.
type branch struct {
	Node
	own link
}

// leafPlace is where a leaf hangs in its tree. rank counts all leaves in key order, from 1.
type leafPlace struct{ branch, child, rank int32 }

// Sweep visits the leaves of a bucket in file order, each with its rank in key order, and reads them from
// source. It makes the checks of Bucket, and also needs branches with all leaves on one level below them.
// It returns false as soon as a check or visit does.
func (w *Walker) Sweep(ctx context.Context, bucket Item, source io.ReaderAt, visit func(rank int, leaf *Node) bool) bool {
	if !bucket.IsBucket || len(bucket.Value) < bucketHeaderSize {
		return false
	}
	branches, depth := w.lowestBranches(ctx, w.file.order.Uint64(bucket.Value))
	places := w.file.placesUnder(branches)
	w.reader = readahead.New(source, w.file.Size)
	for id, place := range places {
		if id%1024 == 0 && ctx.Err() != nil {
			return false
		} else if place.rank == 0 {
			continue
		}
		parent := &branches[place.branch]
		to := parent.link(int(place.child), &parent.own)
		if w.enter(&to, depth+1) != nil || !w.node.isLeaf || !visit(int(place.rank-1), &w.node) {
			return false
		}
	}
	return places != nil
}

// lowestBranches enters a tree level by level. It returns, in key order, the level whose first child is a leaf, or nil.
func (w *Walker) lowestBranches(ctx context.Context, root uint64) (level []branch, depth int) {
	for links := []link{{id: root}}; ; depth++ {
		level = nil
		children := uint64(0)
		for _, to := range links {
			if w.enter(&to, depth) != nil || w.node.isLeaf || ctx.Err() != nil {
				return nil, 0
			}
			if children += uint64(w.node.count); children > w.file.Pages() {
				return nil, 0
			}
			level = append(level, branch{w.node.clone(), to})
		}
		if first, err := w.file.readNode(w.reader, level[0].child(0), nil); err == nil && first.isLeaf {
			return level, depth
		}
		links = nil
		for _, parent := range level {
			for i := range parent.count {
				links = append(links, parent.link(i, &parent.own))
			}
		}
	}
}

// placesUnder returns the places of the branches' children, by page. It is nil unless each is a page of its own.
func (f *File) placesUnder(branches []branch) []leafPlace {
	if branches == nil {
		return nil
	}
	places, rank := make([]leafPlace, f.Pages()), int32(0)
	for at := range branches {
		for i := range branches[at].count {
			id := branches[at].child(i)
			if rank++; id >= f.Pages() || places[id].rank != 0 {
				return nil
			}
			places[id] = leafPlace{int32(at), int32(i), rank}
		}
	}
	return places
}
