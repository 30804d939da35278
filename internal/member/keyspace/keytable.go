package keyspace

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// KeyID stands for a key within one KeyTable. Its order means nothing and differs between runs.
type KeyID uint32

const arenaBlock = 1 << 20

type keyPlace struct{ block, start, end uint32 }

// keyBytes holds the bytes of keys. It only grows and never moves anything, so a copy can be read
// without a lock for the keys that it was made with.
type keyBytes struct {
	blocks [][]byte
	used   int // of the last block
	places chunked[keyPlace]
}

func (t *keyBytes) key(id KeyID) []byte {
	place := t.places.at(int(id))
	return t.blocks[place.block][place.start:place.end:place.end]
}

func (t *keyBytes) add(key []byte) {
	if len(t.blocks) == 0 || t.used+len(key) > len(t.blocks[len(t.blocks)-1]) {
		t.blocks, t.used = append(t.blocks, make([]byte, max(arenaBlock, len(key)))), 0
	}
	last, start := len(t.blocks)-1, t.used
	t.used += copy(t.blocks[last][start:], key)
	*t.places.add() = keyPlace{uint32(last), uint32(start), uint32(t.used)}
}

// KeyTable gives each key a number. It is safe for concurrent use.
// Keys lie in large blocks and the table is open-addressed, because a Go map of millions of
// strings costs several times the memory and keeps the collector busy.
type KeyTable struct {
	mu sync.RWMutex
	keyBytes
	slots []uint64 // high half of the hash, then KeyID+1; 0 if free

	// Values reads the values of every history that uses this table.
	Values ValueStore
}

// NewKeyTable returns an empty KeyTable.
func NewKeyTable() *KeyTable { return &KeyTable{slots: make([]uint64, 1024)} }

// Value reads a record's value from the evidence.
func (t *KeyTable) Value(record *Record) ([]byte, error) { return t.Values.Read(record) }

// Len is the number of keys; every KeyID is below it.
func (t *KeyTable) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.places.len
}

// Key returns the key's bytes, which must not be changed.
func (t *KeyTable) Key(id KeyID) []byte {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.key(id)
}

func (t *KeyTable) snapshot() keyBytes {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.keyBytes
}

// Find returns the ID of a key that has been interned.
func (t *KeyTable) Find(key []byte) (KeyID, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	slot := t.slots[t.slotOf(key, hashOf(key))]
	return KeyID(slot) - 1, slot != 0
}

// Intern returns the key's ID, adding the key if it is new.
func (t *KeyTable) Intern(key []byte) KeyID {
	if id, known := t.Find(key); known {
		return id
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.intern(key, hashOf(key))
}

func hashOf(key []byte) uint64 { return xxh3.Hash(key) >> 32 }

// internAll interns the keys that lie end to end in keys, and stores their IDs in ids.
func (t *KeyTable) internAll(keys []byte, ends []int, ids []KeyID) {
	const group, slotsPerCacheLine = 64, 8
	var hashes [group]uint64
	t.mu.Lock()
	defer t.mu.Unlock()
	for first, start := 0, 0; first < len(ends); first += group {
		ends, mask := ends[first:min(first+group, len(ends))], uint64(len(t.slots)-1)
		from := start
		for i, end := range ends {
			hashes[i], from = hashOf(keys[from:end]), end
		}
		// A large table misses the cache on every key. In a loop of their own, the misses overlap.
		touched := uint64(0)
		for _, hash := range hashes[:len(ends)] {
			touched |= t.slots[hash&mask] | t.slots[(hash+slotsPerCacheLine)&mask]
		}
		runtime.KeepAlive(touched)
		for i, end := range ends {
			ids[first+i], start = t.intern(keys[start:end], hashes[i]), end
		}
	}
}

func (t *KeyTable) slotOf(key []byte, hash uint64) uint64 {
	mask := uint64(len(t.slots) - 1)
	for at := hash & mask; ; at = (at + 1) & mask {
		if slot := t.slots[at]; slot == 0 || slot>>32 == hash && bytes.Equal(t.key(KeyID(slot)-1), key) {
			return at
		}
	}
}

func (t *KeyTable) intern(key []byte, hash uint64) KeyID {
	at := t.slotOf(key, hash)
	if slot := t.slots[at]; slot != 0 {
		return KeyID(slot) - 1
	}
	t.add(key)
	t.slots[at] = hash<<32 | uint64(t.places.len)
	if t.places.len*4 > len(t.slots)*3 {
		t.grow()
	}
	return KeyID(t.places.len - 1)
}

func (t *KeyTable) grow() {
	old := t.slots
	t.slots = make([]uint64, 2*len(old))
	mask := uint64(len(t.slots) - 1)
	for _, slot := range old {
		if slot != 0 {
			at := slot >> 32 & mask
			for t.slots[at] != 0 {
				at = (at + 1) & mask
			}
			t.slots[at] = slot
		}
	}
}

// Borrow returns a function that drops the keys and the sources of values that have been added since. No history
// that was made in between may be used after it.
func (t *KeyTable) Borrow() (giveBack func()) {
	keys, slots, sources := t.keyBytes, slices.Clone(t.slots), len(t.Values.sources)
	keys.blocks, keys.places.chunks = slices.Clip(keys.blocks), slices.Clip(keys.places.chunks)
	t.keyBytes = keys
	return func() { t.keyBytes, t.slots, t.Values.sources = keys, slots, slices.Clone(t.Values.sources[:sources]) }
}

// Sort puts keys in byte order.
func (t *KeyTable) Sort(keys []KeyID) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	slices.SortFunc(keys, t.compare)
}

// Lowest returns the first count of keys in byte order; all if count is 0. It reorders keys.
func (t *KeyTable) Lowest(keys []KeyID, count int) []KeyID {
	if count == 0 || count > 1024 || count >= len(keys) {
		t.Sort(keys)
		return keys[:min(cmp.Or(count, len(keys)), len(keys))]
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	lowest := slices.SortedFunc(slices.Values(keys[:count]), t.compare)
	for _, key := range keys[count:] {
		if t.compare(key, lowest[count-1]) < 0 {
			at, _ := slices.BinarySearchFunc(lowest, key, t.compare)
			lowest = slices.Insert(lowest[:count-1], at, key)
		}
	}
	return lowest
}

func (t *KeyTable) compare(a, b KeyID) int { return bytes.Compare(t.key(a), t.key(b)) }

// InSpan returns, in byte order, every key of any history that lies in span. A range takes a pass
// over all keys: a View is for asking often.
func (t *KeyTable) InSpan(span request.Span) []KeyID {
	if len(span.End) == 0 {
		if id, ok := t.Find(span.Key); ok {
			return []KeyID{id}
		}
		return nil
	}
	var found []KeyID
	table := t.snapshot()
	for id := range KeyID(table.places.len) {
		if span.Contains(table.key(id)) {
			found = append(found, id)
		}
	}
	t.Sort(found)
	return found
}
