package boot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
)

const (
	brokenChain = "crc mismatch"
	tooLong     = "wal: max entry size limit exceeded"
	recordCap   = 10 << 20
)

// ParseName reads a segment's name as etcd does, which ignores a file that it cannot parse.
func ParseName(name string) (sequence, index uint64, ok bool) {
	_, err := fmt.Sscanf(name, "%016x-%016x.wal", &sequence, &index)
	return sequence, index, err == nil && strings.HasSuffix(name, ".wal")
}

// Log is the segments that etcd would open, in the order of their names.
type Log []Segment

// Snapshots is a start's first reading, of the whole log. It returns the snapshots that it records as committed.
func (l Log) Snapshots(v release.Version, isExact bool) ([]Snapshot, Result) {
	if len(l) == 0 {
		return nil, dies("wal: file not found").of(NoSegment)
	}
	if sequence, _, _ := ParseName(l[0].Name); isExact && v.Has(release.FirstReadIgnoresSeed) && sequence > 0 {
		return nil, dies("walpb: crc mismatch").of(PurgedLog)
	}
	read, result, _ := l.decode(v)
	var snapshots []Snapshot
	for _, s := range read {
		snapshots = append(snapshots, s.Snapshots...)
		if kind := s.oddType; kind != nil && (int64(*kind) == etcdwal.StateType || int64(*kind) == etcdwal.SnapshotType) {
			return nil, unsure
		}
	}
	commit := read.state().Commit
	return slices.DeleteFunc(snapshots, func(s Snapshot) bool { return s.Index > commit }), result
}

func (l Log) state() (state HardState) {
	for _, s := range l {
		state = cmp.Or(s.State, state)
	}
	return state
}

// decode returns the segments that the decoder gets into. isShort is set if it ends with an unexpected EOF.
func (l Log) decode(v release.Version) (read Log, result Result, isShort bool) {
	hasCap := !v.Has(release.NoRecordCap) && v.Has(release.NoFileSizeCheck)
	crc := uint32(0)
	for i, s := range l {
		isLast := i == len(l)-1
		switch read = l[:i+1]; {
		case crc != 0 && s.isSeeded && s.seed != crc:
			return l[:i], dies(brokenChain), false
		case hasCap && s.Largest >= recordCap:
			return read, dies(tooLong).of(LargeEntry), false
		case hasCap && s.badLength >= recordCap:
			return read, dies(tooLong), false
		case v.Has(release.NoRecordCap) && s.badLength > 1<<30:
			return read, unsure, false // it allocates that much
		case s.IsCut && !v.Has(release.NoFileSizeCheck) && v.Has(release.FileSizeCheckIsFatal):
			if isLast && s.badLength < recordCap {
				return read, dies(tooLong + ", recBytes: ...").of(CutRecord), false
			}
			return read, dies(tooLong + ", recBytes: ..."), false
		case s.problem == unexpectedEOF || s.isTorn && isLast:
			return read, Result{}, true
		case s.problem != "":
			return read, Result{Fate: Dies, Says: s.problem}, false
		case s.hasRecord:
			crc = s.end
		}
	}
	return read, Result{}, false
}

// Replay is what raft is started with.
type Replay struct {
	MemberID uint64
	State    HardState
	// Last is the index of the last entry, or of the snapshot.
	Last uint64
}

// ReadFrom is a start's second reading: from the segment that holds the snapshot, with a repair of the last.
func (l Log) ReadFrom(v release.Version, start Snapshot) (Replay, Result) {
	from, result := l.choose(v, start.Index)
	if result.Fate != Passes {
		return Replay{}, result
	}
	read, failure, isShort := from.decode(v)
	replay, clusterID := Replay{State: read.state(), Last: start.Index}, uint64(0)
	for _, s := range read {
		if s.MemberID != 0 && replay.MemberID != 0 && (s.MemberID != replay.MemberID || s.ClusterID != clusterID) {
			return replay, dies("wal: conflicting metadata found")
		}
		replay.MemberID, clusterID = cmp.Or(s.MemberID, replay.MemberID), cmp.Or(s.ClusterID, clusterID)
		if result := s.replay(v, start, &replay); result.Fate != Passes {
			return replay, result
		}
	}
	if isShort && len(read) < len(from) {
		// Only the last segment is repaired.
		return replay, dies(Worded(v, "unexpected EOF) ... cannot be repaired", "WAL ... unexpected EOF"))
	}
	return replay, failure
}

func (s *Segment) replay(v release.Version, start Snapshot, replay *Replay) Result {
	if s.oddType != nil && (*s.oddType == 0 || *s.oddType > uint64(etcdwal.SnapshotType)) {
		return dies("unexpected block type ...")
	} else if s.oddType != nil {
		return unsure
	}
	for _, run := range s.Runs {
		switch {
		case run.Last <= start.Index:
		case run.First > replay.Last+1 && v.Has(release.NoRecordCap):
			return dies("slice bounds out of range").of(EntriesJump)
		case run.First > replay.Last+1:
			return dies("wal: slice bounds out of range").of(EntriesJump)
		default:
			replay.Last = run.Last
		}
	}
	if slices.ContainsFunc(s.Snapshots, func(s Snapshot) bool { return s.Index == start.Index && s.Term != start.Term }) {
		return dies("wal: snapshot mismatch")
	}
	return Result{}
}

// choose returns the segments from the last whose name is not after index.
func (l Log) choose(v release.Version, index uint64) (Log, Result) {
	notFound := dies("wal: file not found").of(NoSegment)
	from := -1
	for i, s := range l {
		if _, first, _ := ParseName(s.Name); first <= index {
			from = i
		}
	}
	if from < 0 {
		return nil, notFound
	}
	previous := uint64(0)
	for _, s := range l[from:] {
		sequence, _, _ := ParseName(s.Name)
		// etcd does not check what follows segment 0.
		if previous != 0 && sequence != previous+1 && v.Has(release.OneSegmentError) {
			return nil, notFound
		} else if previous != 0 && sequence != previous+1 {
			return nil, dies("wal: file sequence numbers ... do not increase continuously").of(NoSegment)
		}
		previous = sequence
	}
	return l[from:], Result{}
}
