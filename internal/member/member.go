// Package member reads one member's files into what the rest of the tool reasons about.
package member

import (
	"fmt"
	"slices"
	"time"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/snap"
)

// Member is one member, a backup, or the digest of either.
type Member struct {
	Name  string          `json:"-"`
	Files *evidence.Files `json:"-"`
	// FromDigest is set if the member's values and payloads are out of reach.
	FromDigest bool `json:"-"`

	DB       *Backend     // nil if there is none
	Log      *raftlog.Log // nil if there is none, or nothing in it can be read
	Segments []Segment
	Snaps    []Snap
	Events   []Event
	// LeaseEvents are the log's grants and revokes.
	LeaseEvents []LeaseEvent
	V2Writes    int

	LacksDB, LacksWAL, IsDataDir bool
	// WALError is what etcd's own decoder says of the log: "" if it accepts it, nil if it was not asked.
	WALError *string
	// ForeignWAL is set if the log names none of the members that the db knows.
	ForeignWAL bool
	Leftovers  []string

	Roster          []bolt.Member
	RosterConflicts []RosterConflict

	// Check is the db against the member's own log; nil if either is unusable.
	Check *logcheck.Result
	// Aided is a check that reached further with the evidence of the members in AidedBy; or nil.
	Aided   *logcheck.Result `json:"-"`
	AidedBy []string         `json:"-"`

	skipCompacted bool
}

// Backend is a db.
type Backend struct {
	File                  string
	Size, PageSize, InUse int64
	// Saved is set for a file from `snapshot save`, and BadChecksum if it fails its SHA-256.
	Saved, BadChecksum bool
	// Received is set if this is the leader's .snap.db that etcd would swap in at start.
	Received bool
	State    *bolt.State
	Damage   []bolt.Damage
	// Break is the first revision that does not follow from those before it, or 0.
	Break int64
	// StreamBreaks is the first and the last such revision. It is set in place of Break under Options.Only.
	StreamBreaks keyspace.Range `json:"-"`
	// SalvagedCount is how many records of unreadable revisions lie in unreachable pages.
	SalvagedCount int
	// AuthRules fingerprints users, roles and permissions. A digest holds it keyed, in their place.
	AuthRules [16]byte

	History  *keyspace.History `json:"-"`
	Salvaged *keyspace.History `json:"-"` // nil if there is none
	Store    *bolt.DB          `json:"-"` // nil for a digest
	source   uint16
}

// Segment is a WAL file.
type Segment struct {
	Name        string
	Size        int64
	First, Last uint64 // of the effective entries in it
}

// Snap is a .snap file.
type Snap struct {
	File     string
	Snapshot *snap.Snapshot // nil if it is damaged
	Problem  string
}

// EventKind is what an Event is about.
type EventKind string

// The kinds of event.
const (
	Started        EventKind = "start"
	MemberAdded    EventKind = "member-add"
	LearnerAdded   EventKind = "learner-add"
	MemberPromoted EventKind = "member-promote"
	MemberUpdated  EventKind = "member-update"
	MemberRemoved  EventKind = "member-remove"
	ForcedRemoval  EventKind = "force-new-cluster"
	VersionSet     EventKind = "cluster-version"
	Compacted      EventKind = "compaction"
	AlarmRaised    EventKind = "alarm"
	AlarmCleared   EventKind = "alarm-cleared"
)

// Event is a committed entry about the cluster rather than its keys.
type Event struct {
	Index    uint64
	Kind     EventKind
	Member   bolt.Member `json:",omitzero"`
	Time     time.Time   `json:",omitzero"` // of a start, by that member's clock
	Version  string      `json:",omitzero"`
	Revision int64       `json:",omitzero"`
	Alarm    int         `json:",omitzero"`
}

// LeaseEvent is an entry that grants or revokes a lease.
type LeaseEvent struct {
	Index uint64
	Lease int64
}

// HasState reports whether the db's position is known.
func (m *Member) HasState() bool { return m.DB != nil && m.DB.CanRead("meta") }

// HasKeys reports whether any part of the db's history is known.
func (m *Member) HasKeys() bool {
	return m.HasState() && (m.DB.History.Len() > 0 || len(m.DB.History.Lost) == 0)
}

