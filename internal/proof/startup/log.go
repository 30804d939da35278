package startup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/boot"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func (r *rehearsal) hasWALName() bool {
	return !r.HasPayloads() ||
		slices.ContainsFunc(r.Segments, func(s member.Segment) bool { return strings.HasSuffix(s.Name, ".wal") })
}

// isIncomplete reports whether files that were picked one by one would not do as a data dir.
func (r *rehearsal) isIncomplete(v release.Version) bool {
	needsSnapFile := v.Has(release.ResumesFromSnapFile) && r.NewestSnap() == nil && r.FirstNeeded() > 1
	return needsSnapFile || len(r.MisnamedSegments()) > 0
}

// log returns the segments that etcd would open. Sound ones are not read again.
func (s *start) log() boot.Log {
	isSound := len(s.Log.Damage) == 0 && len(s.MisnamedSegments()) == 0 || !s.HasPayloads()
	isGogo := s.version.Has(release.GogoProtobuf) && !isSound
	if log, known := s.logs[isGogo]; known {
		return log
	}
	var log boot.Log
	if isSound {
		log = s.indexedLog()
	} else {
		for _, segment := range s.Log.Segments {
			if _, _, ok := boot.ParseName(segment.Name); ok {
				log = append(log, boot.ReadSegment(s.ctx, segment.Name, segment.File, segment.Size, isGogo))
			}
		}
	}
	log = slices.DeleteFunc(log, func(s boot.Segment) bool { _, _, ok := boot.ParseName(s.Name); return !ok })
	slices.SortFunc(log, func(a, b boot.Segment) int { return cmp.Compare(a.Name, b.Name) })
	s.logs[isGogo] = log
	return log
}

func (r *rehearsal) indexedLog() boot.Log {
	log := make(boot.Log, len(r.Segments))
	if len(log) == 0 {
		return nil
	}
	for i, segment := range r.Segments {
		log[i] = boot.Segment{Name: segment.Name, MemberID: r.Log.MemberID, ClusterID: r.Log.ClusterID}
	}
	for _, run := range r.Log.Runs(r.Log.Last()) {
		for i, segment := range r.Segments {
			if first, last := max(run.First, segment.First), min(run.Last, segment.Last); first <= last {
				log[i].Runs = append(log[i].Runs, boot.Run{First: first, Last: last})
			}
		}
	}
	note := func(entry wal.Entry) {
		const wordSize = 8
		log[entry.Segment].Largest = max(log[entry.Segment].Largest, int64(entry.Size)-wordSize)
	}
	if r.HasPayloads() {
		for entry := range r.Log.Between(0, r.Log.Last()) {
			note(entry)
		}
		for _, entry := range r.Log.Overwritten {
			note(entry)
		}
	}
	last := &log[len(log)-1]
	last.State = boot.HardState{Term: r.Log.HardState.Term, Commit: r.Log.HardState.Commit}
	for _, record := range r.Log.Snapshots {
		last.Snapshots = append(last.Snapshots, boot.Snapshot{Index: record.Index, Term: record.Term})
	}
	// A digest does not say how its tail is torn. Near the end of the file, it may be cut.
	const largestRequest = 2 << 20
	for _, damage := range r.Log.Damage {
		last.IsCut = damage.Kind == wal.TornTail && r.Segments[damage.Segment].Size-damage.Offset < largestRequest
	}
	return log
}

