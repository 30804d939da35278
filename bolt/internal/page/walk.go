package page

import (
	"bytes"
	"context"
	"errors"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// A tree of this depth would hold more keys than any disk.
const deepestTree = 32

// Walker visits trees in key order and goes on past bad pages.
type Walker struct {
	Visit func(Item) error // an error ends the walk
	// VisitLeaf, if set, sees whole leaves in Visit's place. A leaf lasts until it returns.
	VisitLeaf func(*Node) error
	OnFault   func(Fault)
	From      []byte // subtrees that end before this key are passed over
	Pages     uint64 // pages reached so far
	Covered   Set    // the same pages, by their IDs

	file   *File
	reader *readahead.Reader
	seen   Set  // the first page of each node
	node   Node // the last one read
}

// NewWalker returns a Walker that reaches each page of the file at most once.
func (f *File) NewWalker() *Walker {
	return &Walker{file: f, reader: readahead.New(f.Source, f.Size), seen: f.newSet(), Covered: f.newSet()}
}

// Root walks the tree whose items are the buckets.
func (w *Walker) Root(ctx context.Context) error {
	return w.tree(ctx, &link{id: w.file.Current().Root}, 0)
}

// Bucket walks the bucket that an item of the root tree describes.
func (w *Walker) Bucket(ctx context.Context, bucket Item) error {
	if !bucket.IsBucket || len(bucket.Value) < bucketHeaderSize {
		w.OnFault(Fault{Page: bucket.Page, Reason: "holds a malformed bucket"})
		return nil
	}
	if root := w.file.order.Uint64(bucket.Value); root != 0 {
		return w.tree(ctx, &link{id: root}, 0)
	}
	inline, err := w.file.inlineNode(bucket)
	if err != nil {
		w.OnFault(Fault{Page: bucket.Page, Reason: err.Error()})
		return nil
	}
	return w.leaf(&inline)
}

func (w *Walker) tree(ctx context.Context, to *link, depth int) error {
	if err := w.enter(to, depth); err != nil {
		known, _ := errors.AsType[flaw](err)
		w.OnFault(Fault{Page: to.id, Cause: known.cause, Reason: err.Error(), Low: to.low, High: to.high})
		return nil
	}
	if w.node.isLeaf {
		return w.leaf(&w.node)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	n := w.node.clone()
	for i := range n.count {
		child := n.link(i, to)
		if child.high != nil && w.From != nil && bytes.Compare(child.high, w.From) <= 0 {
			continue
		}
		if err := w.tree(ctx, &child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *Walker) enter(to *link, depth int) error {
	id := to.id
	switch {
	case id < 2 || id >= w.file.Current().HighWater:
		return flaw{BadLink, "is referenced but lies outside the db"}
	case depth > deepestTree:
		return errors.New("lies too deep in the tree")
	case w.seen.Has(id):
		return flaw{BadLink, "is referenced twice"}
	}
	n, err := w.file.readNode(w.reader, id, w.node.bounds)
	if err != nil {
		return err
	}
	if !n.ordered(to.low, to.high) || n.count == 0 && depth > 0 {
		return errors.New("holds keys that are out of order or belong elsewhere")
	}
	w.seen.add(id)
	for offset := range min(n.pages, w.file.Pages()-id) {
		w.Covered.add(id + offset)
	}
	w.node, w.Pages = n, w.Pages+n.pages
	return nil
}

func (w *Walker) leaf(n *Node) error {
	if w.VisitLeaf != nil {
		return w.VisitLeaf(n)
	}
	for i := range n.count {
		if err := w.Visit(n.Item(i)); err != nil {
			return err
		}
	}
	return nil
}

// EveryLeaf visits each well-formed leaf in file order, whether or not a tree leads to it. except may be nil.
func (w *Walker) EveryLeaf(ctx context.Context, except Set) error {
	for id := uint64(2); id < w.file.Pages(); id++ {
		if id%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		} else if except.Has(id) {
			continue
		}
		if n, err := w.file.readNode(w.reader, id, w.node.bounds); err == nil && n.isLeaf {
			w.node = n
			if err := w.leaf(&w.node); err != nil {
				return err
			}
		}
	}
	return nil
}
