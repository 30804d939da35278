package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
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

// PredictStartup words the first obstacle that etcd would meet.
func PredictStartup(m *incident.Member) Startup {
	obstacles := startup.Obstacles(m.Member)
	if len(obstacles) == 0 {
		return Startup{Outcome: Starts, Reason: whyItStarts(m)}
	}
	prediction := Startup{Outcome: Unsure}
	if obstacles[0].Kind.IsFatal() {
		prediction.Outcome = Fails
	}
	prediction.EtcdSays, prediction.Reason = obstacleText(m, obstacles[0])
	return prediction
}

func whyItStarts(m *incident.Member) string {
	switch {
	case m.Log == nil:
		return "snapshot restore accepts it: its checksum is right"
	case m.DB == nil || m.DB.Size == 0:
		return "there is no db and no snapshot, so etcd builds a new db from the whole log"
	case slices.ContainsFunc(m.Snaps, func(file member.Snap) bool { return file.Snapshot == nil }):
		return "etcd passes over the bad snap file, and its log leads on without it"
	}
	return "the db, the snapshot and the log line up"
}

func obstacleText(m *incident.Member, o startup.Obstacle) (etcdSays, reason string) {
	const noBackend = "failed to recover v3 backend from snapshot"
	switch o.Kind {
	case startup.BadChecksum:
		return "snapshot restore: expected sha256 [...], got [...]", "the file fails its checksum"
	case startup.NoMetaPage:
		return "failed to open database: invalid database", o.Damage
	case startup.PagesCutOff:
		return "fatal error: fault (SIGBUS)", o.Damage
	case startup.PageNotItself:
		return fmt.Sprintf("panic: assertion failed: Page expected to be: %d, but self identifies as ...",
			o.Page), o.Damage
	case startup.BadPageLink:
		return "panic: freepages: failed to get all reachable pages", o.Damage
	case startup.OtherDBDamage:
		return "", o.Damage + ", and whether etcd notices depends on the bytes"
	case startup.LacksWAL:
		return "member has already been bootstrapped",
			"without a WAL etcd founds or joins a cluster anew, which peers that know it refuse"
	case startup.OnlyDB:
		return "", "this is a db without a WAL; snapshot restore takes it only with --skip-hash-check"
	case startup.OnlyWAL:
		return "", "only the WAL was examined"
	case startup.Unpaired:
		return "", "the WAL is not this db's: etcd either dies, or starts and serves a mix of two histories"
	case startup.OfflineBackup:
		return "", "etcdutl backup wrote these files without the members, " +
			"so etcd runs on them only with --force-new-cluster"
	case startup.OldSegmentDamage:
		return "", o.Damage + " before the snapshot, which only some releases read"
	case startup.WALRejected:
		return *m.WALError, "in the WAL, " + o.Damage
	case startup.WALGap:
		return "wal: slice bounds out of range", "in the WAL, " + o.Damage
	case startup.OtherWALDamage:
		return "", "in the WAL, " + o.Damage + "; etcd may stop reading there and erase the rest"
	case startup.NoDBForSnapshot:
		return noBackend, fmt.Sprintf("there is no db, and etcd resumes from the snapshot at %d", o.Index)
	case startup.NoDBNoSnapFile:
		return "", "there is no db, and no snap file shows where etcd would resume"
	case startup.DBBehindSnapshot:
		return noBackend, fmt.Sprintf("the db is at entry %d, behind the snapshot at %d", m.Applied(), o.Index)
	case startup.NoSnapshotForLog:
		return "wal: file not found", fmt.Sprintf("no usable snapshot covers the entries before %d", o.Index)
	case startup.SnapFileNotGiven:
		return "", "it needs a .snap file, and none was given"
	case startup.CommitPastLog:
		return fmt.Sprintf("state.commit %d is out of range", o.Index), fmt.Sprintf("the log ends at %d", m.Log.Last())
	case startup.DBAheadOfLog:
		return "tocommit(...) is out of range",
			"the db is ahead of the log: it opens, but dies if the leader remembers the lost entries"
	default:
		return "the member has been permanently removed from the cluster",
			"its files open, but member " + prose.ID(m.ID()) + " was removed"
	}
}
