package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// StartupOutcome is whether etcd would start.
type StartupOutcome string

// The outcomes.
const (
	Starts StartupOutcome = "starts"
	Fails  StartupOutcome = "fails"
	Unsure StartupOutcome = "unknown"
)

// Startup predicts what etcd does when it is started on a member's files; for a saved snapshot,
// what `snapshot restore` does.
type Startup struct {
	Outcome StartupOutcome `json:"outcome"`
	// EtcdSays is the gist of the message that it dies with; releases word it differently.
	EtcdSays string `json:"etcd_says,omitempty"`
	Reason   string `json:"reason"`
}

const noBackendMessage = "failed to recover v3 backend from snapshot"

// PredictStartup follows the order in which etcd opens its files.
func PredictStartup(m *member.Member) Startup {
	for _, stage := range []func(*member.Member) *Startup{backendStartup, partsStartup, logStartup, positionStartup} {
		if outcome := stage(m); outcome != nil {
			return *outcome
		}
	}
	reason := "the db, the snapshot and the log line up"
	if slices.ContainsFunc(m.Snaps, func(file member.Snap) bool { return file.Snapshot == nil }) {
		reason = "etcd passes over the bad snap file, and its log leads on without it"
	}
	return Startup{Outcome: Starts, Reason: reason}
}

func backendStartup(m *member.Member) *Startup {
	if m.DB == nil || m.DB.Size == 0 && m.Log != nil {
		return nil
	}
	if m.DB.BadChecksum {
		return &Startup{Fails, "snapshot restore: expected sha256 [...], got [...]", "the file fails its checksum"}
	}
	var doubt *Startup
	for _, damage := range m.DB.Damage {
		switch {
		case damage.Kind == bolt.NoMeta:
			return &Startup{Fails, "failed to open database: invalid database", damage.Reason}
		case damage.Kind == bolt.OneMeta:
		case damage.Kind == bolt.Truncated && len(m.DB.Damage) > 1:
			return &Startup{Fails, "fatal error: fault (SIGBUS)", damage.Reason}
		case damage.Cause == bolt.NotItself:
			return &Startup{Fails, fmt.Sprintf("panic: assertion failed: Page expected to be: %d, but self identifies as ...", damage.Page), damage.Reason}
		case damage.Cause == bolt.BadLink:
			return &Startup{Fails, "panic: freepages: failed to get all reachable pages", damage.Reason}
		default:
			doubt = &Startup{Outcome: Unsure, Reason: damage.Reason + ", and whether etcd notices depends on the bytes"}
		}
	}
	return doubt
}

func partsStartup(m *member.Member) *Startup {
	switch {
	case m.DB != nil && m.DB.Saved && m.Log == nil:
		return &Startup{Outcome: Starts, Reason: "snapshot restore accepts it: its checksum is right"}
	case m.LacksWAL:
		return &Startup{Unsure, "member has already been bootstrapped", "without a WAL etcd founds or joins a cluster anew, which peers that know it refuse"}
	case m.Log == nil:
		return &Startup{Outcome: Unsure, Reason: "this is a db without a WAL; snapshot restore takes it only with --skip-hash-check"}
	case m.DB == nil && !m.LacksDB:
		return &Startup{Outcome: Unsure, Reason: "only the WAL was examined"}
	case m.IsMisfit():
		return &Startup{Outcome: Unsure, Reason: "the WAL is not this db's: etcd either dies, or starts and serves a mix of two histories"}
	}
	return nil
}

func logStartup(m *member.Member) *Startup {
	for _, damage := range m.Log.Damage {
		// Before 3.4.8, etcd does not read the segments that precede its snapshot.
		unread := m.Release().MayHave(release.SkipsOldSegments) && damage.Before != 0 && damage.Before <= m.ResumeIndex() && damage.Segment < len(m.Segments)-1
		switch {
		case damage.Kind == wal.TornTail:
		case unread:
			return &Startup{Outcome: Unsure, Reason: damage.Reason + " before the snapshot, which only some releases read"}
		case m.WALError != nil && *m.WALError != "":
			return &Startup{Fails, *m.WALError, "in the WAL, " + damage.Reason}
		case damage.Kind == wal.Gap && damage.Before > m.ResumeIndex()+1:
			return &Startup{Fails, "wal: slice bounds out of range", "in the WAL, " + damage.Reason}
		default:
			return &Startup{Outcome: Unsure, Reason: "in the WAL, " + damage.Reason + "; etcd may stop reading there and erase the rest"}
		}
	}
	return nil
}

func positionStartup(m *member.Member) *Startup {
	resume, commit := m.ResumeIndex(), m.Log.HardState.Commit
	hasDB := m.DB != nil && m.DB.Size > 0
	switch {
	case !hasDB && resume > 0:
		return &Startup{Fails, noBackendMessage, fmt.Sprintf("there is no db, and etcd resumes from the snapshot at %d", resume)}
	case !hasDB && firstNeeded(m) == 1:
		return &Startup{Outcome: Starts, Reason: "there is no db and no snapshot, so etcd builds a new db from the whole log"}
	case !hasDB:
		return &Startup{Outcome: Unsure, Reason: "there is no db, and no snap file shows where etcd would resume"}
	case m.Applied() < resume:
		return &Startup{Fails, noBackendMessage, fmt.Sprintf("the db is at entry %d, behind the snapshot at %d", m.Applied(), resume)}
	case firstNeeded(m) > resume+1 && m.IsDataDir:
		return &Startup{Fails, "wal: file not found", fmt.Sprintf("no usable snapshot covers the entries before %d", firstNeeded(m))}
	case firstNeeded(m) > resume+1:
		return &Startup{Outcome: Unsure, Reason: "it needs a .snap file, and none was given"}
	case commit > m.Log.Last():
		return &Startup{Fails, fmt.Sprintf("state.commit %d is out of range", commit), fmt.Sprintf("the log ends at %d", m.Log.Last())}
	case m.Applied() > m.Log.Last():
		return &Startup{Unsure, "tocommit(...) is out of range", "the db is ahead of the log: it opens, but dies if the leader remembers the lost entries"}
	case slices.Contains(m.DB.State.RemovedMembers, m.ID()):
		return &Startup{Unsure, "the member has been permanently removed from the cluster", "its files open, but member " + prose.ID(m.ID()) + " was removed"}
	}
	return nil
}
