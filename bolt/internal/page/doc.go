// Package page reads raw bbolt pages. No offset or length is used before it is checked against
// the file, and no page is visited twice, so damage costs only the subtree under it.
//
// A [File] knows the page size, the byte order and the two meta pages. A [Node] is a branch or a leaf,
// with the overflow pages that continue it. A bucket is a tree of nodes, or one leaf stored inline in
// its parent. A [Walker] visits trees, and reports each unusable page as a [Fault]. The layouts are
// drawn in file.go and node.go. The package knows nothing of etcd.
//
// A Node that a Walker reaches through a tree states its own page number, its elements fill it without
// gaps, and its keys ascend within the range that its parent gives it. The methods of Node rely on
// the check of its elements, and repeat none.
package page
