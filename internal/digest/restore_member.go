package digest

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// isWhole checks, once, what the rest of the program takes for granted in a member.
func (m *v1Member) isWhole() bool {
	if m == nil || m.DB != nil && m.DB.State == nil {
		return false
	}
	needsBoth := m.Check != nil || m.ForeignWAL || m.RosterConflicts != nil
	if m.Log == nil {
		return !needsBoth && m.Events == nil
	}
	isInNoSegment := func(d v1LogDamage) bool { return d.Segment < 0 || d.Segment >= len(m.Segments) }
	return (m.DB != nil || !needsBoth) && !slices.ContainsFunc(m.Log.Damage, isInNoSegment)
}

func (m *v1Member) restore(keys *keyspace.History, entries []wal.Stretch) *member.Member {
	return &member.Member{
		DB: m.DB.restore(keys), Log: m.Log.restore(entries), Snaps: convert(m.Snaps, v1SnapFile.restore),
		Segments:    convert(m.Segments, func(s v1Segment) member.Segment { return member.Segment(s) }),
		Events:      convert(m.Events, v1Event.restore),
		LeaseEvents: convert(m.LeaseEvents, func(e v1LeaseEvent) member.LeaseEvent { return member.LeaseEvent(e) }),
		V2Writes:    m.V2Writes, LacksDB: m.LacksDB, LacksWAL: m.LacksWAL, IsDataDir: m.IsDataDir,
		WALError: m.WALError, Pairing: m.pairing(),
		Leftovers: m.Leftovers, Roster: convert(m.Roster, v1Peer.restore),
		RosterConflicts: convert(m.RosterConflicts, func(c v1RosterConflict) member.RosterConflict {
			return member.RosterConflict{ID: c.ID, InDB: member.Role(c.InDB), InRaft: member.Role(c.InRaft)}
		}),
	}
}

func (db *v1Backend) restore(keys *keyspace.History) *member.Backend {
	if db == nil {
		return nil
	}
	return &member.Backend{
		File: db.File, Size: db.Size, PageSize: db.PageSize, InUse: db.InUse,
		Saved: db.Saved, BadChecksum: db.BadChecksum, Received: db.Received,
		State: db.State.restore(), Damage: convert(db.Damage, v1PageDamage.restore),
		Break: db.Break, SalvagedCount: db.SalvagedCount, AuthRules: db.AuthRules, History: keys,
	}
}

func (s *v1State) restore() *bolt.State {
	return &bolt.State{
		ConsistentIndex: s.ConsistentIndex, Term: s.Term,
		ScheduledCompaction: s.ScheduledCompaction, FinishedCompaction: s.FinishedCompaction,
		ClusterVersion: s.ClusterVersion, StorageVersion: s.StorageVersion,
		Voters: s.Voters, Learners: s.Learners, Members: convert(s.Members, v1Peer.restore),
		RemovedMembers: s.RemovedMembers,
		Leases:         convert(s.Leases, func(l v1Lease) bolt.Lease { return bolt.Lease(l) }),
		Alarms:         convert(s.Alarms, func(a v1Alarm) bolt.Alarm { return bolt.Alarm(a) }),
		Auth:           bolt.Auth{Enabled: s.Auth.Enabled, Revision: s.Auth.Revision},
		Bytes:          s.Bytes, Damage: convert(s.Damage, v1PageDamage.restore), Unreadable: s.Unreadable,
	}
}

func (d v1PageDamage) restore() bolt.Damage {
	return bolt.Damage{
		Kind: bolt.DamageKind(d.Kind), Cause: bolt.PageCause(d.Cause), Page: d.Page, Offset: d.Offset,
		Bucket: d.Bucket, Reason: d.Reason, FirstLost: d.FirstLost, LastLost: d.LastLost,
	}
}

func (p v1Peer) restore() bolt.Member { return bolt.Member(p) }

func (e v1Event) restore() member.Event {
	return member.Event{
		Index: e.Index, Kind: member.EventKind(e.Kind), Member: e.Member.restore(),
		Time: e.Time, Version: e.Version, Revision: e.Revision, Alarm: e.Alarm,
	}
}

func (l *v1Log) restore(entries []wal.Stretch) *raftlog.Log {
	if l == nil {
		return nil
	}
	return &raftlog.Log{CommittedTo: l.Trusted, RestoredAt: l.RestoredAt, Log: &wal.Log{
		MemberID: l.MemberID, ClusterID: l.ClusterID, HardState: wal.HardState(l.HardState),
		Committed: l.Committed, Stretches: entries, Damage: convert(l.Damage, v1LogDamage.restore),
		Snapshots: convert(l.Snapshots, func(s v1SnapshotRecord) wal.Snapshot { return wal.Snapshot(s) }),
	}}
}

func (d v1LogDamage) restore() wal.Damage {
	return wal.Damage{
		Kind: wal.DamageKind(d.Kind), Segment: d.Segment, Offset: d.Offset,
		Reason: d.Reason, After: d.After, Before: d.Before,
	}
}

func (f v1SnapFile) restore() member.Snap {
	file := member.Snap{File: f.File, Problem: f.Problem}
	if s := f.Snapshot; s != nil {
		file.Snapshot = &snap.Snapshot{
			Index: s.Index, Term: s.Term, Voters: s.Voters, Learners: s.Learners,
			Members:        convert(s.Members, func(p v1Peer) snap.Member { return snap.Member(p) }),
			ClusterVersion: s.ClusterVersion, V2Keys: s.V2Keys,
		}
	}
	return file
}

func (b v1Bounds) restore() keyspace.Bounds {
	lost := convert(b.Lost, func(r v1Range) keyspace.Range { return keyspace.Range(r) })
	return keyspace.Bounds{Compacted: b.Compacted, Head: b.Head, Lost: lost}
}
