package keyspace

import (
	"encoding/binary"
	"iter"
	"slices"
	"sort"
	"sync"

	"github.com/zeebo/xxh3"
)

// Fingerprint is the fingerprint of a value. It is not keyed and must never be shown or stored.
type Fingerprint = xxh3.Uint128

// FingerprintOf fingerprints a value.
func FingerprintOf(value []byte) Fingerprint { return xxh3.Hash128(value) }

// FingerprintFrom is the inverse of Fingerprint.Bytes.
func FingerprintFrom(b [16]byte) Fingerprint {
	return Fingerprint{Hi: binary.BigEndian.Uint64(b[:]), Lo: binary.BigEndian.Uint64(b[8:])}
}

// Record is one put or deletion.
type Record struct {
	Revision, Create, Version, Lease int64
	Value                            Fingerprint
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
	isSamePlace := r.Revision == other.Revision && r.Sub == other.Sub
	isSameChange := r.Key == other.Key && r.Tombstone == other.Tombstone && r.Value == other.Value
	hasSameMetadata := r.Create == other.Create && r.Version == other.Version && r.Lease == other.Lease
	return isSamePlace && isSameChange && hasSameMetadata
}

// SameContent reports whether two records leave a key with the same value, at whatever revision. other
// may be nil, for a key that never had one.
func (r *Record) SameContent(other *Record) bool {
	if other == nil {
		return r.Tombstone
	}
	return r.Key == other.Key && r.Tombstone == other.Tombstone && r.Value == other.Value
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
	return len(b.Lost) > 0 && b.searchLost(first, last)
}

func (b *Bounds) searchLost(first, last int64) bool {
	at := sort.Search(len(b.Lost), func(i int) bool { return b.Lost[i].Last >= first })
	return first <= last && at < len(b.Lost) && b.Lost[at].First <= last
}

// History is an immutable list of records in revision order. It is safe for concurrent use.
//
// Histories with a common start can hold it once. A record's Source may therefore be the file of
// another member that has the same bytes.
type History struct {
	Bounds
	Table   *KeyTable
	keys    keyBytes // holds the key of every record
	records chunked[Record]

	previous  chunked[int32] // by position: 1 + the position of the key's record before it
	latest    []int32        // by key: 1 + the position of its last record
	live      int            // keys whose last record is a put
	hasLeases bool           // false if no record has one
	*lookups
}

// lookups are built when they are first needed.
type lookups struct {
	nextOnce, leaseOnce sync.Once
	next                []int32 // by position: the position of the key's record after it, or 0
	leased              map[int64]int

	mu      sync.Mutex
	longRun map[KeyID][]int32 // positions of keys that are too often rewritten to walk
}

// WithHead returns the same history, known to reach a later revision.
func (h *History) WithHead(head int64) *History {
	later := *h
	later.Head = max(h.Head, head)
	return &later
}

// Shared is the number of leading records that both hold as one. More may be equal.
func (h *History) Shared(other *History) int { return h.records.shared(&other.records) }

// HasLeases is false if no record has a lease.
func (h *History) HasLeases() bool { return h.hasLeases }

// before returns the key's record before the one at a position, or nil.
func (h *History) before(position int) *Record {
	if at := *h.previous.at(position); at != 0 {
		return h.At(int(at - 1))
	}
	return nil
}

// liveChange is what the record at a position does to the number of keys.
func (h *History) liveChange(position int) int {
	switch wasLive, isLive := isPut(h.before(position)), isPut(h.At(position)); {
	case isLive && !wasLive:
		return 1
	case wasLive && !isLive:
		return -1
	}
	return 0
}

func isPut(record *Record) bool { return record != nil && !record.Tombstone }

// Len is the number of records.
func (h *History) Len() int { return h.records.len }

// At returns the record at a position.
func (h *History) At(position int) *Record { return h.records.at(position) }

// KeyOf is a quicker KeyTable.Key, for one of the history's own records.
func (h *History) KeyOf(record *Record) []byte { return h.keys.key(record.Key) }

// Search returns the position of the first record at or after a revision.
func (h *History) Search(revision int64) int {
	// With one record per revision, as is usual, the position follows from the head.
	guess := int64(h.Len()-1) - (h.Head - revision)
	isInside := guess > 0 && guess < int64(h.Len())
	if isInside && h.At(int(guess)).Revision >= revision && h.At(int(guess-1)).Revision < revision {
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
func (h *History) Revision(revision int64) []*Record { return h.AppendRevision(nil, revision) }

// AppendRevision is Revision into a given list.
func (h *History) AppendRevision(records []*Record, revision int64) []*Record {
	for i := h.Search(revision); i < h.Len() && h.At(i).Revision == revision; i++ {
		records = append(records, h.At(i))
	}
	return records
}

// HasRevision reports whether writes, of which there must be some, are exactly the records of their revision.
func (h *History) HasRevision(writes []Record) bool {
	return NewView(AtRevision{History: h, Revision: writes[0].Revision - 1}).IsFollowedBy(writes)
}

// IsLive reports whether the record at a position is its key's value at a revision.
func (h *History) IsLive(position int, revision int64) bool {
	record := h.At(position)
	switch last := int(h.latest[record.Key]) - 1; {
	case record.Tombstone || record.Revision > revision:
		return false
	case last == position || revision >= h.Head:
		return last == position
	}
	h.nextOnce.Do(h.findNext)
	return h.At(int(h.next[position])).Revision > revision
}

func (h *History) findNext() {
	h.next = make([]int32, h.Len())
	for i := range h.Len() {
		if at := *h.previous.at(i); at != 0 {
			h.next[at-1] = int32(i)
		}
	}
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
	count, end := 0, h.Search(revision+1)
	if end < h.Len()/2 {
		for i := range end {
			count += h.liveChange(i)
		}
		return count
	}
	for i := end; i < h.Len(); i++ {
		count += h.liveChange(i)
	}
	return h.live - count
}

// Last returns the key's newest record at or before a revision, a deletion included, or nil.
func (h *History) Last(key KeyID, revision int64) *Record {
	if int(key) >= len(h.latest) {
		return nil
	}
	const longestWalk = 16
	for at, steps := h.latest[key], 0; at != 0; at, steps = *h.previous.at(int(at - 1)), steps+1 {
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
		for at := h.latest[key]; at != 0; at = *h.previous.at(int(at - 1)) {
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
	if record := h.Last(key, revision); isPut(record) {
		return record
	}
	return nil
}

// NewestFirst yields all records of a key.
func (h *History) NewestFirst(key KeyID) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		if int(key) >= len(h.latest) {
			return
		}
		for at := h.latest[key]; at != 0 && yield(h.At(int(at-1))); at = *h.previous.at(int(at - 1)) {
		}
	}
}

// RepeatsContent reports whether the record's key has its content at another revision too.
func (h *History) RepeatsContent(record *Record) bool {
	for other := range h.NewestFirst(record.Key) {
		if other.Revision != record.Revision && other.SameContent(record) {
			return true
		}
	}
	return false
}

// IsCertain reports whether no unreadable revision could have changed what Get returns.
func (h *History) IsCertain(key KeyID, revision int64) bool {
	since := int64(1)
	if record := h.Last(key, revision); record != nil {
		since = record.Revision
	}
	return !h.LostIn(since, revision)
}

// CountLeased is the number of keys that are attached to a lease at the head.
func (h *History) CountLeased(lease int64) int {
	h.leaseOnce.Do(func() {
		h.leased = map[int64]int{}
		for record := range h.Live(h.Head) {
			if record.Lease != 0 {
				h.leased[record.Lease]++
			}
		}
	})
	return h.leased[lease]
}
