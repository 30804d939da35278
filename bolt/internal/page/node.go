package page

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/etcd-forensics/etcd-forensics/internal/window"
)

// After the header come count elements, then the keys and values that they point at.
// pos counts from the element itself.
//
//	branch  | pos u32 | key size u32 | child page u64 |
//	leaf    | flags u32 | pos u32 | key size u32 | value size u32 |
//	bucket  | root page u64 | sequence u64 | an inline leaf, if root is 0 |
const (
	elementSize      = 16
	bucketHeaderSize = 16
	bucketElement    = 0x01
	// etcd cannot take a request this large, so only a damaged length asks for more.
	largestNode = 512 << 20
)

// Item is one key and value of a leaf. The slices last until the visitor returns.
type Item struct {
	Key, Value []byte
	IsBucket   bool
	Page       uint64
	Offset     int64 // of Value in the file
}

// node is a branch or leaf whose elements have been checked to lie within data.
type node struct {
	file   *File
	data   []byte
	id     uint64
	offset int64
	count  int
	pages  uint64
	isLeaf bool
}

func (f *File) readNode(through *window.Reader, id uint64) (node, error) {
	if id >= f.Pages() {
		return node{}, errors.New("lies past the end of the file")
	}
	n := node{file: f, id: id, offset: int64(id) * f.PageSize}
	first, err := through.Slice(n.offset, f.PageSize)
	if err != nil {
		return node{}, unreadable(err)
	}
	if stated := f.order.Uint64(first); stated != id {
		if window.AllZero(first) {
			return node{}, errors.New("reads as zeros")
		}
		return node{}, fmt.Errorf("identifies itself as page %d", stated)
	}
	if err := n.readHeader(first); err != nil {
		return node{}, err
	}
	room := min(int64(n.pages)*f.PageSize, largestNode)
	if n.tableEnd() > room {
		return node{}, errors.New("has more elements than fit in it")
	}
	if n.data, err = through.Slice(n.offset, n.tableEnd()); err != nil {
		return node{}, unreadable(err)
	}
	extent, ok := n.extent()
	// bbolt allocates at most one page more than the content needs.
	if !ok || extent > room || int64(n.pages) > extent/f.PageSize+2 {
		return node{}, errors.New("has element sizes that do not add up")
	}
	if n.data, err = through.Slice(n.offset, extent); err != nil {
		return node{}, unreadable(err)
	}
	return n, nil
}

func unreadable(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("runs past the end of the file")
	}
	// The cause is left out because it would carry a path into reports.
	return errors.New("cannot be read (I/O error)")
}

func (f *File) inlineNode(bucket Item) (node, error) {
	n := node{file: f, id: bucket.Page, offset: bucket.Offset + bucketHeaderSize, data: bucket.Value[bucketHeaderSize:]}
	if len(n.data) >= headerSize && n.readHeader(n.data) == nil && n.isLeaf && n.tableEnd() <= int64(len(n.data)) {
		if extent, ok := n.extent(); ok && extent == int64(len(n.data)) {
			return n, nil
		}
	}
	return node{}, errors.New("holds a malformed inline bucket")
}

func (n *node) readHeader(header []byte) error {
	order := n.file.order
	flags := order.Uint16(header[8:])
	n.isLeaf, n.count, n.pages = flags == leafFlag, int(order.Uint16(header[10:])), uint64(order.Uint32(header[12:]))+1
	if !n.isLeaf && (flags != branchFlag || n.count == 0) {
		return fmt.Errorf("is neither a branch nor a leaf (flags %#x)", flags)
	}
	return nil
}

func (n *node) tableEnd() int64 { return headerSize + int64(n.count)*elementSize }

// span returns where element i's key starts, where its value starts and where that ends.
func (n *node) span(i int) (key, value, end int64) {
	at := headerSize + int64(i)*elementSize
	element, order := n.data[at:at+elementSize], n.file.order
	if !n.isLeaf {
		key = at + int64(order.Uint32(element))
		value = key + int64(order.Uint32(element[4:]))
		return key, value, value
	}
	key = at + int64(order.Uint32(element[4:]))
	value = key + int64(order.Uint32(element[8:]))
	return key, value, value + int64(order.Uint32(element[12:]))
}

// extent returns the node's length. bbolt packs keys and values without gaps, so a changed count,
// position or size shows here although pages have no checksum.
func (n *node) extent() (int64, bool) {
	next := n.tableEnd()
	for i := range n.count {
		key, _, end := n.span(i)
		if key != next {
			return 0, false
		}
		next = end
	}
	return next, true
}

func (n *node) key(i int) []byte {
	key, value, _ := n.span(i)
	return n.data[key:value]
}

func (n *node) child(i int) uint64 {
	return n.file.order.Uint64(n.data[headerSize+i*elementSize+8:])
}

func (n *node) item(i int) Item {
	key, value, end := n.span(i)
	flags := n.file.order.Uint32(n.data[headerSize+i*elementSize:])
	return Item{Key: n.data[key:value], Value: n.data[value:end], IsBucket: flags&bucketElement != 0, Page: n.id, Offset: n.offset + value}
}

// ordered reports whether the keys ascend within [low, high). A nil bound is open.
func (n *node) ordered(low, high []byte) bool {
	previous := low
	for i := range n.count {
		key := n.key(i)
		if order := bytes.Compare(previous, key); order > 0 || order == 0 && i > 0 {
			return false
		}
		previous = key
	}
	return n.count == 0 || high == nil || bytes.Compare(previous, high) < 0
}
