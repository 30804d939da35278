// Package keyspace holds a member's revision history in memory without its values, and answers
// what any key was at any retained revision.
//
// A value is represented by a 128-bit fingerprint and the place where it can be read again, so
// memory follows the number of records and never their size. All histories of one analysis share
// a Catalog, so their keys compare as integers.
package keyspace

import (
	"bytes"
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// KeyID stands for a key within one Catalog. Its order means nothing and differs between runs.
type KeyID uint32

// Source reads the value of a record again. It must be safe for concurrent use.
type Source func(*Record) ([]byte, error)

// ErrNoValue means that a record came from a digest.
var ErrNoValue = errors.New("a digest holds no values")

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

// KeyTable interns keys and knows where values come from. It is safe for concurrent use.
// Keys lie in large blocks and the table is open-addressed, because a Go map of millions of
// strings costs several times the memory and keeps the collector busy.
type KeyTable struct {
	mu sync.RWMutex
	keyBytes
	slots   []uint64 // high half of the hash, then KeyID+1; 0 if free
	sources []Source
}

// NewKeyTable returns an empty Catalog.
func NewKeyTable() *KeyTable {
	noValues := func(*Record) ([]byte, error) { return nil, ErrNoValue }
	return &KeyTable{slots: make([]uint64, 1024), sources: []Source{noValues}}
}

// AddSource registers a place that values are read from, and returns its Record.Source.
func (c *KeyTable) AddSource(source Source) uint16 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources = append(c.sources, source)
	return uint16(len(c.sources) - 1)
}

// Value reads a record's value from the evidence.
func (c *KeyTable) Value(record *Record) ([]byte, error) {
	c.mu.RLock()
	source := c.sources[record.Source]
	c.mu.RUnlock()
	if record.Size == 0 && record.Source != 0 {
		return nil, nil
	}
	return source(record)
}

// Len is the number of keys; every KeyID is below it.
func (c *KeyTable) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.places.len
}

// Key returns the key's bytes, which must not be changed.
func (c *KeyTable) Key(id KeyID) []byte {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.key(id)
}

func (c *KeyTable) snapshot() keyBytes {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.keyBytes
}

// Find returns the ID of a key that has been interned.
func (c *KeyTable) Find(key []byte) (KeyID, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	slot := c.slots[c.slotOf(key, hashOf(key))]
	return KeyID(slot) - 1, slot != 0
}

// Intern returns the key's ID, adding the key if it is new.
func (c *KeyTable) Intern(key []byte) KeyID {
	if id, known := c.Find(key); known {
		return id
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.intern(key, hashOf(key))
}

func hashOf(key []byte) uint64 { return xxh3.Hash(key) >> 32 }

// internAll interns the keys that lie end to end in keys, and stores their IDs in ids.
func (c *KeyTable) internAll(keys []byte, ends []int, ids []KeyID) {
	const group, slotsPerCacheLine = 64, 8
	var hashes [group]uint64
	c.mu.Lock()
	defer c.mu.Unlock()
	for first, start := 0, 0; first < len(ends); first += group {
		ends, mask := ends[first:min(first+group, len(ends))], uint64(len(c.slots)-1)
		from := start
		for i, end := range ends {
			hashes[i], from = hashOf(keys[from:end]), end
		}
		// A large table misses the cache on every key. In a loop of their own, the misses overlap.
		touched := uint64(0)
		for _, hash := range hashes[:len(ends)] {
			touched |= c.slots[hash&mask] | c.slots[(hash+slotsPerCacheLine)&mask]
		}
		runtime.KeepAlive(touched)
		for i, end := range ends {
			ids[first+i], start = c.intern(keys[start:end], hashes[i]), end
		}
	}
}

func (c *KeyTable) slotOf(key []byte, hash uint64) uint64 {
	mask := uint64(len(c.slots) - 1)
	for at := hash & mask; ; at = (at + 1) & mask {
		if slot := c.slots[at]; slot == 0 || slot>>32 == hash && bytes.Equal(c.key(KeyID(slot)-1), key) {
			return at
		}
	}
}

func (c *KeyTable) intern(key []byte, hash uint64) KeyID {
	at := c.slotOf(key, hash)
	if slot := c.slots[at]; slot != 0 {
		return KeyID(slot) - 1
	}
	c.add(key)
	c.slots[at] = hash<<32 | uint64(c.places.len)
	if c.places.len*4 > len(c.slots)*3 {
		c.grow()
	}
	return KeyID(c.places.len - 1)
}

func (c *KeyTable) grow() {
	old := c.slots
	c.slots = make([]uint64, 2*len(old))
	mask := uint64(len(c.slots) - 1)
	for _, slot := range old {
		if slot != 0 {
			at := slot >> 32 & mask
			for c.slots[at] != 0 {
				at = (at + 1) & mask
			}
			c.slots[at] = slot
		}
	}
}

// Sort puts keys in byte order.
func (c *KeyTable) Sort(keys []KeyID) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	slices.SortFunc(keys, c.compare)
}

// Lowest returns the first count of keys in byte order; all if count is 0. It reorders keys.
func (c *KeyTable) Lowest(keys []KeyID, count int) []KeyID {
	if count == 0 || count > 1024 || count >= len(keys) {
		c.Sort(keys)
		return keys[:min(cmp.Or(count, len(keys)), len(keys))]
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	lowest := slices.SortedFunc(slices.Values(keys[:count]), c.compare)
	for _, key := range keys[count:] {
		if c.compare(key, lowest[count-1]) < 0 {
			at, _ := slices.BinarySearchFunc(lowest, key, c.compare)
			lowest = slices.Insert(lowest[:count-1], at, key)
		}
	}
	return lowest
}

func (c *KeyTable) compare(a, b KeyID) int { return bytes.Compare(c.key(a), c.key(b)) }

// InSpan returns, in byte order, every key of any history that lies in span. A range takes a pass
// over all keys: a View is for asking often.
func (c *KeyTable) InSpan(span request.Span) []KeyID {
	if len(span.End) == 0 {
		if id, ok := c.Find(span.Key); ok {
			return []KeyID{id}
		}
		return nil
	}
	var found []KeyID
	table := c.snapshot()
	for id := range KeyID(table.places.len) {
		if span.Contains(table.key(id)) {
			found = append(found, id)
		}
	}
	c.Sort(found)
	return found
}
