package history

import (
	"cmp"
	"slices"
)

// Builder collects records in revision order.
type Builder struct {
	history *History
	pending []Record
	keys    []byte
	ends    []int
}

// NewBuilder starts an empty history.
func NewBuilder(catalog *Catalog) *Builder { return &Builder{history: &History{Catalog: catalog}} }

// Add appends a record and sets its Key. Keys are interned in batches, so that members that load
// side by side rarely wait for each other.
func (b *Builder) Add(record Record, key []byte) {
	b.pending, b.keys = append(b.pending, record), append(b.keys, key...)
	if b.ends = append(b.ends, len(b.keys)); len(b.ends) == 256 {
		b.flush()
	}
}

// AddInterned appends a record whose Key is set.
func (b *Builder) AddInterned(record Record) {
	if len(b.pending) > 0 {
		b.flush()
	}
	b.history.records.add(record)
}

func (b *Builder) flush() {
	b.history.Catalog.internAll(b.pending, b.keys, b.ends)
	for _, record := range b.pending {
		b.history.records.add(record)
	}
	b.pending, b.keys, b.ends = b.pending[:0], b.keys[:0], b.ends[:0]
}

// Finish returns the history. Its head is at least the compaction point and the last record.
func (b *Builder) Finish(bounds Bounds) *History {
	b.flush()
	h := b.history
	h.Compacted = max(bounds.Compacted, 1)
	if h.Head = max(bounds.Head, h.Compacted); h.Len() > 0 {
		h.Head = max(h.Head, h.At(h.Len()-1).Revision)
	}
	for _, lost := range slices.SortedFunc(slices.Values(bounds.Lost), func(a, b Range) int { return cmp.Compare(a.First, b.First) }) {
		if last := len(h.Lost) - 1; last >= 0 && lost.First-1 <= h.Lost[last].Last {
			h.Lost[last].Last = max(h.Lost[last].Last, lost.Last)
		} else {
			h.Lost = append(h.Lost, lost)
		}
	}
	return h.index()
}

// Empty returns the history of a store that was never written to.
func Empty(catalog *Catalog) *History { return NewBuilder(catalog).Finish(Bounds{}) }
