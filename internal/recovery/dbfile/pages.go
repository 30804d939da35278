package dbfile

import (
	"encoding/binary"
	"hash/fnv"
	"io"
	"slices"
)

// A bbolt file, with its numbers in the byte order of the host:
//
//	page    | id u64 | kind u16 | count u16 | further pages u32 | count elements | their keys and values |
//	leaf    element  | is a bucket u32 | offset of the key from here u32 | key size u32 | value size u32 |
//	branch  element  | offset of the key from here u32 | key size u32 | child u64 |
//	bucket  value    | root u64 | sequence u64 |
//	meta    | magic u32 | version u32 | page size u32 | 0 u32 | bucket | freelist u64 | pages u64 | txid u64 | FNV u64 |
const (
	pageSize    = 4096
	headerSize  = 16
	elementSize = 16

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10

	magic, version = 0xED0CDAED, 2

	// The two meta pages come first, and then the freelist, which is empty.
	freelistID, firstTreeID = 2, 3

	// chunkSize is how much is written at once.
	chunkSize = 1 << 20
)

// OrderOf returns the byte order that a db's meta pages show, or nil. stride is its page size.
func OrderOf(db io.ReaderAt, stride int64) binary.AppendByteOrder {
	for _, page := range []int64{0, stride} {
		var field [4]byte
		switch _, err := db.ReadAt(field[:], page+headerSize); {
		case err != nil:
		case binary.LittleEndian.Uint32(field[:]) == magic:
			return binary.LittleEndian
		case binary.BigEndian.Uint32(field[:]) == magic:
			return binary.BigEndian
		}
	}
	return nil
}

// pager lays nodes out one after the other, from firstTreeID on.
type pager struct {
	order binary.AppendByteOrder
	next  uint64
	chunk []byte
	// flush takes a full chunk, and returns an empty one.
	flush func(chunk []byte) ([]byte, error)
}

func pagesFor(size int) int { return (size + pageSize - 1) / pageSize }

func (p *pager) header(to []byte, id uint64, kind uint16, count, pages int) []byte {
	to = p.order.AppendUint16(p.order.AppendUint16(p.order.AppendUint64(to, id), kind), uint16(count))
	return p.order.AppendUint32(to, uint32(pages-1))
}

func padded(pages []byte) []byte {
	return append(pages, make([]byte, pagesFor(len(pages))*pageSize-len(pages))...)
}

// element is an entry of a node: a row of a leaf, or a branch's link to a child.
type element struct {
	keySize, valueSize int
	child              uint64
}

// node adds a node whose keys and values are in content, and returns its id.
func (p *pager) node(kind uint16, holdsBuckets bool, elements []element, content []byte) (id uint64, err error) {
	pages := pagesFor(headerSize + elementSize*len(elements) + len(content))
	id, p.next = p.next, p.next+uint64(pages)
	to, offset, flags := p.header(p.chunk, id, kind, len(elements), pages), elementSize*len(elements), uint32(0)
	if holdsBuckets {
		flags = 1
	}
	for _, e := range elements {
		if kind == leafPage {
			to = p.order.AppendUint32(to, flags)
		}
		to = p.order.AppendUint32(p.order.AppendUint32(to, uint32(offset)), uint32(e.keySize))
		if kind == leafPage {
			to = p.order.AppendUint32(to, uint32(e.valueSize))
		} else {
			to = p.order.AppendUint64(to, e.child)
		}
		offset += e.keySize + e.valueSize - elementSize
	}
	if p.chunk = padded(append(to, content...)); len(p.chunk) >= chunkSize {
		p.chunk, err = p.flush(p.chunk)
	}
	return id, err
}

func (p *pager) bucket(root uint64) []byte {
	return p.order.AppendUint64(p.order.AppendUint64(nil, root), 0)
}

// head returns the pages before firstTreeID. As in a saved snapshot, both meta pages lead to one tree.
func (p *pager) head(root uint64) (pages []byte) {
	for id := range uint64(2) {
		var meta []byte
		for _, field := range []uint32{magic, version, pageSize, 0} {
			meta = p.order.AppendUint32(meta, field)
		}
		meta = append(meta, p.bucket(root)...)
		for _, field := range []uint64{freelistID, p.next, 2 - id} {
			meta = p.order.AppendUint64(meta, field)
		}
		sum := fnv.New64a()
		sum.Write(meta)
		pages = padded(p.order.AppendUint64(append(p.header(pages, id, metaPage, 0, 1), meta...), sum.Sum64()))
	}
	return padded(p.header(pages, freelistID, freelistPage, 0, 1))
}

// tree builds a bucket from the bottom up, out of rows that come in the order of their keys.
type tree struct {
	*pager
	holdsBuckets bool
	// elements and content are the leaf that is being filled.
	elements []element
	content  []byte
	leaves   []link
}

// link is a node and its first key.
type link struct {
	key []byte
	id  uint64
}

// add copies a row into the tree.
func (t *tree) add(key, value []byte) error {
	const longest = 4 * pageSize
	size := headerSize + elementSize*len(t.elements) + len(t.content)
	held := pagesFor(size) * pageSize
	// A leaf runs on into another page rather than leave much of its last one empty.
	mayEnd := len(t.elements) > 0 && (held-size <= held/8 || held >= longest)
	if mayEnd && size+elementSize+len(key)+len(value) > held {
		if err := t.endLeaf(); err != nil {
			return err
		}
	}
	t.elements = append(t.elements, element{keySize: len(key), valueSize: len(value)})
	t.content = append(append(t.content, key...), value...)
	return nil
}

func (t *tree) endLeaf() error {
	id, err := t.node(leafPage, t.holdsBuckets, t.elements, t.content)
	leaf := link{id: id}
	if len(t.elements) > 0 {
		leaf.key = slices.Clone(t.content[:t.elements[0].keySize])
	}
	t.leaves, t.elements, t.content = append(t.leaves, leaf), t.elements[:0], t.content[:0]
	return err
}

// finish returns the root.
func (t *tree) finish() (uint64, error) {
	err := t.endLeaf()
	level := t.leaves
	for err == nil && len(level) > 1 {
		level, err = t.branches(level)
	}
	if err != nil {
		return 0, err
	}
	return level[0].id, nil
}

// branches adds the level above some nodes. It shares them out evenly, because bbolt panics when it
// rebalances under a branch with one child.
func (t *tree) branches(children []link) (parents []link, err error) {
	widest := slices.MaxFunc(children, func(a, b link) int { return len(a.key) - len(b.key) })
	most := max(4, (pageSize-headerSize)/(elementSize+len(widest.key)))
	count := (len(children) + most - 1) / most
	for i := range count {
		group := children[i*len(children)/count : (i+1)*len(children)/count]
		var elements []element
		var keys []byte
		for _, child := range group {
			elements, keys = append(elements, element{keySize: len(child.key), child: child.id}), append(keys, child.key...)
		}
		id, err := t.node(branchPage, false, elements, keys)
		if err != nil {
			return nil, err
		}
		parents = append(parents, link{group[0].key, id})
	}
	return parents, nil
}
