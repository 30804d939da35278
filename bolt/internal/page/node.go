package page

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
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

// Node is a branch or leaf whose elements have been checked to lie within data.
type Node struct {
	file   *File
	data   []byte
	id     uint64
	offset int64
	count  int
	pages  uint64
	isLeaf bool
	// bounds holds where each key starts and where each value starts, and then the end.
	bounds     []uint32
	hasBuckets bool
}

// readNode reads and checks a page. The node's data lies in the buffer of through, and its bounds
// reuse spare, so it lasts until either is used again.
func (f *File) readNode(through *readahead.Reader, id uint64, spare []uint32) (Node, error) {
	if id >= f.Pages() {
		return Node{}, errors.New("lies past the end of the file")
	}
	n := Node{file: f, id: id, offset: int64(id) * f.PageSize, bounds: spare}
	first, err := through.Slice(n.offset, f.PageSize)
	if err != nil {
		return Node{}, unreadable(err)
	}
	if stated := f.order.Uint64(first); stated != id {
		if readahead.AllZero(first) {
			return Node{}, flaw{NotItself, "reads as zeros"}
		}
		return Node{}, flaw{NotItself, fmt.Sprintf("identifies itself as page %d", stated)}
	}
	if err := n.readHeader(first); err != nil {
		return Node{}, err
	}
	room := min(int64(n.pages)*f.PageSize, largestNode)
	if n.tableEnd() > room {
		return Node{}, errors.New("has more elements than fit in it")
	}
	if n.data, err = through.Slice(n.offset, n.tableEnd()); err != nil {
		return Node{}, unreadable(err)
	}
	extent, ok := n.extent()
	// bbolt allocates at most one page more than the content needs.
	if !ok || extent > room || int64(n.pages) > extent/f.PageSize+2 {
		return Node{}, errors.New("has element sizes that do not add up")
	}
	if n.data, err = through.Slice(n.offset, extent); err != nil {
		return Node{}, unreadable(err)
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

func (f *File) inlineNode(bucket Item) (Node, error) {
	n := Node{file: f, id: bucket.Page, offset: bucket.Offset + bucketHeaderSize, data: bucket.Value[bucketHeaderSize:]}
	hasLeafHeader := len(n.data) >= headerSize && n.readHeader(n.data) == nil && n.isLeaf
	if hasLeafHeader && n.tableEnd() <= int64(len(n.data)) {
		if extent, ok := n.extent(); ok && extent == int64(len(n.data)) && n.ordered(nil, nil) {
			return n, nil
		}
	}
	return Node{}, errors.New("holds a malformed inline bucket")
}

func (n *Node) readHeader(header []byte) error {
	order := n.file.order
	flags := order.Uint16(header[8:])
	n.isLeaf, n.count, n.pages = flags == leafFlag, int(order.Uint16(header[10:])), uint64(order.Uint32(header[12:]))+1
	if !n.isLeaf && (flags != branchFlag || n.count == 0) {
		return flaw{BadLink, fmt.Sprintf("is neither a branch nor a leaf (flags %#x)", flags)}
	}
	return nil
}

func (n *Node) tableEnd() int64 { return headerSize + int64(n.count)*elementSize }

// extent fills in bounds and returns the node's length. bbolt packs keys and values without gaps,
// so a changed count, position or size shows here although pages have no checksum.
func (n *Node) extent() (int64, bool) {
	table := n.data[headerSize:n.tableEnd()]
	if n.file.order == binary.BigEndian {
		table = bytes.Clone(table)
		for word := range slices.Chunk(table, 4) {
			slices.Reverse(word)
		}
	}
	bounds, next, flags := n.bounds[:0], uint64(n.tableEnd()), uint32(0)
	for at := uint64(headerSize); len(table) >= elementSize; at, table = at+elementSize, table[elementSize:] {
		front, back := binary.LittleEndian.Uint64(table), binary.LittleEndian.Uint64(table[8:])
		position, keySize, valueSize := uint32(front), uint32(front>>32), uint32(0)
		if n.isLeaf {
			flags, position, keySize, valueSize = flags|position, keySize, uint32(back), uint32(back>>32)
		}
		if at+uint64(position) != next {
			return 0, false
		}
		bounds = append(bounds, uint32(next), uint32(next)+keySize)
		next += uint64(keySize) + uint64(valueSize)
	}
	n.bounds, n.hasBuckets = append(bounds, uint32(next)), flags&bucketElement != 0
	return int64(next), true
}

// Len is the number of elements.
func (n *Node) Len() int { return n.count }

// Key returns element i's key.
func (n *Node) Key(i int) []byte { return n.data[n.bounds[2*i]:n.bounds[2*i+1]] }

// Value returns element i's value.
func (n *Node) Value(i int) []byte { return n.data[n.bounds[2*i+1]:n.bounds[2*i+2]] }

// End returns where element i's value ends in the file.
func (n *Node) End(i int) int64 { return n.offset + int64(n.bounds[2*i+2]) }

// HasBuckets reports whether any element of a leaf is a bucket.
func (n *Node) HasBuckets() bool { return n.hasBuckets }

// IsBucket reports whether element i of a leaf is a bucket.
func (n *Node) IsBucket(i int) bool { return n.hasBuckets && n.flags(i)&bucketElement != 0 }

func (n *Node) flags(i int) uint32 { return n.file.order.Uint32(n.data[headerSize+i*elementSize:]) }

// Item returns element i of a leaf.
func (n *Node) Item(i int) Item {
	return Item{
		Key: n.Key(i), Value: n.Value(i), IsBucket: n.IsBucket(i),
		Page: n.id, Offset: n.offset + int64(n.bounds[2*i+1]),
	}
}

// Rows returns the keys and values of a leaf's elements [from, to) as one run of bytes. That run does
// not show where each ends, so Rows also mixes their sizes into the running hash shape.
func (n *Node) Rows(from, to int, shape uint64) ([]byte, uint64) {
	const multiplier = 0x9e3779b97f4a7c15
	for bounds := n.bounds[2*from : 2*to+1]; len(bounds) >= 3; bounds = bounds[2:] {
		shape = bits.RotateLeft64((shape^uint64(bounds[1]-bounds[0])<<32^uint64(bounds[2]-bounds[1]))*multiplier, 31)
	}
	return n.data[n.bounds[2*from]:n.bounds[2*to]], shape
}

func (n *Node) child(i int) uint64 {
	return n.file.order.Uint64(n.data[headerSize+i*elementSize+8:])
}

// link is a page, and the keys [low, high) that its parent lets it hold. A nil bound is open.
type link struct {
	id        uint64
	low, high []byte
}

// link returns child i of a branch that was reached through own.
func (n *Node) link(i int, own *link) link {
	child := link{id: n.child(i), low: own.low, high: own.high}
	if i > 0 {
		child.low = n.Key(i)
	}
	if i+1 < n.count {
		child.high = n.Key(i + 1)
	}
	return child
}

// clone returns a copy that outlasts the next read.
func (n *Node) clone() Node {
	other := *n
	other.data, other.bounds = bytes.Clone(n.data), slices.Clone(n.bounds)
	return other
}

// ordered reports whether the keys ascend within [low, high). A nil bound is open.
func (n *Node) ordered(low, high []byte) bool {
	if n.count == 0 {
		return true
	}
	data, previous := n.data, n.Key(0)
	for bounds := n.bounds[2:]; len(bounds) >= 2; bounds = bounds[2:] {
		key := data[bounds[0]:bounds[1]]
		// The first eight bytes are the revision, which settles nearly every case.
		rises := len(key) >= 8 && len(previous) >= 8 && binary.BigEndian.Uint64(previous) < binary.BigEndian.Uint64(key)
		if !rises && bytes.Compare(previous, key) >= 0 {
			return false
		}
		previous = key
	}
	return bytes.Compare(low, n.Key(0)) <= 0 && (high == nil || bytes.Compare(previous, high) < 0)
}
