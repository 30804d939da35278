package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/etcd-forensics/etcd-forensics/bolt/internal/page"
)

// Scan is what a pass over the key bucket found besides records.
type Scan struct {
	Damage []Damage
	Bytes  int64 // size of the pages that the bucket occupies

	pages page.Set
}

// Records visits the stored history in revision order.
func (db *DB) Records(ctx context.Context, visit func(*Record) error) (Scan, error) {
	return db.RecordsBeyond(ctx, Marks{}, visit)
}

// RecordsBeyond is Records for a caller who may have the start of this history from another db.
// Rows that marks.Known vouches for are not decoded or visited, which is several times quicker.
//
// RecordsBeyond is low-level: see [Marks]. To read a history, use [DB.Records].
func (db *DB) RecordsBeyond(ctx context.Context, marks Marks, visit func(*Record) error) (Scan, error) {
	bucket, ok := db.bucket("key")
	if !ok {
		return Scan{Damage: []Damage{{
			Kind: BadPage, Bucket: "key", Reason: "the key bucket cannot be found", FirstLost: 1, LastLost: Unbounded,
		}}}, nil
	}
	s := &scanner{
		db: db, ctx: ctx, bucket: bucket, marks: marks, visit: visit,
		marker: marker{due: firstMark}, skimming: marks.Known != nil,
	}
	walker := db.file.NewWalker()
	walker.VisitLeaf = s.leaf
	walker.OnFault = func(fault page.Fault) {
		s.stopSkimming()
		s.fault(fault)
	}
	if err := walker.Bucket(ctx, bucket); err != nil {
		return s.Scan, err
	}
	s.stopSkimming()
	s.Bytes = int64(walker.Pages) * db.file.PageSize
	if len(s.Damage) == 0 {
		s.pages = walker.Covered
	}
	return s.Scan, s.err
}

// Locate returns the ValueOffset of a revision's first record, or 0 if it has none.
//
// Locate is low-level: it finds a row that [DB.RecordsBeyond] passed over. It also returns 0 for a
// deletion, for an empty value, and if the row is unreadable or ctx has ended.
func (db *DB) Locate(ctx context.Context, revision int64) (offset int64) {
	bucket, _ := db.bucket("key")
	s := &scanner{db: db, ctx: ctx, bucket: bucket, visit: func(record *Record) error {
		if record.Revision == revision {
			offset = record.ValueOffset
		}
		return nil
	}}
	s.decodeAfter(binary.BigEndian.AppendUint64(nil, uint64(revision)), 1)
	return offset
}

// scanner is one pass over the key bucket.
type scanner struct {
	Scan
	db     *DB
	ctx    context.Context
	bucket page.Item
	marks  Marks
	visit  func(*Record) error
	err    error

	record Record
	marker marker
	// While skimming, rows are hashed into marks and not decoded. Marks.Known has vouched for the
	// first knownRows of them, the last of which has the key knownKey.
	skimming  bool
	knownRows int
	knownKey  []byte
}

func (s *scanner) leaf(leaf *page.Node) error {
	if leaf.HasBuckets() {
		s.stopSkimming() // this is damage, and marks do not cover it
	}
	for from, to := 0, 0; from < leaf.Len() && s.err == nil; from = to {
		marking := s.skimming || s.marks.Passed != nil && len(s.Damage) == 0
		to = leaf.Len()
		if marking {
			to = min(to, from+s.marker.due-s.marker.rows)
			s.marker.add(leaf, from, to)
		}
		if !s.skimming {
			s.decode(leaf, from, to)
		}
		if marking && s.marker.rows == s.marker.due {
			s.reach(s.marker.take(), leaf.Key(to-1))
		}
	}
	return s.err
}

// reach offers a completed mark to the caller's Marks.
func (s *scanner) reach(mark Mark, lastKey []byte) {
	if s.skimming && s.marks.Known(mark) {
		s.knownRows, s.knownKey = mark.Rows, append(s.knownKey[:0], lastKey...)
	} else {
		s.stopSkimming()
	}
	if s.marks.Passed != nil && len(s.Damage) == 0 && s.err == nil {
		s.marks.Passed(mark)
	}
}

// stopSkimming decodes the rows that were skimmed after the last mark that Marks.Known accepted.
func (s *scanner) stopSkimming() {
	if s.skimming {
		s.skimming = false
		s.record.Revision, _, _ = parseRevision(s.knownKey)
		s.decodeAfter(s.knownKey, s.marker.rows-s.knownRows)
	}
}

var errEnough = errors.New("enough rows were read")

// decodeAfter decodes the first count rows whose keys are above key.
func (s *scanner) decodeAfter(key []byte, count int) {
	if count == 0 {
		return
	}
	walker := s.db.file.NewWalker()
	walker.From, walker.OnFault = key, s.fault
	walker.VisitLeaf = func(leaf *page.Node) error {
		from := 0
		for key != nil && from < leaf.Len() && bytes.Compare(leaf.Key(from), key) <= 0 {
			from++
		}
		to := min(leaf.Len(), from+count)
		s.decode(leaf, from, to)
		if count -= to - from; count == 0 || s.err != nil {
			return errEnough
		}
		return nil
	}
	if err := walker.Bucket(s.ctx, s.bucket); !errors.Is(err, errEnough) && s.err == nil {
		s.err = err
	}
}

func (s *scanner) decode(leaf *page.Node, from, to int) {
	for i := from; i < to && s.err == nil; i++ {
		previous := s.record.Revision
		if err := s.record.decode(leaf, i); err != nil {
			s.Damage = append(s.Damage, recordDamage(leaf.Item(i), previous, err))
			s.record.Revision = previous
			continue
		}
		// Without a readable revision, a bad row could be anything up to the next good one.
		if last := len(s.Damage) - 1; last >= 0 && s.Damage[last].LastLost == Unbounded {
			s.Damage[last].LastLost = s.record.Revision
		}
		s.err = s.visit(&s.record)
	}
}

func (s *scanner) fault(fault page.Fault) {
	damage := s.db.pageDamage(fault, "key")
	damage.FirstLost, damage.LastLost = lostRevisions(fault)
	s.Damage = append(s.Damage, damage)
}
