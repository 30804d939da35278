package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// cause words why etcd does not start, or may not, as a clause.
func (d *diagnosis) cause(m *incident.Member, c startup.Case) string {
	for _, words := range []func(*incident.Member, startup.Case) string{
		d.causeInParts, d.causeInDB, d.causeInLog, d.causeInRelease, d.causeInCluster,
	} {
		if clause := words(m, c); clause != "" {
			return clause
		}
	}
	return "its files do not fit together"
}

func (d *diagnosis) causeInParts(m *incident.Member, c startup.Case) string {
	switch c.Kind {
	case startup.BadChecksum:
		return "snapshot restore refuses it, because it fails its checksum"
	case startup.NoChecksum:
		if c.IsFatal {
			return "snapshot restore refuses it: " + d.pageFault(m, 0) + ", so it has no checksum"
		}
		return "this is a db without a WAL; snapshot restore takes it only with --skip-hash-check"
	case startup.OnlyWAL:
		return "only the WAL was examined"
	case startup.NotGiven:
		return "etcd needs the .snap files, and each segment under its own name; give the whole data dir"
	case startup.LacksWAL:
		if len(m.Voters()) == 1 {
			return "without a WAL etcd founds a cluster anew, over a db that takes the new entries for applied"
		}
		return "without a WAL etcd founds or joins a cluster anew, which peers that know it refuse"
	case startup.OfEtcd2:
		return "etcd 2.x wrote these files, and only the starts of 3.1 and later are modelled"
	case startup.Unpaired:
		return "the WAL is not this db's: etcd either dies, or starts and serves a mix of two histories"
	case startup.OfflineBackup:
		return "etcdutl backup wrote these files without the members, so etcd runs on them only with --force-new-cluster"
	default:
		return ""
	}
}

func isInTree(damage bolt.Damage) bool {
	return damage.Kind == bolt.BadPage || damage.Kind == bolt.BadRecord
}

// pageFault is the reader's account of a page, or else of the db's first damage.
func (d *diagnosis) pageFault(m *incident.Member, page uint64) string {
	damage := slices.DeleteFunc(slices.Clone(m.DB.Damage), func(d bolt.Damage) bool { return d.Kind == bolt.OneMeta })
	at := slices.IndexFunc(damage, func(d bolt.Damage) bool { return d.Page == page || d.Kind == bolt.Truncated })
	switch {
	case len(damage) > 0:
		return damage[max(at, 0)].Reason
	case m.DB.Received:
		return "the old file, which etcd opens before the one that it received, fails bbolt's check"
	case page == 0:
		return "a version is malformed"
	}
	return fmt.Sprintf("page %d fails bbolt's check", page)
}

func (d *diagnosis) causeInDB(m *incident.Member, c startup.Case) string {
	switch c.Kind {
	case startup.BadPages, startup.BadRecords, startup.BadRows:
		clause := "in the db, " + d.pageFault(m, c.Page)
		switch {
		case !c.IsFatal:
			return clause + ", and whether etcd gets past that depends on what it then reads"
		case c.Kind == startup.BadRecords:
			return clause + ", and a start reads every record"
		}
		return clause
	case startup.FreedInUse:
		if c.IsFatal {
			return "in the db, " + d.pageFault(m, c.Page) + ". etcd overwrites it before it reads the keys, and then dies or hangs"
		}
		return "in the db, " + d.pageFault(m, c.Page) + ". etcd may come up, and will overwrite data"
	case startup.NoDB:
		if m.IsDBMisnamed() {
			return fmt.Sprintf("etcd opens only a file named db, and this one is named %s", d.policy.File(m.DB.File))
		} else if m.DB != nil && m.DB.Received {
			return "there is a db that the leader sent, but etcd insists on finding an old one too"
		}
		return fmt.Sprintf("the db is missing or empty, and etcd resumes from the snapshot at entry %d", c.Index)
	case startup.StaleRoot:
		return fmt.Sprintf("the db's newest meta page leads to a root from entry %d, and the previous one to entry %d. "+
			"The last commit reached the disk only in part, as in a power cut", m.Applied(), c.Index)
	case startup.DBBehindSnapshot:
		clause := fmt.Sprintf("the db is at entry %d, behind the snapshot at %d", m.Applied(), c.Index)
		if m.HasState() && m.Log.Covers(m.Applied(), c.Index) && !mayWriteBy(m, c.Index) {
			clause += ". No entry in between writes a key, so nothing is lost"
		}
		return clause
	case startup.DBAheadOfLog:
		clause := fmt.Sprintf("the db has applied entries up to %d, and etcd reads the log up to %d", m.Applied(), c.Index)
		switch {
		case len(m.Voters()) != 1:
			return clause + ". It opens, but dies if the leader remembers the lost entries"
		case c.IsFatal && c.Says != "":
			return clause + ". It takes its own announcement for applied, and stays down for seven seconds per lost entry"
		case c.IsFatal:
			return clause + ". It comes up, but takes as many new entries for applied: those writes time out and are lost"
		}
		return clause + ". It may come up, but takes as many new entries for applied: those writes time out and are lost"
	default:
		return ""
	}
}

