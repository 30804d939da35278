package startup

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/boot"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
)

// dbStep is all that a step in the db depends on, so that releases that agree on it share the work.
type dbStep struct {
	file                          *evidence.File
	isLax, isPlain, isGogo, isOld bool
}

// hasDB reports whether etcd finds a db with content. It looks for one name only, and makes an empty file anew.
func (r *rehearsal) hasDB() bool {
	return r.DB != nil && (r.Log == nil || r.DB.Size > 0 && !r.IsDBMisnamed())
}

// file is the one that the member's facts were read from; nil for a digest.
func (r *rehearsal) file() *evidence.File {
	for _, file := range r.Files.Received {
		if r.DB.Received && file.Name == r.DB.File {
			return file
		}
	}
	return r.Files.DB
}

func (r *rehearsal) db(file *evidence.File) *boot.DB {
	return boot.OpenDB(file, file.Size, r.DB.PageSize)
}

// isSound reports whether every page and record that the meta page leads to was read, in order.
func (r *rehearsal) isSound() bool {
	return !slices.ContainsFunc(r.DB.Damage, func(d bolt.Damage) bool { return d.Kind != bolt.OneMeta })
}

func (s *start) checksum() Obstacle {
	switch {
	case s.DB.BadChecksum:
		return fatal(BadChecksum, "expected sha256 [...], got [...]", 0)
	case s.DB.Saved || s.DB.File == "db" && !s.isSound():
		return Obstacle{}
	case s.DB.Size%512 == 32:
		return fatal(NoChecksum, "expected sha256 [...], got [...]", 0)
	}
	isCut := slices.ContainsFunc(s.DB.Damage, func(d bolt.Damage) bool { return d.Kind == bolt.Truncated })
	return Obstacle{Kind: NoChecksum, IsFatal: isCut, Says: "snapshot missing hash but --skip-hash-check=false"}
}

func (s *start) snapshotVersion() Obstacle {
	if s.written > s.version.Line {
		return Obstacle{Kind: NewerSnapshot, Line: s.written}
	}
	return Obstacle{}
}

func (s *start) openDB() Obstacle {
	switch {
	case !s.hasDB():
		return Obstacle{}
	case s.file() == nil:
		return s.openDigest()
	case s.DB.Size == 0:
		return Obstacle{Kind: BadPages}
	}
	// etcd opens the old db before it swaps in the one that it received.
	if own := s.Files.DB; s.DB.Received && own != nil && own.Size > 0 {
		if found := obstacleOf(BadPages, s.open(own, false)); found.Kind != None {
			return found
		}
	}
	if s.IsQuick && s.isSound() && s.DB.Break == 0 {
		return Obstacle{}
	}
	if found := obstacleOf(BadPages, s.open(s.file(), s.isSound())); found.Kind != None {
		return found
	}
	for _, damage := range s.DB.Damage {
		if damage.Cause == bolt.Freed {
			isRead := s.Log != nil && s.db(s.file()).ReusesAtOnce(s.version, damage.Page)
			return Obstacle{Kind: FreedInUse, IsFatal: isRead, Page: damage.Page}
		}
	}
	return Obstacle{}
}

func (s *start) open(file *evidence.File, isOrdered bool) boot.Result {
	v := s.version
	step := dbStep{
		file: file, isLax: v.Has(release.LaxPageChecks), isPlain: v.Has(release.PlainLog),
		isOld: v.Has(release.WritesFreelist),
	}
	// A sound tree passes every release's check if it passes the strictest.
	strictest := dbStep{file: file}
	if _, known := s.opened[strictest]; !known && isOrdered {
		s.opened[strictest] = s.db(file).Open(s.ctx, release.Version{Line: release.Newest}, true)
	}
	if isOrdered && s.opened[strictest].Fate == boot.Passes {
		return boot.Result{}
	}
	if _, known := s.opened[step]; !known {
		s.opened[step] = s.db(file).Open(s.ctx, v, isOrdered)
	}
	return s.opened[step]
}

// openDigest judges by the damage that a digest lists, since it holds no pages.
func (s *start) openDigest() Obstacle {
	var doubt Obstacle
	for _, damage := range s.DB.Damage {
		found := Obstacle{Kind: BadPages, Page: damage.Page}
		switch {
		case damage.Kind == bolt.OneMeta:
		case damage.Kind == bolt.NoMeta, damage.Kind == bolt.Truncated && len(s.DB.Damage) > 1,
			damage.Cause == bolt.BadLink, damage.Cause == bolt.NotItself:
			found.IsFatal = true
			return found
		default:
			doubt = found
		}
	}
	return doubt
}

