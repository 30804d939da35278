package member

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/wal"
)

// LiveSign is what suggests that a member was running while its files were copied.
type LiveSign uint8

// The signs. A disk that loses flushed writes can leave each of them too, so none is proof.
const (
	NotLive LiveSign = iota
	// DBCopiedLater means that the db is ahead of a log whose last file is whole and ends in good order.
	DBCopiedLater
	// DBCopiedEarlier means that the log records a raft snapshot that neither the db nor a .snap file has reached.
	DBCopiedEarlier
	// DBChangedMeanwhile means that pages of the db's tree were reused by commits that no meta page names.
	DBChangedMeanwhile
)

// LooksLive reports whether the files fit together badly in a way that copying a running member
// explains. The member itself may be sound, so it must not be restored or replaced on this evidence.
func (m *Member) LooksLive() bool { return m.LiveSign() != NotLive }

// LiveSign says why the copy looks live.
func (m *Member) LiveSign() LiveSign {
	switch {
	case m.DB == nil || m.DB.Received || m.OwnLog() == nil || m.HasLogDamage():
		return NotLive
	case m.DB.HasLaterCommit:
		return DBChangedMeanwhile
	case !m.HasState() || len(m.DB.Damage) > 0:
		return NotLive
	case m.Applied() > m.Log.Last() && m.hasWholeLastSegment():
		return DBCopiedLater
	case m.Applied() < m.ResumeIndex() && m.isSnapFolderOlder():
		return DBCopiedEarlier
	}
	return NotLive
}

// hasWholeLastSegment reports whether the log ends in space that etcd preallocated. A file that was
// cut short has lost that space, and one that was copied has not.
func (m *Member) hasWholeLastSegment() bool {
	const preallocated = 64_000_000
	return len(m.Segments) > 0 && m.Segments[len(m.Segments)-1].Size >= preallocated
}

// isSnapFolderOlder reports whether the snap folder is as it was before the log's newest snapshot.
// etcd writes the file before the record, so no stop leaves it so.
func (m *Member) isSnapFolderOlder() bool {
	isBeyondDB := func(file Snap) bool { return file.Snapshot == nil || file.Snapshot.Index > m.Applied() }
	isReceived := func(record wal.Snapshot) bool { return record.Received && record.Index > m.Applied() }
	return m.IsDataDir && m.WasOpen() && m.Log.Covers(m.Applied(), m.ResumeIndex()) &&
		!slices.ContainsFunc(m.Snaps, isBeyondDB) && !slices.ContainsFunc(m.Log.Snapshots, isReceived)
}

// WasOpen reports whether the spare WAL segment is there, which etcd removes when it stops cleanly.
func (m *Member) WasOpen() bool {
	return slices.Contains(m.Leftovers, "0.tmp") || slices.Contains(m.Leftovers, "1.tmp")
}
