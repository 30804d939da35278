package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Options adjust Load.
type Options struct {
	MaxEntry int64
	// Only, if set, drops the records of all other keys. Such a history cannot be checked.
	Only *request.Span
	// SkipLog leaves the WAL unread unless it decides which db counts.
	SkipLog bool
	// SkipCompacted is passed to align.Input.
	SkipCompacted bool
}

// Load reads a member's files. Damage is recorded in the result; an error ends the command.
func Load(ctx context.Context, files *evidence.Files, table *keyspace.KeyTable, turn *Turn, options Options) (*Member, error) {
	m := &Member{Name: files.Name, Files: files, LacksDB: files.LacksDB, LacksWAL: files.LacksWAL, IsDataDir: files.IsDataDir}
	m.Leftovers, m.skipCompacted = files.Leftovers, options.SkipCompacted
	m.readSnaps()
	var log *wal.Log
	err := parallel.Both(ctx, func(ctx context.Context) (err error) {
		defer turn.logRead.pass()
		if len(files.WAL) == 0 || options.SkipLog && len(files.Received) == 0 {
			return nil
		}
		if err = turn.awaitCore(ctx); err == nil {
			log, err = OpenWAL(ctx, files, wal.Options{MaxRecordSize: options.MaxEntry})
		}
		return err
	}, func(ctx context.Context) (err error) {
		defer turn.dbRead.pass()
		if files.DB != nil {
			turn.backend, err = loadBackend(ctx, files.DB, table, turn, options.Only)
		}
		return err
	})
	if m.DB = turn.backend; err != nil {
		return nil, err
	}
	if log != nil {
		m.Log = &raftlog.Log{Log: log}
	}
	if err := m.swapInReceived(ctx, table, options.Only); err != nil {
		return nil, err
	}
	if log != nil {
		if err := m.adoptLog(ctx, log, table); err != nil {
			return nil, err
		}
	}
	if version := m.Version(); m.DB == nil && strings.HasPrefix(version, "2.") {
		return nil, fmt.Errorf("%s holds only etcd v2 data (cluster version 2); this tool reads the v3 store", files.Path)
	}
	m.setAsideUnfinishedSnaps()
	m.deriveRoster()
	return m, nil
}

// OpenWAL indexes the member's WAL.
func OpenWAL(ctx context.Context, files *evidence.Files, options wal.Options) (*wal.Log, error) {
	var segments []wal.Segment
	for _, file := range files.WAL {
		segments = append(segments, wal.Segment{Name: file.Name, File: file, Size: file.Size})
	}
	log, err := wal.Open(ctx, segments, options)
	if errors.Is(err, wal.ErrRecordTooLarge) {
		return nil, &evidence.LimitError{What: "an entry in the WAL of " + files.Name, Limit: options.MaxRecordSize, Kind: evidence.EntryLimit}
	}
	return log, err
}

func (m *Member) readSnaps() {
	for _, file := range m.Files.Snaps {
		read := Snap{File: file.Name}
		var err error
		if read.Snapshot, err = snap.Read(file, file.Size); err != nil {
			read.Problem = strings.TrimPrefix(evidence.Cause(err), snap.ErrCorrupt.Error()+": ")
		}
		m.Snaps = append(m.Snaps, read)
	}
	index := func(s Snap) uint64 { return cmp.Or(s.Snapshot, &snap.Snapshot{}).Index }
	slices.SortFunc(m.Snaps, func(a, b Snap) int { return cmp.Or(cmp.Compare(index(a), index(b)), cmp.Compare(a.File, b.File)) })
}

// setAsideUnfinishedSnaps counts as a leftover a bad .snap file that is newer than any the log
// records: etcd was killed while writing it, and never relies on it.
func (m *Member) setAsideUnfinishedSnaps() {
	if m.OwnLog() == nil || m.HasLogDamage() {
		return
	}
	m.Snaps = slices.DeleteFunc(m.Snaps, func(file Snap) bool {
		var term, index uint64
		_, err := fmt.Sscanf(file.File, "%016x-%016x.snap", &term, &index)
		unfinished := file.Snapshot == nil && err == nil && !slices.ContainsFunc(m.Log.Snapshots, func(s wal.Snapshot) bool { return s.Index >= index })
		if unfinished {
			m.Leftovers = append(m.Leftovers, file.File)
		}
		return unfinished
	})
}

// swapInReceived does what etcd does at start: a db that is behind the snapshot gives way to the
// one that the leader sent with it.
func (m *Member) swapInReceived(ctx context.Context, table *keyspace.KeyTable, only *request.Span) (err error) {
	for _, file := range m.Files.Received {
		if index := m.ResumeIndex(); index > m.Applied() && file.Name == fmt.Sprintf("%016x.snap.db", index) {
			if m.DB, err = loadBackend(ctx, file, table, Alone(), only); err != nil {
				return err
			}
			m.DB.Received, m.LacksDB = true, false
		}
	}
	return nil
}

func (m *Member) adoptLog(ctx context.Context, log *wal.Log, table *keyspace.KeyTable) error {
	for _, segment := range log.Segments {
		m.Segments = append(m.Segments, Segment{Name: segment.Name, Size: segment.Size})
	}
	for _, stretch := range log.Stretches {
		segment := &m.Segments[stretch.Segment]
		segment.First, segment.Last = cmp.Or(segment.First, stretch.First), stretch.Last
	}
	term := uint64(0)
	if m.DB != nil {
		term = m.DB.State.Term
	}
	m.Log = raftlog.NewLog(log, m.Applied(), term, table)
	if err := m.readEvents(ctx); err != nil {
		return err
	}
	if m.ForeignWAL = m.isStranger(); m.ForeignWAL {
		m.Log.CommittedTo = log.Committed
	}
	return nil
}

// isStranger reports whether the db and the log have no member in common. A restore by 3.4 or
// older leaves the old cluster's members in the db, so there the keys must decide.
func (m *Member) isStranger() bool {
	if m.DB == nil || len(m.DB.State.Members) == 0 || m.Log.MemberID == 0 || m.Log.RestoredAt != 0 || !m.DB.CanRead("members") {
		return false
	}
	named := []uint64{m.Log.MemberID}
	for _, event := range m.Events {
		named = append(named, event.Member.ID)
	}
	for _, record := range m.Log.Snapshots {
		named = slices.Concat(named, record.Voters, record.Learners)
	}
	return !slices.ContainsFunc(m.KnownIDs(), func(id uint64) bool { return slices.Contains(named, id) }) &&
		(!m.Release().MayHave(release.RestoreKeepsOldMembers) || m.Log.First() == 1)
}

// KnownIDs returns every member, present or removed, that the db records.
func (m *Member) KnownIDs() []uint64 {
	if m.DB == nil {
		return nil
	}
	ids := slices.Clone(m.DB.State.RemovedMembers)
	for _, peer := range m.DB.State.Members {
		ids = append(ids, peer.ID)
	}
	return ids
}
