package history

import (
	"iter"
	"slices"
	"sort"
	"sync"

	"github.com/zeebo/xxh3"
)

// Sum is the fingerprint of a value. It is not keyed and must never be shown or stored.
type Sum [16]byte

// SumOf fingerprints a value.
func SumOf(value []byte) Sum { return xxh3.Hash128(value).Bytes() }

// Record is one put or deletion.
type Record struct {
	Revision, Create, Version, Lease int64
	Value                            Sum
	// Offset and Size locate the value in Source: a position in a db, or the index of a log entry.
	Offset    int64
	Size      uint32
	Key       KeyID
	Sub       int32
	Source    uint16
	Tombstone bool
}

// Same reports whether two records are the same change at the same revision.
func (r *Record) Same(other *Record) bool {
	return r.Revision == other.Revision && r.Sub == other.Sub && r.Key == other.Key && r.Tombstone == other.Tombstone &&
		r.Value == other.Value && r.Create == other.Create && r.Version == other.Version && r.Lease == other.Lease
}

// Range is the revisions First to Last, both included.
type Range struct{ First, Last int64 }

// Bounds says which revisions a history can speak for.
type Bounds struct {
	// Compacted is the revision up to which only each key's last put is sure to remain; at least 1.
	Compacted int64
	Head      int64
	Lost      []Range // unreadable, in order
}

// LostIn reports whether any revision from first to last is unreadable.
func (b *Bounds) LostIn(first, last int64) bool {
	at := sort.Search(len(b.Lost), func(i int) bool { return b.Lost[i].Last >= first })
	return first <= last && at < len(b.Lost) && b.Lost[at].First <= last
}

// History is an immutable list of records in revision order. It is safe for concurrent use.
type History struct {
	Bounds
	Catalog *Catalog
	records chunked[Record]

	latest   []int32 // by key: 1 + the position of its last record
	previous []int32 // by position: 1 + the position of the key's record before it
	next     []int32 // by position: the position of the key's record after it, or 0

	mu      sync.Mutex
	longRun map[KeyID][]int32 // positions of keys that are too often rewritten to walk
	byLease map[int64][]int32
}

func (h *History) index() *History {
	h.latest = make([]int32, h.Catalog.Len())
	h.previous, h.next = make([]int32, h.Len()), make([]int32, h.Len())
	for i := range int32(h.Len()) {
		latest := &h.latest[h.At(int(i)).Key]
		if h.previous[i] = *latest; *latest != 0 {
			h.next[*latest-1] = i
		}
		*latest = i + 1
	}
	return h
}

// Len is the number of records.
func (h *History) Len() int { return h.records.len }

// At returns the record at a position.
func (h *History) At(position int) *Record { return h.records.at(position) }

// Search returns the position of the first record at or after a revision.
func (h *History) Search(revision int64) int {
	// With one record per revision, as is usual, the position follows from the head.
	if guess := int64(h.Len()-1) - (h.Head - revision); guess > 0 && guess < int64(h.Len()) &&
		h.At(int(guess)).Revision >= revision && h.At(int(guess-1)).Revision < revision {
		return int(guess)
	}
	return sort.Search(h.Len(), func(i int) bool { return h.At(i).Revision >= revision })
}

// Between yields the records of the revisions first to last.
func (h *History) Between(first, last int64) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for i := h.Search(first); i < h.Len() && h.At(i).Revision <= last && yield(h.At(i)); i++ {
		}
	}
}

// Revision returns the records of one revision.
func (h *History) Revision(revision int64) []*Record {
	return slices.Collect(h.Between(revision, revision))
}

// Holds reports whether writes are exactly the records of their revision.
func (h *History) Holds(writes []Record) bool {
	if len(writes) == 0 {
		return false
	}
	from := h.Search(writes[0].Revision)
	to := from + len(writes)
	if to > h.Len() || to < h.Len() && h.At(to).Revision == writes[0].Revision {
		return false
	}
	for i := range writes {
		if !writes[i].Same(h.At(from + i)) {
			return false
		}
	}
	return true
}

// IsLive reports whether the record at a position is its key's value at a revision.
func (h *History) IsLive(position int, revision int64) bool {
	record, next := h.At(position), h.next[position]
	return !record.Tombstone && record.Revision <= revision && (next == 0 || h.At(int(next)).Revision > revision)
}

// Live yields the value of every key at a revision, in revision order.
func (h *History) Live(revision int64) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for i := range h.Search(revision + 1) {
			if h.IsLive(i, revision) && !yield(h.At(i)) {
				return
			}
		}
	}
}

