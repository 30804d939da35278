package logcheck

import (
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// unstoredFit is the fit of a db that has all the revisions of the faultless replay, and lacks the last
// write of a few keys: the record is gone, or an older one is back.
func (s *search) unstoredFit(faultless *attempt) (fit fitting, found bool) {
	db, made, at := s.c.db, faultless.History, s.c.db.Compacted
	if s.goal.Revision == 0 || made.Head != at {
		return fit, false
	}
	var first *keyspace.Record
	isOfOtherKind := false
	compare := func(key keyspace.KeyID) {
		written, stored := made.Last(key, at), db.Get(key, at)
		switch {
		case written != nil && stored != nil && written.Same(stored), stored == nil && db.HasDoubtfulTombstone(key):
		case written == nil || stored != nil && !wasReplaced(stored, written, made):
			isOfOtherKind = true
		default:
			if fit.faults++; first == nil || written.Revision < first.Revision {
				first = written
			}
		}
	}
	for record := range made.Live(at) {
		if compare(record.Key); isOfOtherKind {
			return fit, false
		}
	}
	for record := range db.Live(at) {
		if made.Get(record.Key, at) == nil {
			compare(record.Key)
		}
	}
	if isOfOtherKind || first == nil || fit.faults > s.c.limits.unstored {
		return fit, false
	}
	index := faultless.Alignment.writerOf(first.Revision)
	fit.kind, fit.at, fit.parted, fit.concerned = Absent, proof.At(first.Revision, index), index, first
	fit.arrival = position{faultless.Alignment.End(), made.Head, control{ControlState: faultless.Control}}
	return fit, true
}

// wasReplaced reports whether a stored record is one that the replay had before a later write.
func wasReplaced(stored, written *keyspace.Record, made *keyspace.History) bool {
	earlier := made.Get(stored.Key, stored.Revision)
	return stored.Revision < written.Revision && earlier != nil && earlier.Same(stored)
}