// chooseSnapshot finds where the release resumes.
func (s *start) chooseSnapshot() Obstacle {
	if s.HasLogDamage() && !s.HasPayloads() {
		if s.WALError == nil || *s.WALError == "" || s.version.Has(release.SkipsOldSegments) {
			return Obstacle{Kind: BadWAL}
		}
		return fatal(BadWAL, "", 0)
	}
	var recorded []boot.Snapshot
	if !s.version.Has(release.SkipsOldSegments) {
		var result boot.Result
		isNamed := s.Question.Release == s.version
		if recorded, result = s.log().Snapshots(s.version, isNamed); result.Fate != boot.Passes {
			return s.inWAL(result)
		}
	}
	if n := len(recorded); n > 0 && !s.version.Has(release.ResumesFromSnapFile) {
		s.snapshot, s.hasRecord = recorded[n-1], true
	}
	if !s.version.Has(release.ResumesFromSnapFile) {
		return Obstacle{}
	}
	newest := ""
	for _, file := range s.Snaps {
		if file.Snapshot == nil || !strings.HasSuffix(file.File, ".snap") || file.File < newest {
			continue
		}
		found := boot.Snapshot{Index: file.Snapshot.Index, Term: file.Snapshot.Term}
		if s.version.Has(release.SkipsOldSegments) || slices.Contains(recorded, found) {
			s.snapshot, newest = found, file.File
		}
	}
	return Obstacle{}
}

// snapFile is the one that the release resumes from, or nil.
func (s *start) snapFile() *snap.Snapshot {
	for _, file := range s.Snaps {
		if file.Snapshot != nil && file.Snapshot.Index == s.snapshot.Index && s.version.Has(release.ResumesFromSnapFile) {
			return file.Snapshot
		}
	}
	return nil
}

// isOrphan reports whether the release resumes from a .snap file that later ones pass over in a sound log.
func (s *start) isOrphan() bool {
	return s.version.Has(release.SkipsOldSegments) && !s.HasLogDamage() && s.snapshot.Index > s.ResumeIndex() &&
		s.index >= s.ResumeIndex() && s.Applied() <= s.Log.Last()
}

func (s *start) inWAL(result boot.Result) Obstacle {
	found := obstacleOf(map[boot.Cause]Kind{
		boot.BadBytes: BadWAL, boot.CutRecord: CutRecord, boot.LargeEntry: LargeEntry, boot.PurgedLog: PurgedLog,
		boot.NoSegment: LogStartsAt, boot.EntriesJump: LogStartsAt,
	}[result.Cause], result)
	switch {
	case found.Kind == LogStartsAt:
		found.Index = s.snapshot.Index
	case found.Kind == CutRecord && s.HasLogDamage():
		found.Kind = BadWAL
	case found.Kind == CutRecord && !s.HasPayloads():
		found.IsFatal = false
	}
	return found
}

func (s *start) readLog() Obstacle {
	var result boot.Result
	s.replay, result = s.log().ReadFrom(s.version, s.snapshot)
	return s.inWAL(result)
}

// startRaft is raft's own checks of what it is given.
func (s *start) startRaft() Obstacle {
	state := s.replay.State
	// Without a committed snapshot record, not even the first, 3.7 has nowhere to put the voters.
	const nilPointer = "invalid memory address or nil pointer dereference"
	lacksRecord := !s.version.Has(release.ResumesFromSnapFile) && !s.hasRecord
	switch {
	case lacksRecord && s.replay.MemberID == 0:
		return fatal(NoMemberID, nilPointer, 0)
	case lacksRecord:
		return fatal(BadWAL, nilPointer, 0)
	case s.replay.MemberID == 0:
		return fatal(NoMemberID, "cannot use none as id", 0)
	case state == boot.HardState{} || state.Commit >= s.snapshot.Index && state.Commit <= s.replay.Last:
		return Obstacle{}
	}
	says := fmt.Sprintf("state.commit %d is out of range [%d, %d]", state.Commit, s.snapshot.Index, s.replay.Last)
	switch {
	case s.isOrphan():
		return fatal(OrphanSnap, says, s.snapshot.Index)
	case state.Commit < s.snapshot.Index:
		return fatal(LogLost, says, state.Commit)
	}
	return fatal(CommitPastLog, says, state.Commit)
}

func outOfRange(last uint64) string {
	return fmt.Sprintf("tocommit(...) is out of range [lastIndex(%d)]. Was the raft log corrupted, truncated, or lost?", last)
}
