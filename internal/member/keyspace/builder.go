package keyspace

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
)

// Builder collects records in revision order. Keys are interned and indexed in batches, on another
// goroutine: for small records that is half the work.
type Builder struct {
	history *History
	// records also holds those that still wait in a batch, which the history does not have yet.
	records          chunked[Record]
	filling, working *batch
	worker           parallel.Task
}

// batch is the keys of consecutive records.
type batch struct {
	keys []byte
	ends []int
	ids  []KeyID
}

func (b *batch) isFull() bool {
	const mostRecords, mostBytes = 8192, 1 << 20
	return len(b.ends) == mostRecords || len(b.keys) > mostBytes
}

func (b *batch) add(key []byte) {
	b.keys = append(b.keys, key...)
	b.ends = append(b.ends, len(b.keys))
}

func (b *batch) clear() { b.keys, b.ends = b.keys[:0], b.ends[:0] }

// intern empties the batch, and returns the IDs of its keys. They last until the next call.
func (b *batch) intern(table *KeyTable) []KeyID {
	b.ids = slices.Grow(b.ids[:0], len(b.ends))[:len(b.ends)]
	table.internAll(b.keys, b.ends, b.ids)
	b.clear()
	return b.ids
}

// NewBuilder starts an empty history.
func NewBuilder(table *KeyTable) *Builder {
	return &Builder{history: &History{Table: table, lookups: &lookups{}}, filling: &batch{}, working: &batch{}}
}

// Fork starts a history with the first count records of base, most of which it shares.
func Fork(base *History, count int) *Builder {
	b := NewBuilder(base.Table)
	h := b.history
	b.records, h.previous = base.records.fork(count), base.previous.fork(count)
	h.records = b.records
	h.latest, h.live, h.hasLeases = slices.Clone(base.latest), base.live, base.hasLeases
	for i := base.Len() - 1; i >= count; i-- {
		h.latest[base.At(i).Key], h.live = *base.previous.at(i), h.live-base.liveChange(i)
	}
	return b
}

// Len is the number of records so far.
func (b *Builder) Len() int { return b.records.len }

// Add appends a record of a key, for the caller to fill in before the next call.
func (b *Builder) Add(key []byte) *Record {
	if b.filling.isFull() {
		b.worker.Wait()
		b.history.records, b.filling, b.working = b.records, b.working, b.filling
		b.worker.Start(func() { b.history.indexBatch(b.working) })
	}
	b.filling.add(key)
	return b.records.add()
}

// AddInterned appends a record whose Key is set.
func (b *Builder) AddInterned(record *Record) {
	if len(b.filling.ends) > 0 {
		b.flush()
	}
	*b.records.add() = *record
	b.history.records = b.records
	b.history.index(b.Len() - 1)
}

// truncate drops the records from a position on. All must have come through AddInterned.
func (b *Builder) truncate(count int) {
	h := b.history
	for i := h.Len() - 1; i >= count; i-- {
		h.latest[h.At(i).Key], h.live = *h.previous.at(i), h.live-h.liveChange(i)
	}
	b.records.len, h.records.len, h.previous.len, h.longRun = count, count, count, nil
}

func (b *Builder) flush() {
	b.worker.Wait()
	b.history.records = b.records
	b.history.indexBatch(b.filling)
}

// indexBatch gives the last records their keys, and empties the batch.
func (h *History) indexBatch(b *batch) {
	first := h.Len() - len(b.ends)
	for i, id := range b.intern(h.Table) {
		h.At(first + i).Key = id
		h.index(first + i)
	}
}

// index links the record at a position to the earlier ones of its key. Positions must come in order.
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
	h.keys = h.Table.snapshot()
	h.latest = h.latest[:min(len(h.latest), h.keys.places.len)]
	h.Compacted = max(bounds.Compacted, 1)
	h.Head = max(bounds.Head, h.Compacted)
	if h.Len() > 0 {
		h.Head = max(h.Head, h.At(h.Len()-1).Revision)
	}
	byFirst := func(a, b Range) int { return cmp.Compare(a.First, b.First) }
	for _, lost := range slices.SortedFunc(slices.Values(bounds.Lost), byFirst) {
		if last := len(h.Lost) - 1; last >= 0 && lost.First-1 <= h.Lost[last].Last {
			h.Lost[last].Last = max(h.Lost[last].Last, lost.Last)
		} else {
			h.Lost = append(h.Lost, lost)
		}
	}
	return h
}

// Empty returns the history of a store that was never written to.
func Empty(table *KeyTable) *History { return NewBuilder(table).Finish(Bounds{}) }
