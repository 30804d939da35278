package page

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// FreedInUse returns the pages that a stored freelist must not name, and does: those that the trees of
// the buckets reach, the file's own, and any that it names twice. bbolt trusts the list and writes over them.
// Of the leaves, only a few headers are read.
func (f *File) FreedInUse(ctx context.Context, buckets []Item) []Fault {
	reader := readahead.New(f.Source, f.Size)
	free := f.freelist(reader)
	if len(free) == 0 {
		return nil
	}
	current := f.Current()
	used := f.links(ctx, reader, current.Root, []uint64{0, 1, current.Freelist})
	for _, bucket := range buckets {
		if bucket.IsBucket && len(bucket.Value) >= bucketHeaderSize && f.order.Uint64(bucket.Value) != 0 {
			used = f.links(ctx, reader, f.order.Uint64(bucket.Value), used)
		}
	}
	slices.Sort(used)
	slices.Sort(free)
	var faults []Fault
	owner, end := noFreelist, uint64(0)
	for i, id := range free {
		// A page is in use if it is, or overflows from, the nearest used one at or before it.
		at, isUsed := slices.BinarySearch(used, id)
		if !isUsed && used[at-1] != owner {
			owner, end = used[at-1], used[at-1]
			if header, err := f.header(reader, owner); err == nil && f.order.Uint64(header) == owner {
				end += uint64(f.order.Uint32(header[12:]))
			}
		}
		reason := "is in use, yet the stored freelist names it as free"
		switch {
		case isUsed || id <= end:
		case id >= current.HighWater:
			reason = "lies outside the db, yet the stored freelist names it"
		case i > 0 && free[i-1] == id:
			reason = "is named twice in the stored freelist"
		default:
			continue
		}
		if len(faults) == 0 || faults[len(faults)-1].Page != id {
			faults = append(faults, Fault{Page: id, Cause: Freed, Reason: reason})
		}
	}
	return faults
}

func (f *File) header(reader *readahead.Reader, id uint64) ([]byte, error) {
	return reader.Slice(int64(min(id, f.Pages()))*f.PageSize, headerSize)
}

// freelist returns the IDs on a stored freelist page. A count of 0xFFFF means that the first is the count.
func (f *File) freelist(reader *readahead.Reader) []uint64 {
	id := f.Current().Freelist
	header, err := f.header(reader, id)
	if err != nil || f.order.Uint64(header) != id || f.order.Uint16(header[8:]) != freelistFlag {
		return nil
	}
	at, count := int64(id)*f.PageSize+headerSize, uint64(f.order.Uint16(header[10:]))
	if first, err := reader.Slice(at, 8); err == nil && count == 0xFFFF {
		at, count = at+8, f.order.Uint64(first)
	}
	raw, _ := reader.Slice(at, 8*int64(min(count, f.Pages())))
	var ids []uint64
	for word := range slices.Chunk(raw, 8) {
		ids = append(ids, f.order.Uint64(word))
	}
	return ids
}

// links appends the pages of a tree, level by level. All leaves lie on one level, so the first ends the search.
func (f *File) links(ctx context.Context, reader *readahead.Reader, root uint64, used []uint64) []uint64 {
	level := []uint64{root}
	for depth := 0; len(level) > 0 && depth <= deepestTree && uint64(len(used)) <= f.Pages(); depth++ {
		used = append(used, level...)
		var next []uint64
		for _, id := range level {
			n, err := f.readNode(reader, id, nil)
			if err == nil && n.isLeaf || ctx.Err() != nil || uint64(len(next)) > f.Pages() {
				break
			}
			for i := range n.count {
				next = append(next, n.child(i))
			}
		}
		level = next
	}
	return used
}
