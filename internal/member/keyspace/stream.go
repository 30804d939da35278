package keyspace

import (
	"context"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
)

// StreamCheck is History.FirstBreak for a reader that does not keep the records. It takes them in
// revision order, and holds about 11 bytes for each key.
//
// It works on hashes. It overlooks about one in 65,000 records that break their key's sequence,
// though never one whose version or create revision has a single flipped bit. Among five million
// keys, the chance that two share a hash and so cause a false break is about one in 100,000.
type StreamCheck struct {
	// Records are checked in batches on another goroutine, because each costs a cache miss.
	filling, working []streamedRecord
	worker           parallel.Task
	sequence         *sequence // the worker's while it runs
}

// streamedRecord is the part of a bolt.Record that the check needs.
type streamedRecord struct {
	keyHash                                uint64
	Revision, Sub, CreateRevision, Version int64
	Tombstone                              bool
}

// NewStreamCheck starts a check of a db that is compacted at the given revision, or 0.
func NewStreamCheck(compacted int64) *StreamCheck {
	return &StreamCheck{sequence: newSequence(Bounds{Compacted: max(compacted, 1)})}
}

// Add takes the next record of the db.
func (c *StreamCheck) Add(record *bolt.Record) {
	const batchSize = 4096
	if len(record.Key) == 0 {
		return // the marker of a bumped revision is no write
	}
	c.filling = append(c.filling, streamedRecord{
		xxh3.Hash(record.Key), record.Revision, record.Sub, record.CreateRevision, record.Version, record.Tombstone,
	})
	if len(c.filling) == batchSize {
		c.worker.Wait()
		c.filling, c.working = c.working[:0], c.filling
		c.worker.Start(func() { c.sequence.addAll(c.working) })
	}
}

// Finish returns the first and the last revision that is absent or does not follow, or the zero
// Range. bounds are those of the db's history.
//
// Unreadable revisions explain some breaks, and are known only once the db has been read. A db
// that has both is therefore read again.
func (c *StreamCheck) Finish(ctx context.Context, db *bolt.DB, bounds Bounds) (Range, error) {
	breaks := c.flush()
	if breaks.First == 0 || len(bounds.Lost) == 0 {
		return breaks, nil
	}
	c.sequence = newSequence(bounds)
	_, err := db.Records(ctx, func(record *bolt.Record) error {
		c.Add(record)
		return nil
	})
	return c.flush(), err
}

func (c *StreamCheck) flush() Range {
	c.worker.Wait()
	c.sequence.addAll(c.filling)
	c.filling = c.filling[:0]
	return c.sequence.breaks
}

// sequence is what the records so far demand of the next one.
type sequence struct {
	bounds        Bounds
	revision, sub int64      // of the last record above the compaction point
	keys          *keyStates // nil until the first record
	// lostBehind counts the ranges of bounds.Lost that have begun. Any key may have changed in them.
	lostBehind int
	breaks     Range
}

func newSequence(bounds Bounds) *sequence {
	return &sequence{bounds: bounds, revision: bounds.Compacted}
}

func (c *sequence) addAll(records []streamedRecord) {
	if c.keys == nil {
		c.keys = &keyStates{}
	}
	for i := range records {
		c.add(&records[i])
	}
}

func (c *sequence) add(record *streamedRecord) {
	for _, lost := range c.bounds.Lost[c.lostBehind:] {
		if lost.First > record.Revision {
			break
		}
		c.lostBehind++
		c.keys.clear()
	}
	before := unseen
	if !c.bounds.LostIn(record.Revision, record.Revision) {
		before = c.keys.swap(record.keyHash, c.stateAfter(record))
	}
	if record.Revision <= c.bounds.Compacted {
		return
	}
	c.checkPosition(record)
	if !c.continuesKey(record, before) {
		c.noteBreak(record.Revision)
	}
	c.revision, c.sub = record.Revision, record.Sub
}

// checkPosition tests that no revision, and no write within one, is missing before the record.
func (c *sequence) checkPosition(record *streamedRecord) {
	wantSub := int64(0)
	if record.Revision == c.revision {
		wantSub = c.sub + 1
	}
	switch {
	case c.bounds.LostIn(c.revision, record.Revision):
	case record.Revision > c.revision+1:
		c.noteBreak(c.revision + 1)
		c.noteBreak(record.Revision - 1)
	case record.Sub != wantSub:
		c.noteBreak(record.Revision)
	}
}

func (c *sequence) continuesKey(record *streamedRecord, before keyState) bool {
	switch {
	case before == doubtful, before == unseen && c.lostBehind > 0:
		return true
	case before == unseen, before == deleted:
		return !record.Tombstone && record.CreateRevision == record.Revision && record.Version == 1
	}
	return record.Tombstone || before == liveState(record.CreateRevision, record.Version-1)
}

func (c *sequence) stateAfter(record *streamedRecord) keyState {
	switch {
	case !record.Tombstone:
		return liveState(record.CreateRevision, record.Version)
	case record.Revision == c.bounds.Compacted && c.bounds.Compacted > 1:
		return doubtful
	}
	return deleted
}

func (c *sequence) noteBreak(revision int64) {
	if c.breaks.First == 0 {
		c.breaks.First = revision
	}
	c.breaks.Last = revision
}

// keyState is what a key's last record says about its next one.
type keyState uint16

const (
	unseen keyState = iota
	deleted
	doubtful  // deleted at the compaction point; see History.HasDoubtfulTombstone
	firstLive // this and all higher states come from liveState
)

// liveState hashes modulo a prime, which divides no power of two, so a flipped bit always shows.
func liveState(create, version int64) keyState {
	const prime, weight = 65521, 40503
	return firstLive + keyState((uint64(create)%prime*weight+uint64(version)%prime)%prime)
}

// keyStates maps 60 bits of a key's hash to its state. Twelve bits choose a shard, and the rest
// share a slot with the state. Shards grow one by one, so growth needs little spare memory.
type keyStates [1 << 12]stateShard

// stateShard is a hash table with linear probing. A slot is | tag 48 bits | state 16 bits |, or 0.
type stateShard struct {
	slots []uint64
	used  int
}

const stateMask = 1<<16 - 1

// swap stores the state of the key with a hash, and returns the one before. state must not be unseen.
func (k *keyStates) swap(hash uint64, state keyState) keyState {
	shard, tag := &k[hash%uint64(len(k))], hash&^stateMask
	if shard.used >= len(shard.slots)*7/8 {
		shard.grow()
	}
	slot := shard.find(tag)
	before := keyState(*slot & stateMask)
	if before == unseen {
		shard.used++
	}
	*slot = tag | uint64(state)
	return before
}

func (k *keyStates) clear() { *k = keyStates{} }

// find returns the slot that holds a tag, or the empty one where it belongs.
func (s *stateShard) find(tag uint64) *uint64 {
	at, _ := bits.Mul64(tag, uint64(len(s.slots)))
	for s.slots[at] != 0 && s.slots[at]&^stateMask != tag {
		at++
		if at == uint64(len(s.slots)) {
			at = 0
		}
	}
	return &s.slots[at]
}

func (s *stateShard) grow() {
	old := s.slots
	s.slots = slices.Grow([]uint64(nil), len(old)+len(old)/3+8)
	s.slots = s.slots[:cap(s.slots)]
	for _, slot := range old {
		if slot != 0 {
			*s.find(slot &^ stateMask) = slot
		}
	}
}
