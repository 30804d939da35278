package diagnose

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const (
	liveStep = "This copy looks live, so the member itself may be sound: restore nothing. " +
		"Copy it again while it is stopped, or from an atomic volume snapshot. " +
		"Only if it was stopped when it was copied has its disk lost writes; then run recover for a plan."
	snapshotStep = "recover --output FILE writes a snapshot from the db, its previous commit and the log, " +
		"and says whether it is exact; restore from that."
	forceSnapshot = "restart it once with --snapshot-count=1, so that it takes a raft snapshot"
)

// nextStep is what to do about a member's broken files.
func (d *diagnosis) nextStep(m *incident.Member) string {
	if m.LooksLive() {
		return liveStep
	}
	return rebuildStep
}

// remedy is the least destructive way past an obstacle, or "" if there is nothing to mend.
func (d *diagnosis) remedy(m *incident.Member, c startup.Case) string {
	switch c.Kind {
	case startup.OnlyWAL, startup.NotGiven, startup.OfEtcd2, startup.OfflineBackup:
		return ""
	case startup.NoChecksum, startup.BadChecksum:
		if !c.IsFatal {
			return ""
		}
		return "Use an older backup, and do not pass --skip-hash-check. If there is none, recover --output FILE " +
			"saves what can be read."
	case startup.Unpaired:
		return "Do not start etcd on these files. Check which volumes were paired."
	case startup.LacksWAL:
		return "If it ran with --wal-dir, give both paths as NAME=DATA,WAL. Otherwise the WAL is lost. " + d.rebuild(m)
	case startup.CutRecord:
		return "Free some space, and start it with 3.5.7 or later, which repairs the log. The cut write was never acknowledged."
	case startup.LargeEntry:
		return "Start it with 3.5.5 or later. Nothing is damaged."
	case startup.PurgedLog:
		return "Start it with a later patch release. Nothing is damaged."
	case startup.OrphanSnap:
		return "Start it with 3.3.22, 3.4.9 or a later release, or move that .snap file out of the data dir."
	case startup.Downgrade, startup.NewerSnapshot:
		if c.Line.MayHave(release.NoStorageVersion) {
			return fmt.Sprintf("Run %s or later. To go back, restore a backup from before the upgrade.", c.Line)
		}
		return fmt.Sprintf("Run %s or later. To go back, use etcdctl downgrade while it runs, "+
			"or restore a backup from before the upgrade.", c.Line)
	case startup.SkipsLine:
		return fmt.Sprintf("Upgrade one minor release at a time, beginning with %s.", c.Line.Next())
	case startup.V2Content:
		return "On 3.5 with --enable-v2, move what you need to the v3 API, and delete every v2 key and directory " +
			"(ETCDCTL_API=2 etcdctl rm --recursive), user and role. Then, for each member, " + forceSnapshot + "."
	case startup.V2Request:
		return "On 3.5, stop the v2 clients, delete their keys and drop --enable-v2. Then, for each member, " + forceSnapshot + "."
	case startup.V2Attributes:
		return "Go to 3.7.4 or later. Or, on 3.6, " + forceSnapshot + "."
	case startup.ZombieVoters, startup.TooManyLearners, startup.NotInDB:
		return mendMembers(m)
	case startup.Removed:
		return addAgain
	case startup.Wiped:
		return removeAndAdd(m)
	case startup.FreedInUse:
		return "Do not start etcd on this file. " + d.rebuild(m)
	default:
		return d.mendFiles(m, c)
	}
}

const addAgain = "To have it back, add it again with etcdctl member add, and start it with an empty data dir and " +
	"--initial-cluster-state existing. The other members need nothing."

func removeAndAdd(m *incident.Member) string {
	remove := "etcdctl member remove"
	if m.ID() != 0 {
		remove += " " + prose.ID(m.ID())
	}
	return "Run " + remove + " and member add, and start it with an empty data dir and --initial-cluster-state existing."
}

func mendMembers(m *incident.Member) string {
	if m.Release().MayHave(release.TrustsV2Membership) {
		return "Run 3.5.26 or later, which mends the db's list, before upgrading to 3.6, which trusts it."
	}
	return "Check etcdctl member list on each member, and remove those that do not exist; this release trusts the db's list."
}

// mendFiles prefers putting a file back to replacing the member.
func (d *diagnosis) mendFiles(m *incident.Member, c startup.Case) string {
	switch {
	case m.LooksLive():
		return liveStep
	case m.Log == nil && !m.IsDataDir:
		return "Use another backup. If there is none, recover --output FILE saves what can be read."
	case c.Kind == startup.NoDB && m.IsDBMisnamed():
		return "If that file is this member's db, name it db again."
	case c.Kind == startup.NoDB && m.DB != nil && m.DB.Received:
		return "Copy " + d.policy.File(m.DB.File) + " to db in the same folder."
	case len(m.MisnamedSegments()) > 0:
		return "Give each segment its own name back. If that is not known: " + d.rebuild(m)
	case c.Kind == startup.NoDB && v2Keys(m) > 0:
		return v2Warning(m) + " Put the db back, or keep the .snap files and the WAL: " +
			"ETCDCTL_API=2 etcdctl backup, up to 3.4, makes a data dir of them that starts with --force-new-cluster."
	case c.Kind == startup.LogStartsAt && !m.HasLogDamage(), c.Kind == startup.NoDB:
		return "If files were moved or renamed, put them back. Otherwise: " + d.rebuild(m)
	}
	return d.rebuild(m)
}

// v2Warning says what a restore would do to the data of the v2 API.
func v2Warning(m *incident.Member) string {
	hasV3Keys := m.HasKeys() && m.DB.History.Len() > 0 ||
		m.Log != nil && m.Log.FirstOf(0, m.Log.Last(), wal.Put, wal.Txn) != 0
	if hasV3Keys {
		return "A restored snapshot would hold none of the v2 keys."
	}
	return "All the data that shows here is in the v2 store, so a restored snapshot would hold none of it."
}

// rebuild says how to get a member back whose files cannot be mended.
func (d *diagnosis) rebuild(m *incident.Member) string {
	voters, failing := len(m.Voters()), map[uint64]bool{}
	for _, other := range d.Members {
		peer, isPeer := m.Peer(other.ID())
		if isPeer && !peer.IsLearner && d.Starts[other].Fails() && !other.LooksLive() {
			failing[other.ID()] = true
		}
	}
	restore := "Keep the files as they are. " + snapshotStep
	if m.Log == nil || m.Log.Last() == 0 {
		restore = "Keep the files as they are. recover --output FILE writes a snapshot from the db; restore from that."
	}
	if v2Keys(m) > 0 {
		restore += " " + v2Warning(m)
	}
	switch {
	case voters == 1:
		return restore
	case voters > 1 && 2*(voters-len(failing)) <= voters:
		return "No majority of the members can start, so the cluster needs a restore. " + restore
	}
	return "If a majority of the members runs, replace only this one. " + removeAndAdd(m) +
		" If not, run recover --output FILE with all members, and restore from that."
}