// isAstray reports whether the consistent index that etcd would read is not known.
func (s *start) isAstray() bool {
	_, ok := s.consistentIndex()
	return !ok
}

func (s *start) consistentIndex() (uint64, bool) {
	switch {
	case !s.hasDB():
		return 0, true
	case s.isSound() || s.file() == nil:
		return s.Applied(), s.HasState()
	}
	return s.db(s.file()).Index()
}

// reachSnapshot is recoverSnapshotBackend: a db behind the snapshot must give way to one that the leader sent.
func (s *start) reachSnapshot() Obstacle {
	if s.version.Has(release.IndexNeedsStore) && s.snapshot.Index > 0 {
		if found := s.restoreKeys(); found.IsFatal {
			return found
		}
	}
	index, ok := s.consistentIndex()
	if !ok {
		return Obstacle{Kind: BadPages}
	}
	says := boot.Worded(s.version, "recovering backend from snapshot error:",
		"failed to recover v3 backend from snapshot") + " ... snap: snapshot file doesn't exist"
	resume, mayLackIndex := s.snapshot.Index, s.version.Has(release.IndexMayBeAbsent)
	switch s.index = index; {
	case s.hasDB() && s.DB.Received && resume != s.ResumeIndex():
		return Obstacle{Kind: DBBehindSnapshot, Index: resume} // it goes on with a db that was not examined
	case s.hasDB() && s.DB.Received && s.file() != nil && s.Files.DB == nil, !s.hasDB() && resume > 0 && mayLackIndex:
		return fatal(NoDB, "database file (...) of the backend is missing", resume)
	case index >= resume || index == 0 && mayLackIndex:
		return Obstacle{}
	case !s.hasDB():
		return fatal(NoDB, says, resume)
	case mayLackIndex:
		says = "database file (...) does not match with snapshot"
	}
	if s.file() != nil {
		if previous, _ := s.db(s.file()).PreviousIndex(); previous > index {
			return fatal(StaleRoot, says, previous)
		}
	}
	if s.isOrphan() {
		return fatal(OrphanSnap, says, resume)
	}
	return fatal(DBBehindSnapshot, says, resume)
}

func (s *start) restoreKeys() Obstacle {
	if !s.hasDB() || s.isSound() || s.file() == nil || s.DB.Size == 0 {
		return Obstacle{}
	}
	v := s.version
	step := dbStep{
		isLax: v.Has(release.LaxRevisionKeys), isPlain: v.Has(release.PlainLog), isGogo: v.Has(release.GogoProtobuf),
	}
	if _, known := s.restored[step]; !known {
		s.restored[step] = s.db(s.file()).Restore(s.ctx, v)
	}
	return obstacleOf(BadRecords, s.restored[step])
}

// otherRows looks at the damage outside the keys. Which of those rows a start decodes is not modelled.
func (s *start) otherRows() Obstacle {
	if !s.hasDB() {
		return Obstacle{}
	}
	for _, damage := range s.DB.Damage {
		isOutsideKeys := damage.Bucket != "key" && (damage.Kind == bolt.BadPage || damage.Kind == bolt.BadRecord)
		if isOutsideKeys && damage.Cause != bolt.Freed {
			return Obstacle{Kind: BadRows, Page: damage.Page}
		}
	}
	for _, version := range []string{s.DB.State.ClusterVersion, s.DB.State.StorageVersion} {
		if version != "" && !semanticVersion.MatchString(version) {
			return Obstacle{Kind: BadRows}
		}
	}
	return Obstacle{}
}

// dbAhead foresees what comes of entries that the db has applied and the log has lost.
func (s *start) dbAhead() Obstacle {
	// A start appends a leader's empty entry and then announces the member. Every further entry that the db
	// takes for applied is a request that times out, so a short gap closes by itself.
	last, isAlone := s.replay.Last, len(s.Voters()) == 1
	own, shortGap, says := uint64(1), uint64(10), "failed to publish local member to cluster through raft"
	if s.version.Has(release.PublishesThroughV2) {
		own, shortGap, says = 2, 30, ""
	}
	switch {
	case isAlone && s.index <= last+own && s.replay.State.Commit > 0:
		return Obstacle{}
	case isAlone && s.index > last+shortGap:
		return fatal(DBAheadOfLog, says, last)
	case isAlone:
		return Obstacle{Kind: DBAheadOfLog, Index: last}
	case s.index > last:
		return Obstacle{Kind: DBAheadOfLog, Index: last, Says: outOfRange(last)}
	case s.HasLogDamage() && (last < s.Log.Last() || s.Log.Damage[len(s.Log.Damage)-1].Before == 0):
		return Obstacle{Kind: LogLost, Index: last, Says: outOfRange(last)}
	}
	return Obstacle{}
}
