package logcheck

import (
	"cmp"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// uniqueMatches are the revisions of a walk that no other entry could have made: the log asks for their
// put once, and the db holds it once. They tie log and db together. Other matches can be shifted
// along a stream of identical writes.
type uniqueMatches struct {
	// first is the earliest, or 0 if there is none.
	first int64
	// count is how many were seen, and beforeFault how many of those precede the walk's first fault.
	count, beforeFault int64
	// tied is the first of those that cannot be a copy of a request from before the log, or 0.
	tied int64
}

// uniqueMatchesOf looks at the first revisions of a walk, and at those on each side of its first fault.
func (s *anchorSearch) uniqueMatchesOf(r *Result) uniqueMatches {
	c, a := s.c, &r.Alignment
	unique, isKnown := s.unique[r]
	if isKnown || a.IsEmpty() {
		return unique
	}
	faultAt := a.revisionAfter(a.End()) + 1
	if r.FaultCount > 0 {
		faultAt = r.First().At.Revision
	}
	sampled := map[put]int64{}
	samples := int64(c.limits.samples)
	for _, middle := range []int64{a.FirstRevision(), faultAt} {
		for record := range c.db.Between(max(middle-samples, a.FirstRevision()+1), middle+samples) {
			index := a.writerOf(record.Revision)
			isCredited := index != 0 && a.revisionAfter(index-1) == record.Revision-1
			if !isCredited || record.Tombstone {
				continue
			}
			if c.yields(index, record.Revision, s.control) && !c.db.RepeatsContent(record) {
				sampled[putOf(record)] = record.Revision
			}
		}
	}
	s.dropRepeated(sampled, a)
	for _, revision := range slices.Compact(slices.Sorted(maps.Values(sampled))) {
		unique.first, unique.count = cmp.Or(unique.first, revision), unique.count+1
		if revision < faultAt {
			if unique.beforeFault++; unique.beforeFault == c.limits.coincidences+1 {
				unique.tied = revision
			}
		}
	}
	s.unique[r] = unique
	return unique
}

// dropRepeated removes the puts that another entry asks for too.
func (s *anchorSearch) dropRepeated(sampled map[put]int64, a *Alignment) {
	if len(sampled) == 0 {
		return
	}
	c, script := s.c, s.scriptTo(a.start)
	script.EachPut(func(index uint64, key keyspace.KeyID, value keyspace.Fingerprint) {
		if index <= a.start {
			delete(sampled, put{key, value})
		}
	})
	// What an entry that wrote has asked for is in the db, so only the others need to be read.
	for index := c.log.First; index <= c.end && len(sampled) > 0 && !c.interrupted(index); index++ {
		if a.outcomeOf(index) == model.Wrote || script.First <= index && index <= a.start {
			continue
		}
		for _, logged := range c.loggedPuts(index, index) {
			delete(sampled, logged)
		}
	}
}
