package page

import (
	"bytes"
	"context"
	"errors"

	"github.com/etcd-forensics/etcd-forensics/internal/window"
)

// A tree of this depth would hold more keys than any disk.
const deepestTree = 32

// Fault is a page that could not be used, and the keys [Low, High) that were under it.
// A nil bound is open.
type Fault struct {
	Page      uint64
	Reason    string
	Low, High []byte
}

// Walker visits trees in key order and goes on past bad pages.
type Walker struct {
	Visit   func(Item) error // an error ends the walk
	OnFault func(Fault)
	Pages   uint64 // pages reached so far

	file   *File
	reader *window.Reader
	seen   []uint64
}

// NewWalker returns a Walker that reaches each page of the file at most once.
func (f *File) NewWalker() *Walker {
	return &Walker{file: f, reader: window.New(f.Source, f.Size), seen: make([]uint64, f.Pages()/64+1)}
}

// Root walks the tree whose items are the buckets.
func (w *Walker) Root(ctx context.Context) error {
	return w.tree(ctx, w.file.Current().Root, nil, nil, 0)
}

// Bucket walks the bucket that an item of the root tree describes.
func (w *Walker) Bucket(ctx context.Context, bucket Item) error {
	if !bucket.IsBucket || len(bucket.Value) < bucketHeaderSize {
		w.OnFault(Fault{Page: bucket.Page, Reason: "holds a malformed bucket"})
		return nil
	}
	if root := w.file.order.Uint64(bucket.Value); root != 0 {
		return w.tree(ctx, root, nil, nil, 0)
	}
	inline, err := w.file.inlineNode(bucket)
	if err != nil {
		w.OnFault(Fault{Page: bucket.Page, Reason: err.Error()})
		return nil
	}
	return w.leaf(&inline)
}

func (w *Walker) tree(ctx context.Context, id uint64, low, high []byte, depth int) error {
	n, err := w.enter(id, low, high, depth)
	if err != nil {
		w.OnFault(Fault{Page: id, Reason: err.Error(), Low: low, High: high})
		return nil
	}
	if n.isLeaf {
		return w.leaf(&n)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	n.data = bytes.Clone(n.data) // the children reuse the read buffer
	for i := range n.count {
		end := high
		if i+1 < n.count {
			end = n.key(i + 1)
		}
		if i > 0 {
			low = n.key(i)
		}
		if err := w.tree(ctx, n.child(i), low, end, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *Walker) enter(id uint64, low, high []byte, depth int) (node, error) {
	switch {
	case id < 2 || id >= w.file.Current().HighWater:
		return node{}, errors.New("is referenced but lies outside the db")
	case depth > deepestTree:
		return node{}, errors.New("lies too deep in the tree")
	case id < w.file.Pages() && w.seen[id/64]&(1<<(id%64)) != 0:
		return node{}, errors.New("is referenced twice")
	}
	n, err := w.file.readNode(w.reader, id)
	if err != nil {
		return node{}, err
	}
	if !n.ordered(low, high) || n.count == 0 && depth > 0 {
		return node{}, errors.New("holds keys that are out of order or belong elsewhere")
	}
	w.seen[id/64] |= 1 << (id % 64)
	w.Pages += n.pages
	return n, nil
}

func (w *Walker) leaf(n *node) error {
	for i := range n.count {
		if err := w.Visit(n.item(i)); err != nil {
			return err
		}
	}
	return nil
}

// EveryLeaf visits each well-formed leaf in file order, whether or not a tree leads to it.
func (w *Walker) EveryLeaf(ctx context.Context) error {
	for id := uint64(2); id < w.file.Pages(); id++ {
		if id%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if n, err := w.file.readNode(w.reader, id); err == nil && n.isLeaf {
			if err := w.leaf(&n); err != nil {
				return err
			}
		}
	}
	return nil
}
