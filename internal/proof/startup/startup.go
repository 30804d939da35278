package startup

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Kind is what stands in etcd's way.
type Kind int

// The kinds of obstacle, in the order in which etcd meets them.
const (
	BadChecksum   Kind = iota + 1 // a saved snapshot fails its SHA-256
	NoMetaPage                    // bbolt cannot open the db
	PagesCutOff                   // the db leads to pages beyond its end
	PageNotItself                 // a page's header states another page
	BadPageLink                   // a branch page leads to what cannot be its child
	OtherDBDamage                 // whether etcd notices depends on the bytes

	LacksWAL      // a data dir has no WAL
	OnlyDB        // a db was given alone, and is no saved snapshot
	OnlyWAL       // a WAL was given alone
	Unpaired      // the WAL is not this db's
	OfflineBackup // `etcdutl backup` left out the members

	OldSegmentDamage // before the raft snapshot, where only some releases read
	WALRejected      // etcd's own decoder rejects the WAL
	WALGap           // entries after the raft snapshot are missing
	OtherWALDamage   // etcd may take it for the end of the log

	NoDBForSnapshot  // there is no db, and etcd resumes from the snapshot at Index
	NoDBNoSnapFile   // there is no db, and nothing shows where etcd would resume
	DBBehindSnapshot // the db is behind the snapshot at Index
	NoSnapshotForLog // no snapshot covers the entries before Index
	SnapFileNotGiven // the log needs a .snap file, and no data dir was given
	CommitPastLog    // the hard state commits Index, which the log lacks
	DBAheadOfLog     // etcd dies if the leader remembers the lost entries
	Removed          // the member was removed from its cluster
)

// IsFatal reports whether etcd is sure to die of it.
func (k Kind) IsFatal() bool {
	return slices.Contains([]Kind{
		BadChecksum, NoMetaPage, PagesCutOff, PageNotItself, BadPageLink, WALRejected, WALGap,
		NoDBForSnapshot, DBBehindSnapshot, NoSnapshotForLog, CommitPastLog,
	}, k)
}

// Obstacle is one thing that stands in etcd's way.
type Obstacle struct {
	Kind Kind
	// Damage is the reader's account of the bad bytes, for a kind that is about them.
	Damage      string
	Page, Index uint64
}

// Obstacles lists what etcd would meet, in that order. The member should have been loaded with
// etcd's own decoder, or else damage to its WAL is less often known to be fatal.
func Obstacles(m *member.Member) []Obstacle {
	obstacles := inDB(m)
	if kind := missingPart(m); kind != 0 {
		return append(obstacles, Obstacle{Kind: kind})
	}
	if m.Log == nil {
		return obstacles // a saved snapshot
	}
	obstacles = append(obstacles, inWAL(m)...)
	if misfit := inPositions(m); misfit.Kind != 0 {
		obstacles = append(obstacles, misfit)
	}
	return obstacles
}

func inDB(m *member.Member) []Obstacle {
	// etcd takes an empty file beside a WAL for a db that is yet to be made.
	if m.DB == nil || m.DB.Size == 0 && m.Log != nil {
		return nil
	}
	var fatal, uncertain []Obstacle
	if m.DB.BadChecksum {
		fatal = append(fatal, Obstacle{Kind: BadChecksum})
	}
	for _, damage := range m.DB.Damage {
		found := Obstacle{Damage: damage.Reason, Page: damage.Page}
		switch {
		case damage.Kind == bolt.OneMeta:
			continue // bbolt uses the other
		case damage.Kind == bolt.NoMeta:
			found.Kind = NoMetaPage
		case damage.Kind == bolt.Truncated && len(m.DB.Damage) > 1:
			found.Kind = PagesCutOff
		case damage.Cause == bolt.NotItself:
			found.Kind = PageNotItself
		case damage.Cause == bolt.BadLink:
			found.Kind = BadPageLink
		default:
			found.Kind = OtherDBDamage
			uncertain = append(uncertain, found)
			continue
		}
		fatal = append(fatal, found)
	}
	// A start reads every page, so it meets the fatal ones whatever lies before them.
	return append(fatal, uncertain...)
}

// missingPart returns why there is no db and WAL to line up, or 0.
func missingPart(m *member.Member) Kind {
	switch {
	case m.Log == nil && m.DB != nil && m.DB.Saved:
		return 0
	case m.LacksWAL:
		return LacksWAL
	case m.Log == nil:
		return OnlyDB
	case m.DB == nil && !m.LacksDB:
		return OnlyWAL
	case m.Pairing != member.Paired:
		return Unpaired
	case m.IsOfflineBackup():
		return OfflineBackup
	}
	return 0
}

func inWAL(m *member.Member) []Obstacle {
	var obstacles []Obstacle
	for _, damage := range m.Log.Damage {
		found := Obstacle{Kind: OtherWALDamage, Damage: damage.Reason}
		isBeforeSnapshot := damage.Before != 0 && damage.Before <= m.ResumeIndex() && damage.Segment < len(m.Segments)-1
		switch {
		case damage.Kind == wal.TornTail:
			continue // etcd cuts it off
		case isBeforeSnapshot && m.Release().MayHave(release.SkipsOldSegments):
			found.Kind = OldSegmentDamage
		case m.WALError != nil && *m.WALError != "":
			found.Kind = WALRejected
		case damage.Kind == wal.Gap && damage.Before > m.ResumeIndex()+1:
			found.Kind = WALGap
		}
		obstacles = append(obstacles, found)
	}
	return obstacles
}

// inPositions holds the db, the raft snapshot and the log against each other. The Kind is 0 if they line up.
func inPositions(m *member.Member) Obstacle {
	resume, commit, needed := m.ResumeIndex(), m.Log.HardState.Commit, m.FirstNeeded()
	hasDB := m.DB != nil && m.DB.Size > 0
	switch {
	case !hasDB && resume > 0:
		return Obstacle{Kind: NoDBForSnapshot, Index: resume}
	case !hasDB && needed == 1:
		return Obstacle{} // etcd builds a new db from the whole log
	case !hasDB:
		return Obstacle{Kind: NoDBNoSnapFile}
	case m.Applied() < resume:
		return Obstacle{Kind: DBBehindSnapshot, Index: resume}
	case needed > resume+1 && m.IsDataDir:
		return Obstacle{Kind: NoSnapshotForLog, Index: needed}
	case needed > resume+1:
		return Obstacle{Kind: SnapFileNotGiven}
	case commit > m.Log.Last():
		return Obstacle{Kind: CommitPastLog, Index: commit}
	case m.Applied() > m.Log.Last():
		return Obstacle{Kind: DBAheadOfLog}
	case slices.Contains(m.DB.State.RemovedMembers, m.ID()):
		return Obstacle{Kind: Removed}
	}
	return Obstacle{}
}
