package space

import (
	"math/bits"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// The sizes of bbolt's headers and of a row's key, in bytes.
const pageHeader, rowHeader, revisionKey = 16, 16, 17

// rowSize is what a record takes in its page.
func rowSize(record *keyspace.Record, keyLength int) int64 {
	number := func(n int64) int64 {
		if n == 0 {
			return 0
		}
		return 1 + int64(bits.Len64(uint64(n))+6)/7
	}
	size := rowHeader + revisionKey + number(int64(keyLength)) + int64(keyLength)
	if record.Tombstone {
		return size + 1
	}
	return size + number(record.Create) + number(record.Revision) + number(record.Version) + number(record.Lease) +
		number(int64(record.Size)) + int64(record.Size)
}

// packer predicts the size of the db that `etcdctl defrag` writes. That fills a leaf to nine tenths, but always
// with two rows at least, and a leaf takes whole pages. Rows of just over half a page so take twice their size.
type packer struct {
	pageSize      int64
	leaves, pages int64
	// rows and bytes are those of the leaf that is being filled.
	rows, bytes int64
}

func (p *packer) add(rowSize int64) {
	if p.rows >= 2 && (pageHeader+p.bytes+rowSize)*10 > p.pageSize*9 {
		p.endLeaf()
	}
	p.rows, p.bytes = p.rows+1, p.bytes+rowSize
}

func (p *packer) endLeaf() {
	p.leaves, p.pages = p.leaves+1, p.pages+(pageHeader+p.bytes+p.pageSize-1)/p.pageSize
	p.rows, p.bytes = 0, 0
}

// size ends the db. otherBuckets is what all buckets but the keys' take.
func (p *packer) size(otherBuckets int64) int64 {
	// The two meta pages, the root, and the two with which a new file starts.
	const fixedPages = 5
	p.endLeaf()
	perBranch := max(p.pageSize*9/10/(rowHeader+revisionKey), 2)
	for below := p.leaves; below > 1; p.pages += below {
		below = (below + perBranch - 1) / perBranch
	}
	return (p.pages+fixedPages)*p.pageSize + otherBuckets
}
