package digest

import (
	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// storeMember copies what a digest holds of a member. Every name passes through the policy.
func (w *writer) storeMember(m *member.Member) *v1Member {
	return &v1Member{
		DB: w.storeBackend(m.DB), Log: storeLog(m.Log), Snaps: convert(m.Snaps, w.storeSnap),
		Segments: convert(m.Segments, func(s member.Segment) v1Segment {
			return v1Segment{Name: w.policy.File(s.Name), Size: s.Size, First: s.First, Last: s.Last}
		}),
		Events: convert(m.Events, func(e member.Event) v1Event {
			return v1Event{e.Index, string(e.Kind), w.storePeer(e.Member), e.Time, e.Version, e.Revision, e.Alarm}
		}),
		LeaseEvents: convert(m.LeaseEvents, func(e member.LeaseEvent) v1LeaseEvent { return v1LeaseEvent(e) }),
		V2Writes:    m.V2Writes, LacksDB: m.LacksDB, LacksWAL: m.LacksWAL, IsDataDir: m.IsDataDir,
		WALError: m.WALError, ForeignWAL: m.Pairing == member.NoCommonMember,
		Leftovers: convert(m.Leftovers, w.policy.File), Roster: convert(m.Roster, w.storePeer),
		RosterConflicts: convert(m.RosterConflicts, func(c member.RosterConflict) v1RosterConflict {
			return v1RosterConflict{c.ID, string(c.InDB), string(c.InRaft)}
		}),
	}
}

func (w *writer) storeBackend(db *member.Backend) *v1Backend {
	if db == nil {
		return nil
	}
	return &v1Backend{
		File: w.policy.File(db.File), Size: db.Size, PageSize: db.PageSize, InUse: db.InUse,
		Saved: db.Saved, BadChecksum: db.BadChecksum, Received: db.Received,
		State: w.storeState(db.State), Damage: convert(db.Damage, storePageDamage),
		Break: db.Break, SalvagedCount: db.SalvagedCount, AuthRules: w.policy.Secret.Seal(db.AuthRules),
	}
}

func (w *writer) storeState(s *bolt.State) *v1State {
	return &v1State{
		ConsistentIndex: s.ConsistentIndex, Term: s.Term,
		ScheduledCompaction: s.ScheduledCompaction, FinishedCompaction: s.FinishedCompaction,
		ClusterVersion: s.ClusterVersion, StorageVersion: s.StorageVersion,
		Voters: s.Voters, Learners: s.Learners, Members: convert(s.Members, w.storePeer),
		RemovedMembers: s.RemovedMembers,
		Leases:         convert(s.Leases, func(l bolt.Lease) v1Lease { return v1Lease(l) }),
		Alarms:         convert(s.Alarms, func(a bolt.Alarm) v1Alarm { return v1Alarm(a) }),
		Auth:           v1Auth{Enabled: s.Auth.Enabled, Revision: s.Auth.Revision},
		Bytes:          s.Bytes, Damage: convert(s.Damage, storePageDamage), Unreadable: s.Unreadable,
	}
}

func storePageDamage(d bolt.Damage) v1PageDamage {
	return v1PageDamage{string(d.Kind), string(d.Cause), d.Page, d.Offset, d.Bucket, d.Reason, d.FirstLost, d.LastLost}
}

func (w *writer) storePeer(peer bolt.Member) v1Peer {
	stored := v1Peer{ID: peer.ID, Name: w.policy.Name(redact.Peer, peer.Name), IsLearner: peer.IsLearner}
	if peer.PeerURLs != nil || peer.ClientURLs != nil {
		stored.PeerURLs = w.policy.Names(redact.URL, peer.PeerURLs)
		stored.ClientURLs = w.policy.Names(redact.URL, peer.ClientURLs)
	}
	return stored
}

func storeLog(log *raftlog.Log) *v1Log {
	if log == nil {
		return nil
	}
	return &v1Log{
		MemberID: log.MemberID, ClusterID: log.ClusterID, HardState: v1HardState(log.HardState),
		Committed: log.Committed, Trusted: log.CommittedTo, RestoredAt: log.RestoredAt,
		Snapshots: convert(log.Snapshots, func(s wal.Snapshot) v1SnapshotRecord { return v1SnapshotRecord(s) }),
		Damage: convert(log.Damage, func(d wal.Damage) v1LogDamage {
			return v1LogDamage{string(d.Kind), d.Segment, d.Offset, d.Reason, d.After, d.Before}
		}),
	}
}

func (w *writer) storeSnap(file member.Snap) v1SnapFile {
	stored := v1SnapFile{File: w.policy.File(file.File), Problem: file.Problem}
	if s := file.Snapshot; s != nil {
		members := convert(s.Members, func(m snap.Member) v1Peer { return v1Peer{ID: m.ID, IsLearner: m.IsLearner} })
		stored.Snapshot = &v1Snapshot{s.Index, s.Term, s.Voters, s.Learners, members, s.ClusterVersion, s.V2Keys}
	}
	return stored
}

func storeBounds(b keyspace.Bounds) v1Bounds {
	return v1Bounds{b.Compacted, b.Head, convert(b.Lost, func(r keyspace.Range) v1Range { return v1Range(r) })}
}
