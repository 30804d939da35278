package boot

import (
	"bytes"
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
)

const (
	unreachable = "freepages: failed to get all reachable pages "
	faultWords  = "unexpected fault address ... SIGBUS"
)

// Open is bbolt's Open: it checks the meta pages, and then reads the freelist or walks every page to
// make one. If the caller has found all keys in order, isOrdered spares reading the leaves.
func (db *DB) Open(ctx context.Context, v release.Version, isOrdered bool) Result {
	opening := Worded(v, "cannot open database at ... ", "failed to open database ... ")
	switch {
	case db.size < 2*db.pageSize:
		return dies(opening[:len(opening)-1])
	case db.current.problem != "":
		return dies(opening + db.current.problem)
	case db.current.freelist != noFreelist:
		return db.readFreelist(v)
	}
	check := &pageCheck{ctx: ctx, db: db, isLax: v.Has(release.LaxPageChecks), isOrdered: isOrdered}
	check.reached = make([]bool, db.size/db.pageSize+1)
	return check.bucket(db.page(db.current.root), true)
}

// HasFreelist reports whether the file stores its freelist, so that Open looks at no other page.
func (db *DB) HasFreelist() bool {
	return db.current.problem == "" && db.current.freelist != noFreelist
}

func (db *DB) readFreelist(v release.Version) Result {
	switch list := db.page(db.current.freelist); {
	case list.isBeyondTheFile:
		return dies(faultWords).on(list.id)
	case list.flags&freelistFlag != 0:
		return Result{}
	case v.Has(release.WritesFreelist):
		return unsure.on(list.id)
	default:
		return dies("invalid freelist page: %d", list.stated).on(list.id)
	}
}

// ReusesAtOnce reports whether a free page is overwritten before the start has read the keys. Releases
// that store the freelist commit it as they open the store, into the lowest free page.
func (db *DB) ReusesAtOnce(v release.Version, id uint64) bool {
	list := db.page(db.current.freelist)
	if !db.HasFreelist() || !v.Has(release.WritesFreelist) || list.count == 0 || list.count >= int(db.pageSize/8)-2 {
		return false
	}
	for i := range int64(list.count) {
		if raw := list.bytes(headerSize+8*i, 8); len(raw) < 8 || db.order.Uint64(raw) < id {
			return false
		}
	}
	return true
}

// pageCheck is one run of bbolt's freepages.
type pageCheck struct {
	ctx              context.Context
	db               *DB
	isLax, isOrdered bool
	reached          []bool
	// leaves are those of the bucket that is being checked.
	leaves []uint64
	doubt  Result
}

func (c *pageCheck) bucket(root *node, isTop bool) Result {
	c.leaves = nil
	result := c.reach(root, 0)
	if result.Fate == Passes && !c.isLax && !c.isOrdered {
		_, result = c.order(root, nil, nil)
	}
	if result.Fate != Passes || c.isOrdered && !isTop {
		return result
	}
	for _, id := range c.leaves {
		if result := c.inner(c.db.page(id), isTop); result.Fate != Passes {
			return result
		}
	}
	if isTop {
		return c.doubt
	}
	return Result{}
}

// inner checks the buckets that a leaf holds.
func (c *pageCheck) inner(leaf *node, isTop bool) Result {
	for i := range leaf.count {
		e := leaf.element(i)
		root, isInline := leaf.bucketAt(e)
		switch {
		case e.faults:
			return dies("").on(leaf.id)
		case e.isBucket && (root == nil || !isTop):
			// etcd nests no buckets, so a record is taken for one.
			c.doubt = unsure.on(leaf.id)
		case root != nil && !isInline:
			if result := c.bucket(root, false); result.Fate != Passes {
				return result
			}
		}
	}
	return Result{}
}

// reach marks every page of a tree.
func (c *pageCheck) reach(n *node, depth int) Result {
	if depth > deepestTree || c.ctx.Err() != nil {
		return unsure
	}
	if result := c.enter(n); result.Fate != Passes {
		return result.on(n.id)
	}
	if n.flags&branchFlag == 0 {
		c.leaves = append(c.leaves, n.id)
		return Result{}
	}
	for i := range n.count {
		if result := c.reach(c.db.page(n.element(i).child), depth+1); result.Fate != Passes {
			return result
		}
	}
	return Result{}
}

func (c *pageCheck) enter(n *node) Result {
	// bbolt maps 10 GiB. Beyond that lies other memory, or none.
	const mapping = 10 << 30
	isOneType := n.flags == branchFlag || n.flags == leafFlag || n.flags == metaFlag || n.flags == freelistFlag
	switch {
	case n.isBeyondTheFile && n.id >= uint64(mapping/c.db.pageSize):
		return dies("")
	case n.isBeyondTheFile:
		return dies(faultWords)
	case !c.isLax && n.stated != n.id:
		// What stands in the place of a page's ID may be a piece of a value.
		if n.stated > c.db.current.highWater {
			return dies("assertion failed: Page expected to be: %d, but self identifies as ...", n.id)
		}
		return dies("assertion failed: Page expected to be: %d, but self identifies as %d", n.id, n.stated)
	case !c.isLax && !isOneType:
		return dies("assertion failed: page %d: has unexpected type/flags: ...", n.id)
	case n.stated > c.db.current.highWater:
		return dies(unreachable + "(page ...: out of bounds: ...)")
	}
	for id := n.stated; id <= n.stated+n.overflow && id < uint64(len(c.reached)); id++ {
		if c.reached[id] {
			return dies(unreachable+"(page %d: multiple references...)", id)
		}
		c.reached[id] = true
	}
	switch {
	case n.overflow > 1<<22:
		// bbolt notes each of these pages in a map, for as long as its memory lasts.
		c.doubt = unsure.on(n.id)
	case n.flags&(branchFlag|leafFlag) == 0:
		return dies(unreachable+"(page %d: invalid type: ...)", n.stated)
	case n.stated != n.id || !isOneType:
		c.doubt = unsure.on(n.id)
	}
	return Result{}
}

// order checks that the keys under a page ascend within [low, high), and returns the last.
func (c *pageCheck) order(n *node, low, high []byte) (last []byte, result Result) {
	for i := range n.count {
		e := n.element(i)
		comparison := bytes.Compare(low, e.key)
		switch {
		case e.faults || c.ctx.Err() != nil:
			return nil, dies("").on(n.id)
		case comparison > 0 || comparison == 0 && i > 0 || high != nil && bytes.Compare(e.key, high) >= 0:
			if int64(len(e.key)) < e.keySize {
				return nil, dies("").on(n.id) // it dies as it prints the key
			}
			return nil, dies(unreachable + "(...key[...]=(hex)... needs to be ...)").on(n.id)
		case n.flags == leafFlag:
			low, last = e.key, e.key
			continue
		}
		end := high
		if i+1 < n.count {
			end = n.element(i + 1).key
		}
		if last, result = c.order(c.db.page(e.child), e.key, end); result.Fate != Passes {
			return nil, result
		}
		low = last
	}
	return last, Result{}
}
