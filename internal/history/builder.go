package history

import (
	"cmp"
	"slices"
)

// Keys are interned in batches, so that members that load side by side rarely wait for each other.
const batchSize = 256

// Builder collects records in revision order.
type Builder struct {
	history *History
	// keys and ends are those of the last records, which are not yet interned and indexed.
	keys []byte
	ends []int
}

// NewBuilder starts an empty history.
func NewBuilder(catalog *Catalog) *Builder {
	return &Builder{history: &History{Catalog: catalog, lookups: &lookups{}}}
}

// Fork starts a history with the first count records of base, most of which it shares.
func Fork(base *History, count int) *Builder {
	b := NewBuilder(base.Catalog)
	h := b.history
	h.records, h.previous = base.records.fork(count), base.previous.fork(count)
	h.latest, h.live, h.hasLeases = slices.Clone(base.latest), base.live, base.hasLeases
	for i := base.Len() - 1; i >= count; i-- {
		h.latest[base.At(i).Key], h.live = *base.previous.at(i), h.live-base.liveChange(i)
	}
	return b
}

// Len is the number of records so far.
func (b *Builder) Len() int { return b.history.Len() }

// Add appends a record of a key, for the caller to fill in before the next call.
func (b *Builder) Add(key []byte) *Record {
	if len(b.ends) == batchSize {
		b.flush()
	}
	b.keys = append(b.keys, key...)
	b.ends = append(b.ends, len(b.keys))
	return b.history.records.add()
}

// AddInterned appends a record whose Key is set.
func (b *Builder) AddInterned(record Record) {
	if len(b.ends) > 0 {
		b.flush()
	}
	*b.history.records.add() = record
	b.history.index(b.Len() - 1)
}

func (b *Builder) flush() {
	var ids [batchSize]KeyID
	h, first := b.history, b.Len()-len(b.ends)
	h.Catalog.internAll(b.keys, b.ends, &ids)
	for i := range b.ends {
		h.At(first + i).Key = ids[i]
		h.index(first + i)
	}
	b.keys, b.ends = b.keys[:0], b.ends[:0]
}

// index links the record at a position, the first that is not yet linked, to its key's others.
func (h *History) index(position int) {
	record := h.At(position)
	if int(record.Key) >= len(h.latest) {
		grown := make([]int32, max(2*int(record.Key), 1024))
		copy(grown, h.latest)
		h.latest = grown
	}
	*h.previous.add(), h.latest[record.Key] = h.latest[record.Key], int32(position+1)
	h.live, h.hasLeases = h.live+h.liveChange(position), h.hasLeases || record.Lease != 0
}

// Finish returns the history. Its head is at least the compaction point and the last record.
func (b *Builder) Finish(bounds Bounds) *History {
	b.flush()
	h := b.history
	h.keys = h.Catalog.snapshot()
	h.latest = h.latest[:min(len(h.latest), h.keys.places.len)]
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
	return h
}

// Empty returns the history of a store that was never written to.
func Empty(catalog *Catalog) *History { return NewBuilder(catalog).Finish(Bounds{}) }
