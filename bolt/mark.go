package bolt

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
)

// Mark stands for the first Rows rows of a history. Two dbs have an equal Mark if those rows are
// the same byte for byte, however they are laid out in pages.
type Mark struct {
	Rows int
	// Sum is not keyed and can change between releases: do not publish or store it.
	Sum [16]byte
}

// Marks lets [DB.RecordsBeyond] share work between dbs. Either function may be nil.
//
// Marks is low-level: it is a speed-up for reading several members of one cluster. Where marks fall
// may change between releases. To read a history, use [DB.Records].
type Marks struct {
	// Known is asked about each mark in turn until it refuses one. It may accept only marks that
	// another db has Passed. No record is visited before the last question.
	Known func(Mark) bool
	// Passed is told each mark, up to the first damage, once all its rows are known or visited.
	Passed func(Mark)
}

// Marks fall after 16, 32, 64 … rows, and then at even steps.
const firstMark, markStep = 16, 4096

// marker makes the marks of the rows that it is given.
type marker struct {
	rows, due int
	content   xxh3.Hasher
	// sizes hashes the length of each key and value, which content alone does not fix.
	sizes uint64
}

func (m *marker) add(leaf *page.Node, from, to int) {
	var content []byte
	content, m.sizes = leaf.Rows(from, to, m.sizes)
	_, _ = m.content.Write(content)
	m.rows += to - from
}

// take returns the mark that is due.
func (m *marker) take() Mark {
	_, _ = m.content.Write(binary.LittleEndian.AppendUint64(nil, m.sizes))
	m.due += min(m.due, markStep)
	return Mark{Rows: m.rows, Sum: m.content.Sum128().Bytes()}
}
