package model

import (
	"bytes"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// etcd keeps a user's permissions in a red-black interval tree (pkg/adt), ordered by their first key.
// The shape of that tree decides one thing: whether a range with its key above its range_end is
// permitted. The search wants a permission that holds the key, but gives up on the whole subtree
// under any that starts between range_end and the key. With permissions on /a/, /b/ and /c/:
//
//	    /b/        delete [/c/9, /b/1) is permitted
//	   /   \       delete [/c/9, /a/1) is denied, because the search stops at /b/
//	/a/     /c/

// treeFinds reports whether etcd permits a span that IsEmpty, given that a permission holds its key.
func (a *Auth) treeFinds(roles []string, span request.Span, wanted access) Truth {
	var tree *intervalNode
	var mayStop, shapeIsOpen bool
	starts := map[string]bool{}
	for _, role := range roles {
		for _, p := range a.Roles[role] {
			if accessOf(p)&wanted == 0 {
				continue
			}
			tree = tree.with(spanOf(p))
			tree.isRed = false
			mayStop = mayStop || stopsSearch(spanOf(p), span)
			// The order of equal keys differs between releases.
			shapeIsOpen = shapeIsOpen || starts[string(p.Key)] || !isValid(p)
			starts[string(p.Key)] = true
		}
		for held := range a.unsettled {
			if held.role == role {
				shapeIsOpen = true
				mayStop = mayStop || stopsSearch(request.Span{Key: []byte(held.key), End: []byte(held.end)}, span)
			}
		}
	}
	switch {
	case !mayStop:
		return Yes
	case shapeIsOpen:
		return Maybe
	}
	return truthOf(tree.finds(span))
}

// stopsSearch reports whether the search for span gives up at a permission on held.
func stopsSearch(held, span request.Span) bool {
	startsBetween := bytes.Compare(span.End, held.Key) <= 0 && bytes.Compare(held.Key, span.Key) <= 0
	return startsBetween && !held.Contains(span.Key)
}

// intervalNode is a red-black tree of spans. nil is the empty tree.
type intervalNode struct {
	span     request.Span
	isRed    bool
	children [2]*intervalNode
}

func (n *intervalNode) finds(span request.Span) bool {
	if n == nil || stopsSearch(n.span, span) {
		return false
	}
	return n.span.Contains(span.Key) || n.children[0].finds(span) || n.children[1].finds(span)
}

func (n *intervalNode) red() bool { return n != nil && n.isRed }

// with inserts span and returns the new root, which the caller must colour black. It rebalances as
// in Cormen et al., chapter 13, which etcd follows: other methods give other shapes.
func (n *intervalNode) with(span request.Span) *intervalNode {
	if n == nil {
		return &intervalNode{span: span, isRed: true}
	}
	near, far := 0, 1
	if bytes.Compare(span.Key, n.span.Key) >= 0 {
		near, far = 1, 0
	}
	child, uncle := n.children[near].with(span), n.children[far]
	n.children[near] = child
	hasRedChild := child.children[0].red() || child.children[1].red()
	switch {
	case !child.isRed || !hasRedChild:
		return n
	case uncle.red():
		n.isRed, child.isRed, uncle.isRed = true, false, false
		return n
	case child.children[far].red():
		n.children[near] = child.raise(far)
	}
	top := n.raise(near)
	n.isRed, top.isRed = true, false
	return top
}

// raise rotates one child of n into its place, and returns that child.
func (n *intervalNode) raise(which int) *intervalNode {
	child := n.children[which]
	n.children[which], child.children[1-which] = child.children[1-which], n
	return child
}