// walFault is the reader's account of the log's first damage.
func (d *diagnosis) walFault(m *incident.Member) string {
	if names := m.MisnamedSegments(); len(names) > 0 {
		return fmt.Sprintf("etcd passes over %s, which is not named SEQUENCE-INDEX.wal", d.policy.File(names[0]))
	}
	if len(m.Log.Damage) == 0 {
		return ""
	}
	at := slices.IndexFunc(m.Log.Damage, func(d wal.Damage) bool { return d.Kind != wal.TornTail })
	return "in the WAL, " + m.Log.Damage[max(at, 0)].Reason
}

func (d *diagnosis) causeInLog(m *incident.Member, c startup.Case) string {
	fault := func(otherwise string) string {
		if clause := d.walFault(m); clause != "" {
			return clause
		}
		return otherwise
	}
	switch c.Kind {
	case startup.BadWAL:
		if !c.IsFatal {
			return fault("") + ", and what etcd makes of that is not known"
		}
		return fault("the WAL records no snapshot to start from, or its segments are not named in their order")
	case startup.CutRecord:
		return "the WAL ends inside its last record, as when the disk fills"
	case startup.LargeEntry:
		return "the WAL holds a sound entry of 10 MiB or more"
	case startup.PurgedLog:
		return "this release refuses every WAL whose first segment was purged (etcd-io/etcd#11918)"
	case startup.NoMemberID:
		return fault("the WAL is empty") + ", so the member's ID is gone"
	case startup.LogStartsAt:
		if m.HasLogDamage() || len(m.MisnamedSegments()) > 0 {
			return fault("")
		} else if m.FirstNeeded() <= c.Index+1 {
			return fmt.Sprintf("the names of the WAL's segments do not lead on from entry %d", c.Index)
		}
		return fmt.Sprintf("no usable snapshot covers the entries before %d, where the log starts", m.FirstNeeded())
	case startup.LogLost:
		if c.IsFatal {
			return fault("the log has lost its end") + fmt.Sprintf(", so etcd reads it up to entry %d, before its snapshot", c.Index)
		}
		return fault("") + fmt.Sprintf(". etcd goes on from entry %d, and dies if the leader remembers later ones", c.Index)
	case startup.OrphanSnap:
		return fmt.Sprintf("etcd stopped after it wrote the .snap file of entry %d, and before the WAL recorded it", c.Index)
	case startup.CommitPastLog:
		return fmt.Sprintf("the log commits entry %d, and holds neither that nor a usable snapshot of it", c.Index)
	default:
		return ""
	}
}

func (d *diagnosis) causeInRelease(_ *incident.Member, c startup.Case) string {
	switch c.Kind {
	case startup.Downgrade:
		if !c.IsFatal {
			return fmt.Sprintf("the files still name etcd %s in places, as during a downgrade", c.Line)
		}
		return fmt.Sprintf("the files are of etcd %s, and start only on %[1]s or later", c.Line)
	case startup.NewerSnapshot:
		return fmt.Sprintf("etcd %s saved it, and restoring into an older release is not supported", c.Line)
	case startup.SkipsLine:
		return fmt.Sprintf("the files are of etcd %s, and etcd supports no upgrade that skips a minor release", c.Line)
	case startup.V2Content:
		return fmt.Sprintf("the .snap file of entry %d holds keys, directories or auth of the v2 API, which ends with 3.5", c.Index)
	case startup.V2Request:
		return fmt.Sprintf("entry %d, which every start replays, is a request of the v2 API, which ends with 3.5", c.Index)
	case startup.V2Attributes:
		return fmt.Sprintf("entry %d, which every start replays, is a v2 request that 3.5 wrote", c.Index)
	default:
		return ""
	}
}

func (d *diagnosis) causeInCluster(m *incident.Member, c startup.Case) string {
	switch c.Kind {
	case startup.ZombieVoters:
		return "this release counts the votes of members that only the db lists, so it never elects a leader"
	case startup.TooManyLearners:
		return "the db lists more than one learner, which this release refuses unless --max-learners allows it"
	case startup.NotInDB:
		return "this release takes the members from the db, which does not list " + prose.ID(m.ID())
	case startup.Removed:
		clause := "its files open, but member " + prose.ID(m.ID()) + " was removed from the cluster"
		if !c.IsFatal {
			clause += " on one side of a split. It stops if it reaches that side"
		}
		return clause
	case startup.Wiped:
		return fmt.Sprintf("it holds only a bootstrap, %s. It dies for as long as a leader remembers what its old disk held",
			prose.Span("entry", 1, c.Index))
	default:
		return ""
	}
}

// idleGapBug cites the bug by which a db falls behind a snapshot over entries that list alarms.
func idleGapBug(m *incident.Member, resume uint64) *KnownBug {
	if m.Log == nil || !m.Log.Covers(m.Applied(), resume) || mayWriteBy(m, resume) ||
		m.Log.FirstOf(m.Applied()+1, resume, wal.Alarm) == 0 {
		return nil
	}
	return cite(release.AlarmListSkipsIndex, m, resume)
}
