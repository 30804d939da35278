package recovery

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// patchedDB returns the furthest damaged db whose holes its relatives can fill.
func (f *finder) patchedDB() *Source {
	relatives := f.relatives()
	relatives = slices.DeleteFunc(relatives, func(m *incident.Member) bool { return len(f.in.GarbledAgainst(m)) > 0 })
	slices.SortStableFunc(relatives, func(a, b *incident.Member) int { return cmp.Compare(b.Applied(), a.Applied()) })
	for _, m := range relatives {
		hasOnlyHoles := m.HasHead() && len(m.DB.History.Lost) > 0 && len(m.DB.State.Unreadable) == 0
		if !hasOnlyHoles || m.DB.BadChecksum || f.in.IsWrong(m) || !f.isBeforeTarget(m) {
			continue
		}
		if db, fillers := fillHoles(m.DB, relatives); len(db.History.Lost) == 0 {
			start := logcheck.CheckpointAtHead(m.Member, f.entries)
			start.Keys.History = db.History
			return &Source{Kind: PatchedDB, Member: m, Fillers: fillers, Start: start}
		}
	}
	return nil
}

// fillHoles returns a db with as much of its unreadable revisions as the peers hold.
func fillHoles(db *member.Backend, peers []*incident.Member) (*member.Backend, []*incident.Member) {
	var fillers []*incident.Member
	for _, peer := range peers {
		if !peer.HasKeys() || peer.DB.BadChecksum || peer.DB.Break != 0 {
			continue
		}
		if patched := filledFrom(db, peer.DB); patched != db {
			db, fillers = patched, append(fillers, peer)
		}
	}
	return db, fillers
}

// filledFrom returns db itself if the other has nothing for its holes.
func filledFrom(db, other *member.Backend) *member.Backend {
	own, theirs := db.History, other.History
	usable := keyspace.Range{First: firstUsable(db, other), Last: theirs.Head}
	filled := keyspace.Without(keyspace.Within(own.Lost, usable), theirs.Lost)
	if len(filled) == 0 {
		return db
	}
	// A put that this db's compaction erased must not come back: its deletion is erased too.
	isKept := func(record *keyspace.Record) bool {
		return record.Revision > own.Compacted || record.Tombstone || theirs.Get(record.Key, own.Compacted) == record
	}
	patched := *db
	patched.History = own.Filled(filled, theirs, isKept)
	return &patched
}

// firstUsable is the first revision from which the other db holds all that db would.
func firstUsable(db, other *member.Backend) int64 {
	compacted, theirs := db.History.Compacted, other.History
	// An unfinished compaction leaves puts, whose deletions the other may have erased.
	finished := max(db.State.FinishedCompaction, 1)
	isFinished := finished == compacted || theirs.Compacted <= finished
	if theirs.Compacted > compacted || theirs.Head < compacted || !isFinished {
		return max(theirs.Compacted, compacted) + 1
	}
	first := int64(1)
	if other.State.FinishedCompaction == compacted {
		return first
	}
	// Only what follows its last hole is known to be live at the compaction point, or not.
	for _, hole := range theirs.Lost {
		if hole.First <= compacted {
			first = min(hole.Last, compacted) + 1
		}
	}
	return first
}
