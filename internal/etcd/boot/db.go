package boot

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"io"
	"sort"
)

// The layout is drawn in bolt/internal/page.
const (
	headerSize, elementSize = 16, 16
	magic                   = 0xED0CDAED
	noFreelist              = ^uint64(0)

	branchFlag, leafFlag, metaFlag, freelistFlag = 0x01, 0x02, 0x04, 0x10

	// The system maps whole pages, so zeros follow the file up to a multiple of this.
	systemPage = 4096
	// Nothing longer is read for one key, value or page.
	longestRead = 64 << 20
	deepestTree = 64
)

type meta struct {
	problem                         string // bbolt's error, or "" if it is valid
	root, freelist, highWater, txID uint64
}

// DB is a backend as bbolt sees it: without bounds checks.
type DB struct {
	file           io.ReaderAt
	size, pageSize int64
	order          binary.ByteOrder
	// current is the meta that bbolt uses, and previous the other.
	current, previous meta
}

// OpenDB reads the meta pages. pageSize may be 0 if it is not known.
func OpenDB(file io.ReaderAt, size, pageSize int64) *DB {
	db := &DB{file: file, size: size, pageSize: max(pageSize, 512)}
	for _, db.order = range []binary.ByteOrder{binary.BigEndian, binary.LittleEndian} {
		db.current, db.previous = db.readMeta(0), db.readMeta(1)
		if db.previous.problem == "" && (db.current.problem != "" || db.previous.txID > db.current.txID) {
			db.current, db.previous = db.previous, db.current
		}
		if db.current.problem == "" {
			break
		}
	}
	return db
}

func (db *DB) readMeta(id int64) meta {
	raw := db.read(id*db.pageSize+headerSize, 64)
	if len(raw) < 64 || db.order.Uint32(raw) != magic {
		return meta{problem: "invalid database"}
	}
	sum := fnv.New64a()
	sum.Write(raw[:56])
	switch {
	case db.order.Uint32(raw[4:]) != 2:
		return meta{problem: "version mismatch"}
	case db.order.Uint64(raw[56:]) != sum.Sum64():
		return meta{problem: "checksum error"}
	}
	return meta{
		root: db.order.Uint64(raw[16:]), freelist: db.order.Uint64(raw[32:]),
		highWater: db.order.Uint64(raw[40:]), txID: db.order.Uint64(raw[48:]),
	}
}

// read returns what a mapping of the file holds there. It is short where touching more would fault.
func (db *DB) read(offset, length int64) []byte {
	mapped := (db.size + systemPage - 1) / systemPage * systemPage
	if offset < 0 || offset >= mapped {
		return nil
	}
	data := make([]byte, min(length, mapped-offset, longestRead))
	if n, _ := db.file.ReadAt(data, offset); int64(n) < min(int64(len(data)), db.size-offset) {
		return data[:n] // an I/O error faults too
	}
	return data
}

// node is a page, or the page inside an inline bucket.
type node struct {
	db              *DB
	offset          int64
	id, stated      uint64
	flags, count    int
	overflow        uint64
	data            []byte // from offset on; more is read on demand
	isBeyondTheFile bool
}

func (db *DB) page(id uint64) *node {
	if id > uint64(db.size/db.pageSize) {
		return &node{id: id, isBeyondTheFile: true}
	}
	return db.nodeAt(int64(id)*db.pageSize, id)
}

func (db *DB) nodeAt(offset int64, id uint64) *node {
	n := &node{db: db, offset: offset, id: id, data: db.read(offset, headerSize)}
	if n.isBeyondTheFile = len(n.data) < headerSize; !n.isBeyondTheFile {
		n.stated, n.overflow = db.order.Uint64(n.data), uint64(db.order.Uint32(n.data[12:]))
		n.flags, n.count = int(db.order.Uint16(n.data[8:])), int(db.order.Uint16(n.data[10:]))
	}
	return n
}

