package rescue

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// withWholeRevisions closes the holes above the compaction point that unreachable pages fill. A record
// there is never changed or erased, so any copy of it is right, and only a missing one can mislead.
// If hasEnd is set, no revision is newer than the newest that was found.
func withWholeRevisions(tree, salvaged *keyspace.History, hasEnd bool) *keyspace.History {
	found := tree
	if salvaged != nil {
		found = keyspace.Union(tree, salvaged)
	}
	var whole []keyspace.Range
	add := func(first, last int64) {
		if n := len(whole); n > 0 && whole[n-1].Last+1 == first {
			whole[n-1].Last = last
		} else {
			whole = append(whole, keyspace.Range{First: first, Last: last})
		}
	}
	var records []*keyspace.Record
	for _, hole := range keyspace.Within(tree.Lost, keyspace.Range{First: tree.Compacted + 1, Last: math.MaxInt64}) {
		for at := found.Search(hole.First); at < found.Len() && found.At(at).Revision <= hole.Last; at += len(records) {
			revision := found.At(at).Revision
			records = found.AppendRevision(records[:0], revision)
			next := at + len(records)
			isFollowed := next < found.Len() && found.At(next).Revision == revision+1 && found.At(next).Sub == 0
			hasNoGap := int(records[len(records)-1].Sub) == len(records)-1
			// The page that is gone may have held just the end of a large transaction.
			mayGoOn := revision == hole.Last && (len(records) > 1 || len(tree.Revision(revision)) > 0)
			if hasNoGap && !mayGoOn && (isFollowed || hasEnd && next == found.Len()) {
				add(revision, revision)
			}
		}
		if hasEnd && hole.Last == math.MaxInt64 {
			add(max(hole.First, found.Head+1), hole.Last)
		}
	}
	filled := tree.Filled(whole, found, func(*keyspace.Record) bool { return true })
	if filled.FirstBreak(nil) != 0 {
		return tree
	}
	return filled
}

// hasBlankSector reports whether a value from a db goes on in a sector that reads as zeros. Only a page's first
// sector has a header, so no other check notices that it is lost.
func (r *rescuer) hasBlankSector(record *keyspace.Record) bool {
	const sectorSize, tooShortToTell = 512, 16
	if r.DB.PageSize == 0 || record.Offset%sectorSize+int64(record.Size) < sectorSize+tooShortToTell {
		return false
	}
	value, err := r.Table.Value(record)
	if r.err = cmp.Or(r.err, err); err != nil {
		return false
	}
	for sector := range slices.Chunk(value[(sectorSize-record.Offset%sectorSize)%sectorSize:], sectorSize) {
		if len(sector) >= tooShortToTell && bytes.Count(sector, []byte{0}) == len(sector) {
			return true
		}
	}
	return false
}