// HasHead reports whether the db's newest revision is known.
func (m *Member) HasHead() bool {
	return m.HasKeys() && !m.DB.History.LostIn(m.DB.History.Head+1, m.DB.History.Head+1)
}

// RequireRevision fails unless the db, which must have keys, holds a revision.
func (m *Member) RequireRevision(revision int64) error {
	if keys := m.DB.History; revision < keys.Compacted || revision > keys.Head {
		return fmt.Errorf("%s does not hold revision %d; it holds %d to %d", m.Name, revision, keys.Compacted, keys.Head)
	}
	return nil
}

// Applied is the db's consistent index, or 0.
func (m *Member) Applied() uint64 {
	if m.DB == nil {
		return 0
	}
	return m.DB.State.ConsistentIndex
}

// IsMisfit reports whether the WAL and the db come from different histories.
func (m *Member) IsMisfit() bool { return m.ForeignWAL || m.Check != nil && m.Check.Unrelated }

// OwnLog is the log, unless it does not belong to the db.
func (m *Member) OwnLog() *raftlog.Log {
	if m.IsMisfit() {
		return nil
	}
	return m.Log
}

// ID is the member's ID, which only its WAL records; 0 if unknown.
func (m *Member) ID() uint64 {
	if m.OwnLog() == nil {
		return 0
	}
	return m.Log.MemberID
}

// Best is the check that reached furthest. It is never nil.
func (m *Member) Best() *logcheck.Result {
	switch {
	case m.Aided != nil:
		return m.Aided
	case m.Check != nil && !m.IsMisfit():
		return m.Check
	}
	return &logcheck.Result{}
}

// RevisionAt returns the revision after an entry, or 0 if it is not known.
func (m *Member) RevisionAt(index uint64) int64 {
	if m.HasHead() && index == m.Applied() {
		return m.DB.History.Head
	}
	return m.Best().Alignment.Revision(index)
}

// Version is the cluster version that the member last recorded, or "".
func (m *Member) Version() string {
	if m.DB != nil && m.DB.State.ClusterVersion != "" {
		return m.DB.State.ClusterVersion
	}
	for _, event := range slices.Backward(m.Events) {
		if event.Kind == VersionSet {
			return event.Version
		}
	}
	if newest := m.NewestSnap(); newest != nil {
		return newest.ClusterVersion
	}
	return ""
}

// Release is the line of Version.
func (m *Member) Release() release.Line { return release.Parse(m.Version()) }

// Peer returns the roster's entry for an ID.
func (m *Member) Peer(id uint64) (bolt.Member, bool) {
	if at := slices.IndexFunc(m.Roster, func(peer bolt.Member) bool { return peer.ID == id }); at >= 0 {
		return m.Roster[at], true
	}
	return bolt.Member{}, false
}

// NewestSnap returns the newest readable .snap file that etcd would consider, or nil.
func (m *Member) NewestSnap() *snap.Snapshot {
	for _, file := range slices.Backward(m.Snaps) {
		if file.Snapshot != nil && (m.Log == nil || m.hasRecordOf(file.Snapshot)) {
			return file.Snapshot
		}
	}
	return nil
}

// hasRecordOf tells a snapshot from an orphan: etcd writes the file first and the WAL record after it.
func (m *Member) hasRecordOf(file *snap.Snapshot) bool {
	for _, record := range m.Log.Snapshots {
		if record.Index == file.Index && record.Term == file.Term {
			return record.Index <= m.Log.HardState.Commit
		}
	}
	return false
}

// ResumeIndex is the raft snapshot from which etcd would start, or 0.
func (m *Member) ResumeIndex() uint64 {
	index := uint64(0)
	if newest := m.NewestSnap(); newest != nil {
		index = newest.Index
	}
	if m.Log != nil && !m.Release().MayHave(release.ResumesFromSnapFile) {
		for _, record := range m.Log.Snapshots {
			if record.Index <= m.Log.HardState.Commit {
				index = max(index, record.Index)
			}
		}
	}
	return index
}

// CanRead reports whether none of the buckets has an unreadable part.
func (b *Backend) CanRead(buckets ...string) bool {
	return !slices.ContainsFunc(buckets, func(bucket string) bool { return slices.Contains(b.State.Unreadable, bucket) })
}