func (n *node) bytes(at, length int64) []byte {
	if len(n.data) == headerSize {
		n.data = n.db.read(n.offset, min(int64(n.overflow)+1, 16)*n.db.pageSize)
	}
	if at+length <= int64(len(n.data)) {
		return n.data[at : at+length]
	}
	return n.db.read(n.offset+at, length)
}

// element is one entry of a branch or a leaf.
type element struct {
	// key is cut where it would fault, or where no sound key is as long.
	key                []byte
	keySize            int64
	child              uint64
	isBucket           bool
	valueAt, valueSize int64 // within the node
	// faults is set if the element, or the start of its key, lies beyond the file.
	faults bool
}

func (n *node) element(i int) element {
	const longestKey = 32 << 10
	at, order := int64(headerSize+i*elementSize), n.db.order
	raw := n.bytes(at, elementSize)
	if len(raw) < elementSize {
		return element{faults: true}
	}
	e := element{child: order.Uint64(raw[8:])}
	if n.flags&branchFlag == 0 {
		e = element{isBucket: order.Uint32(raw)&1 != 0, valueSize: int64(order.Uint32(raw[12:]))}
		raw = raw[4:]
	}
	at, e.keySize = at+int64(order.Uint32(raw)), int64(order.Uint32(raw[4:]))
	e.key, e.valueAt = n.bytes(at, min(e.keySize, longestKey)), at+e.keySize
	e.faults = len(e.key) == 0 && e.keySize > 0
	return e
}

// bucketAt returns the root of the bucket that an element of a leaf describes, or nil if it is none.
func (n *node) bucketAt(e element) (root *node, isInline bool) {
	header := n.bytes(e.valueAt, min(e.valueSize, 16))
	if !e.isBucket || len(header) < 16 {
		return nil, false
	}
	if id := n.db.order.Uint64(header); id != 0 {
		return n.db.page(id), false
	}
	return n.db.nodeAt(n.offset+e.valueAt+16, n.id), true
}

// find looks a key up by binary search, as a cursor does. The leaf is nil if the key is absent, and ok is
// false if the search leaves the tree.
func (n *node) find(key string) (leaf *node, found element, ok bool) {
	for range deepestTree {
		if n.flags != leafFlag && (n.flags != branchFlag || n.count == 0) {
			break
		}
		at := sort.Search(n.count, func(i int) bool { return bytes.Compare(n.element(i).key, []byte(key)) >= 0 })
		isExact := at < n.count && string(n.element(at).key) == key
		switch {
		case n.flags == leafFlag && isExact:
			return n, n.element(at), true
		case n.flags == leafFlag:
			return nil, element{}, true
		case !isExact:
			at = max(at-1, 0)
		}
		n = n.db.page(n.element(at).child)
	}
	return nil, element{}, false
}

// bucket returns the root of a bucket, or nil if there is none.
func (db *DB) bucket(m meta, name string) (root *node, ok bool) {
	leaf, found, ok := db.page(m.root).find(name)
	if leaf == nil {
		return nil, ok
	}
	root, _ = leaf.bucketAt(found)
	return root, root != nil
}

// Index returns the consistent index that etcd would read, or false if it would stray from the tree.
func (db *DB) Index() (uint64, bool) { return db.indexOf(db.current) }

// PreviousIndex is Index for the other meta page.
func (db *DB) PreviousIndex() (uint64, bool) { return db.indexOf(db.previous) }

func (db *DB) indexOf(m meta) (uint64, bool) {
	if m.problem != "" {
		return 0, false
	}
	root, ok := db.bucket(m, "meta")
	if root == nil {
		return 0, ok
	}
	leaf, found, ok := root.find("consistent_index")
	if leaf == nil {
		return 0, ok
	}
	if value := leaf.bytes(found.valueAt, min(found.valueSize, 8)); len(value) == 8 && !found.isBucket {
		return binary.BigEndian.Uint64(value), true
	}
	return 0, false
}