// CountLive is the number of keys at a revision.
func (h *History) CountLive(revision int64) int {
	count := 0
	for range h.Live(revision) {
		count++
	}
	return count
}

// Last returns the key's newest record at or before a revision, a deletion included, or nil.
func (h *History) Last(key KeyID, revision int64) *Record {
	if int(key) >= len(h.latest) {
		return nil
	}
	const longestWalk = 16
	for at, steps := h.latest[key], 0; at != 0; at, steps = h.previous[at-1], steps+1 {
		if record := h.At(int(at - 1)); record.Revision <= revision {
			return record
		}
		if steps == longestWalk || steps == 1 && h.At(int(at-1)).Version > longestWalk*longestWalk {
			run := h.runOf(key)
			if n := sort.Search(len(run), func(i int) bool { return h.At(int(run[i])).Revision > revision }); n > 0 {
				return h.At(int(run[n-1]))
			}
			break
		}
	}
	return nil
}

func (h *History) runOf(key KeyID) []int32 {
	h.mu.Lock()
	defer h.mu.Unlock()
	run, known := h.longRun[key]
	if !known {
		for at := h.latest[key]; at != 0; at = h.previous[at-1] {
			run = append(run, at-1)
		}
		slices.Reverse(run)
		if h.longRun == nil {
			h.longRun = map[KeyID][]int32{}
		}
		h.longRun[key] = run
	}
	return run
}

// Get returns the key's value at a revision, or nil if it has none.
func (h *History) Get(key KeyID, revision int64) *Record {
	if record := h.Last(key, revision); record != nil && !record.Tombstone {
		return record
	}
	return nil
}

// IsCertain reports whether no unreadable revision could have changed what Get returns.
func (h *History) IsCertain(key KeyID, revision int64) bool {
	since := int64(1)
	if record := h.Last(key, revision); record != nil {
		since = record.Revision
	}
	return !h.LostIn(since, revision)
}

// Leased returns the keys attached to a lease at a revision, in no order.
func (h *History) Leased(lease, revision int64) []KeyID {
	h.mu.Lock()
	if h.byLease == nil {
		h.byLease = map[int64][]int32{}
		for i := range h.Len() {
			if id := h.At(i).Lease; id != 0 {
				h.byLease[id] = append(h.byLease[id], int32(i))
			}
		}
	}
	positions := h.byLease[lease]
	h.mu.Unlock()
	var keys []KeyID
	for _, position := range positions {
		if h.IsLive(int(position), revision) {
			keys = append(keys, h.At(int(position)).Key)
		}
	}
	return keys
}

// FirstBreak returns the first revision above the compaction point that is absent, or whose
// records do not follow from the ones before; 0 if there is none. This needs no peer and no log.
func (h *History) FirstBreak() int64 {
	last := Record{Revision: h.Compacted}
	for i := h.Search(h.Compacted + 1); i < h.Len(); i++ {
		record := h.At(i)
		if !h.LostIn(last.Revision, record.Revision) {
			if record.Revision > last.Revision+1 {
				return last.Revision + 1
			}
			if record.Revision == last.Revision && record.Sub != last.Sub+1 || record.Revision != last.Revision && record.Sub != 0 {
				return record.Revision
			}
		}
		if !h.continuesKey(i) {
			return record.Revision
		}
		last = *record
	}
	return 0
}

func (h *History) continuesKey(position int) bool {
	record, before := h.At(position), Record{Revision: 1, Tombstone: true}
	if at := h.previous[position]; at != 0 {
		before = *h.At(int(at - 1))
	}
	switch {
	case h.LostIn(before.Revision, record.Revision) || before.Tombstone && before.Revision == h.Compacted && h.Compacted > 1:
		return true // the second: see HasDoubtfulTombstone
	case record.Tombstone:
		return !before.Tombstone
	case before.Tombstone:
		return record.Create == record.Revision && record.Version == 1
	}
	return record.Create == before.Create && record.Version == before.Version+1
}

// HasDoubtfulTombstone reports whether the key's deletion at exactly the compaction point was
// kept. If that revision also put the key again, etcd since 3.4.34 and 3.5.16 erases the put.
func (h *History) HasDoubtfulTombstone(key KeyID) bool {
	record := h.Last(key, h.Compacted)
	return record != nil && record.Tombstone && record.Revision == h.Compacted
}
