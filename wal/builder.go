package wal

import (
	"math"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// builder folds records, in file order, into the log that raft would see.
type builder struct {
	*Log
	entries  packer
	onRecord func(Record) error
	segment  int
	crc      uint32 // at the end of the previous segment
	chained  bool   // whether crc is known
	next     uint64 // the index that continues the log; 0 before the first entry
	// earlierCommit is the value of Committed before its last change.
	earlierCommit uint64
	// placed counts the leading items of Damage whose Before is set. The rest wait for the next entry.
	placed int
	// torn is the first frame of the last segment that looks like an unfinished write.
	torn *tornWrite
}

type tornWrite struct {
	damage int // position in Log.Damage
	offset int64
	commit uint64 // of the last hard state before it
}

var typeNames = map[int64]string{
	etcdwal.CrcType: "crc", etcdwal.MetadataType: "metadata", etcdwal.EntryType: "entry",
	etcdwal.StateType: "hard-state", etcdwal.SnapshotType: "snapshot",
}

func (b *builder) take(r *record, offset, size int64) error {
	var index, term, commit uint64
	ok := false
	switch r.kind {
	case etcdwal.CrcType:
		if ok = offset == 0; ok && b.chained && r.crc != b.crc {
			b.addDamage(Corrupt, 0, "the checksum chain does not continue from the previous segment")
		}
	case etcdwal.MetadataType:
		ok = b.takeMetadata(r.data, offset)
	case etcdwal.EntryType:
		var entry rawEntry
		if ok = entry.parse(r.data); ok {
			index, term = entry.index, entry.term
			b.takeEntry(&entry, offset, size)
		}
	case etcdwal.StateType:
		ok = b.takeHardState(r.data)
		term, commit = b.HardState.Term, b.HardState.Commit
	case etcdwal.SnapshotType:
		var stored walpb.Snapshot
		if ok = proto.Unmarshal(r.data, &stored) == nil && len(stored.ProtoReflect().GetUnknown()) == 0; ok {
			index, term = stored.GetIndex(), stored.GetTerm()
			b.takeSnapshot(&stored)
		}
	}
	if !ok {
		// The checksum does not cover a record's type.
		b.addDamage(Corrupt, offset, "a record's content does not fit its type")
	} else if b.onRecord != nil {
		return b.onRecord(Record{
			Segment: b.segment, Offset: offset, Size: size, Type: typeNames[r.kind], CRC: r.crc,
			Index: index, Term: term, Commit: commit,
		})
	}
	return nil
}

func (b *builder) takeMetadata(data []byte, offset int64) bool {
	member, cluster := wire.FindInt(data, 1), wire.FindInt(data, 2)
	switch {
	case member == 0 || offset > 64:
		return false
	case b.MemberID == 0:
		b.MemberID, b.ClusterID = member, cluster
	case member != b.MemberID || cluster != b.ClusterID:
		b.addDamage(Corrupt, offset, "the segment belongs to another member or cluster")
	}
	return true
}

func (b *builder) takeHardState(data []byte) bool {
	stored, ok := parseHardState(data)
	if !ok {
		return false
	}
	b.HardState = stored
	// A commit past the last entry announces a snapshot, and vouches for none of these entries.
	if commit := b.HardState.Commit; commit > b.Committed && commit < b.next {
		b.earlierCommit, b.Committed = b.Committed, commit
	}
	return true
}

func (b *builder) takeEntry(raw *rawEntry, offset, size int64) {
	if b.placed < len(b.Damage) {
		// The lost records may have overwritten the uncommitted entries before them.
		if last := b.entries.last(); last != nil && last.Term != raw.term {
			b.dropFrom(b.Committed + 1)
		}
	} else if b.next != 0 && raw.index > b.next {
		b.addDamage(Gap, offset, "the entry indexes jump")
	}
	for ; b.placed < len(b.Damage); b.placed++ {
		b.Damage[b.placed].Before = raw.index
	}
	b.dropFrom(raw.index)
	b.Committed = min(b.Committed, raw.index-1)
	kind, sum := describe(raw)
	b.entries.add(raw.index, raw.term, uint16(b.segment), offset, uint32(size), kind, sum)
	b.next = raw.index + 1
}

func (b *builder) dropFrom(index uint64) {
	if last := b.entries.last(); last != nil && last.Last >= index {
		b.Overwritten = append(b.Overwritten, b.entries.dropFrom(index)...)
	}
}

func (b *builder) takeSnapshot(stored *walpb.Snapshot) {
	snapshot := Snapshot{
		Index: stored.GetIndex(), Term: stored.GetTerm(),
		Voters: stored.GetConfState().GetVoters(), Learners: stored.GetConfState().GetLearners(),
	}
	b.Stretches = b.entries.flush()
	held := b.Find(snapshot.Index)
	switch {
	case snapshot.Index == 0:
		b.next = max(b.next, 1)
	case held != nil && held.Term == snapshot.Term:
		b.Committed = max(b.Committed, snapshot.Index)
	case b.next == 0:
		// No entry came before it, so it may be the member's own snapshot of entries since purged.
	case held != nil || snapshot.Index >= b.next:
		// Entries before a leader's snapshot may never have been committed. Old releases write
		// the snapshot's commit index first, so that one proves nothing about them.
		if b.Committed >= snapshot.Index {
			b.Committed = b.earlierCommit
		}
		b.dropFrom(b.Committed + 1)
		snapshot.Received, b.next, b.Committed = b.placed == len(b.Damage), snapshot.Index+1, snapshot.Index
	}
	b.Snapshots = append(b.Snapshots, snapshot)
}

func (b *builder) addDamage(kind DamageKind, offset int64, reason string) {
	b.Damage = append(b.Damage, Damage{
		Kind: kind, Segment: b.segment, Offset: offset, Reason: reason, After: max(b.next, 1) - 1,
	})
}

func (b *builder) noteBadFrame(bad *badFrame, offset int64) {
	mayBeTail := offset > 0 && b.segment == len(b.Segments)-1
	if bad.torn && mayBeTail && b.torn == nil {
		b.torn = &tornWrite{damage: len(b.Damage), offset: offset, commit: b.HardState.Commit}
	}
	b.addDamage(Corrupt, offset, bad.reason)
}

// settleTail decides whether the first torn-looking frame was only an unfinished write. Sectors of
// one write reach the disk in any order, so good frames may follow it, but none that commits
// anything beyond it.
func (b *builder) settleTail() {
	if b.torn == nil {
		return
	}
	damage := &b.Damage[b.torn.damage]
	if b.HardState.Commit > max(damage.After, b.torn.commit) {
		return
	}
	damage.Kind, damage.Before = TornTail, 0
	b.Damage = b.Damage[:b.torn.damage+1]
	b.Stretches = b.entries.flush()
	for entry := range b.Between(0, math.MaxUint64) {
		if int(entry.Segment) == b.segment && entry.Offset > b.torn.offset {
			b.entries.dropFrom(entry.Index)
			return
		}
	}
}
