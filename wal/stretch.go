package wal

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"unique"

	"github.com/zeebo/xxh3"
)

// Stretches end at multiples of this index, so that the logs of one cluster are cut alike.
const stretchLength = 1024

const fingerprintSize = len(Entry{}.Fingerprint)

// Stretch is the consecutive entries First to Last, of one term and in one segment. It holds an
// entry in 9 bytes, plus a fingerprint that is stored once however many logs have it.
//
// Stretch is low-level: it lets whole logs be compared quickly. Where one is cut from the next may
// change between releases. To read entries, use [Log.Find] and [Log.Between].
type Stretch struct {
	First, Last, Term uint64
	Segment           uint16 // position in Log.Segments

	kindSet      uint32
	kinds        []Kind
	offset       int64
	frames       []frameSpan
	fingerprints unique.Handle[string]
}

type frameSpan struct{ offset, size uint32 } // offset counts from Stretch.offset

// Kind returns the kind of the entry at an index from First to Last.
func (s *Stretch) Kind(index uint64) Kind { return s.kinds[index-s.First] }

// Entry returns the entry at an index from First to Last.
func (s *Stretch) Entry(index uint64) Entry {
	at := int(index - s.First)
	entry := Entry{
		Index: index, Term: s.Term, Segment: s.Segment, Kind: s.kinds[at],
		Offset: s.offset + int64(s.frames[at].offset), Size: s.frames[at].size,
	}
	copy(entry.Fingerprint[:], s.fingerprints.Value()[at*fingerprintSize:(at+1)*fingerprintSize])
	return entry
}

// Same reports whether both have the same bounds, term and payloads. It takes constant time.
func (s *Stretch) Same(other *Stretch) bool {
	sameBounds := s.First == other.First && s.Last == other.Last
	return sameBounds && s.Term == other.Term && s.fingerprints == other.fingerprints
}

// kindSetOf is a bit for each kind, or all bits for none. Unknown numbers share bits, harmlessly.
func kindSetOf(kinds []Kind) uint32 {
	set := uint32(0)
	for _, kind := range kinds {
		set |= 1 << (kind % 32)
	}
	if set == 0 {
		return math.MaxUint32
	}
	return set
}

// packer turns entries, given in index order, into stretches.
type packer struct {
	done         []Stretch
	open         Stretch // its lists are reused
	fingerprints [stretchLength * fingerprintSize]byte
}

// add takes an Entry in pieces, because copying whole ones is a good part of the cost of Open.
func (p *packer) add(index, term uint64, segment uint16, offset int64, size uint32, kind Kind, sum xxh3.Uint128) {
	open := &p.open
	continues := index == open.Last+1 && term == open.Term && segment == open.Segment
	isFull := index%stretchLength == 0 || uint64(offset-open.offset) > math.MaxUint32
	if !continues || isFull || len(open.kinds) == 0 {
		p.flush()
		open.First, open.Term, open.Segment, open.offset = index, term, segment, offset
	}
	open.Last = index
	open.kinds = append(open.kinds, kind)
	open.frames = append(open.frames, frameSpan{uint32(offset - open.offset), size})
	fingerprint := p.fingerprints[int(index-open.First)*fingerprintSize:]
	binary.BigEndian.PutUint64(fingerprint, sum.Hi)
	binary.BigEndian.PutUint64(fingerprint[8:], sum.Lo)
}

// flush closes the open stretch and returns all.
func (p *packer) flush() []Stretch {
	if closed := p.open; len(closed.kinds) > 0 {
		closed.kindSet = kindSetOf(closed.kinds)
		closed.kinds, closed.frames = slices.Clone(closed.kinds), slices.Clone(closed.frames)
		closed.fingerprints = unique.Make(string(p.fingerprints[:len(closed.kinds)*fingerprintSize]))
		p.done = append(p.done, closed)
		p.open.kinds, p.open.frames = p.open.kinds[:0], p.open.frames[:0]
	}
	return p.done
}

// last returns the stretch that ends the log, or nil.
func (p *packer) last() *Stretch {
	switch {
	case len(p.open.kinds) > 0:
		return &p.open
	case len(p.done) > 0:
		return &p.done[len(p.done)-1]
	}
	return nil
}

// dropFrom removes the entries from an index on, and returns them.
func (p *packer) dropFrom(index uint64) []Entry {
	log := Log{Stretches: p.flush()}
	dropped := slices.Collect(log.Between(index, math.MaxUint64))
	kept := log.search(index)
	if kept < len(p.done) && p.done[kept].First < index {
		p.done[kept].Last = index - 1
		kept++
	}
	p.done = p.done[:kept]
	return dropped
}

// Pack is the inverse of [Log.Between]: it takes entries in index order.
//
// Pack is low-level: it rebuilds Log.Stretches from entries that were stored elsewhere.
func Pack(entries iter.Seq[Entry]) []Stretch {
	var p packer
	for e := range entries {
		sum := xxh3.Uint128{
			Hi: binary.BigEndian.Uint64(e.Fingerprint[:]), Lo: binary.BigEndian.Uint64(e.Fingerprint[8:]),
		}
		p.add(e.Index, e.Term, e.Segment, e.Offset, e.Size, e.Kind, sum)
	}
	return p.flush()
}
