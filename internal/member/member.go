package member

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Member is one member, a backup, or the digest of either.
type Member struct {
	// Name is what to call it in a report.
	Name  string
	Files *evidence.Files

	DB       *Backend     // nil if there is none
	Log      *raftlog.Log // nil if there is none
	Chain    *Chain       // nil unless it is one of Gardener's backups
	Pairing  Pairing
	Segments []Segment
	Snaps    []Snap
	Events   []Event
	// LeaseEvents are the log's grants and revokes.
	LeaseEvents []LeaseEvent
	V2Writes    int

	// LacksDB and LacksWAL are set if the part should be there: a db given alone lacks nothing.
	LacksDB, LacksWAL, IsDataDir bool
	// IsIncomplete is set if a broken archive has cost it files.
	IsIncomplete bool
	// WALError is what etcd's own decoder says of the log: "" if it accepts it, nil if it was not asked.
	WALError *string
	// Leftovers are files that etcd ignores.
	Leftovers []string

	// Roster is the cluster's membership as this member last knew it.
	Roster          []bolt.Member
	RosterConflicts []RosterConflict

	// Runs are the lives of its process that the given logs tell of, oldest first.
	Runs []*testimony.Run
}

// Pairing says whether a WAL and a db that were given as one member belong together, and if not, what
// shows it. Writes that are absent from the db do not: they are a fault of the member.
type Pairing uint8

// The pairings.
const (
	Paired Pairing = iota
	// NoCommonMember means that the log names none of the members that the db knows.
	NoCommonMember
	// OtherTerm means that the db contradicts the log, and gives its last applied entry another term.
	OtherTerm
	// NoCommonWrite means that the log is whole, and wrote none of the db's records.
	NoCommonWrite
)

// Segment is a WAL file.
type Segment struct {
	Name        string
	Size        int64
	First, Last uint64 // of the entries in it that were not overwritten
}

// Snap is a .snap file.
type Snap struct {
	File     string
	Snapshot *snap.Snapshot // nil if it is damaged
	Problem  string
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

// HasValues reports whether the db's values can be read. A digest has only their fingerprints.
func (m *Member) HasValues() bool { return m.DB != nil && m.DB.Store != nil }

// HasPayloads reports whether the log's requests can be read. A digest has only their fingerprints.
func (m *Member) HasPayloads() bool { return m.Log != nil && m.Log.HasPayloads() }

// HasLogDamage reports whether the WAL has a fault other than a torn tail.
func (m *Member) HasLogDamage() bool {
	return m.Log != nil && slices.ContainsFunc(m.Log.Damage, func(d wal.Damage) bool { return d.Kind != wal.TornTail })
}

// RequireRevision fails unless the db, which must have keys, holds a revision.
func (m *Member) RequireRevision(revision int64) error {
	if keys := m.DB.History; revision < keys.Compacted || revision > keys.Head {
		return fmt.Errorf("%s does not hold revision %d; it holds %d to %d",
			m.Name, revision, keys.Compacted, keys.Head)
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

// OwnLog is the log, unless it does not belong to the db.
func (m *Member) OwnLog() *raftlog.Log {
	if m.Pairing != Paired {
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

// RestoredAt is the index at which `snapshot restore` began the member's log, or 0.
func (m *Member) RestoredAt() uint64 {
	if m.Log == nil {
		return 0
	}
	return m.Log.RestoredAt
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

// IsOfEtcd2 reports whether etcd 2.x wrote the files last. The earliest of those releases record no
// version, but none pads its frames.
func (m *Member) IsOfEtcd2() bool {
	if version := m.Version(); version != "" || m.Log == nil || len(m.Log.Stretches) == 0 {
		return strings.HasPrefix(version, "2.")
	}
	last := m.Log.Stretches[len(m.Log.Stretches)-1]
	for entry := range m.Log.Between(last.First, last.Last) {
		if entry.Size%8 != 0 {
			return true
		}
	}
	return false
}

// Release is the line of Version.
func (m *Member) Release() release.Line { return release.Parse(m.Version()) }

// ReleasesAt returns the lines that the member may have run when it applied an entry. If index is 0,
// or the log does not show the cluster version there, they are all that the evidence shows.
func (m *Member) ReleasesAt(index uint64) []release.Line {
	var before, after []release.Line
	hasRestarted := false
	for _, event := range m.Events {
		switch {
		case event.Kind == VersionSet && event.Index <= index:
			before, hasRestarted = append(before, release.Parse(event.Version)), false
		case event.Kind == VersionSet:
			after = append(after, release.Parse(event.Version))
		case event.Kind == Started && event.Member.ID == m.ID() && event.Index <= index:
			hasRestarted = true
		}
	}
	if len(before) == 0 {
		return append(after, m.Release())
	}
	// Members are upgraded one by one, each with a restart, before the cluster version rises.
	if hasRestarted && len(after) > 0 {
		return []release.Line{before[len(before)-1], after[0]}
	}
	return before[len(before)-1:]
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

// FirstNeeded is the first index of the log's last unbroken run, or 0 if it has no entry. etcd needs
// a snapshot that covers the entries before it.
func (m *Member) FirstNeeded() uint64 {
	runs := m.Log.Runs(m.Log.Last())
	if len(runs) == 0 {
		return 0
	}
	return runs[len(runs)-1].First
}
