package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/snap"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// loader reads one member.
type loader struct {
	Options
	files *evidence.Files
	table *keyspace.KeyTable
	turn  *turn
}

func (l *loader) load(ctx context.Context) (*member.Member, error) {
	files := l.files
	if err := l.checkSnapSizes(); err != nil {
		return nil, err
	}
	m := &member.Member{
		Name: files.Name, Files: files, Snaps: readSnaps(files.Snaps), Leftovers: slices.Clone(files.Leftovers),
		LacksDB: files.LacksDB, LacksWAL: files.LacksWAL, IsDataDir: files.IsDataDir, IsIncomplete: files.IsIncomplete,
	}
	if files.Chain != nil {
		l.Only = nil // deltas are checked against all keys
	}
	var log *wal.Log
	err := parallel.Both(ctx, func(ctx context.Context) (err error) {
		defer l.turn.logRead.pass()
		if len(files.WAL) == 0 || l.SkipLog && len(files.Received) == 0 {
			return nil
		}
		if err = l.turn.awaitCore(ctx); err == nil {
			log, err = OpenWAL(ctx, files, wal.Options{MaxRecordSize: l.MaxEntry})
		}
		return err
	}, func(ctx context.Context) (err error) {
		defer l.turn.dbRead.pass()
		if files.DB != nil {
			l.turn.backend, err = l.readBackend(ctx, files.DB, l.turn)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if m.DB = l.turn.backend; files.Chain != nil {
		if err := l.readChain(ctx, m); err != nil {
			return nil, err
		}
	}
	if log != nil {
		m.Log = &raftlog.Log{Log: log}
	}
	if err := l.swapInReceived(ctx, m); err != nil {
		return nil, err
	}
	if log != nil {
		if err := l.adoptLog(ctx, m, log); err != nil {
			return nil, err
		}
	}
	if m.DB == nil && m.IsOfEtcd2() {
		m.LacksDB = false // it never had one
	}
	setAsideUnfinishedSnaps(m)
	m.Roster, m.RosterConflicts = rosterOf(m)
	if m.DB != nil && (len(m.DB.Damage) > 0 || m.DB.Break != 0) {
		return Mixed(ctx, m, m.DB.Break != 0)
	}
	return m, nil
}

// OpenWAL indexes a member's WAL.
func OpenWAL(ctx context.Context, files *evidence.Files, options wal.Options) (*wal.Log, error) {
	var segments []wal.Segment
	for _, file := range files.WAL {
		segments = append(segments, wal.Segment{Name: file.Name, File: file, Size: file.Size})
	}
	log, err := wal.Open(ctx, segments, options)
	if errors.Is(err, wal.ErrRecordTooLarge) {
		what := "an entry in the WAL of " + files.Name
		return nil, &evidence.LimitError{What: what, Limit: options.MaxRecordSize, Kind: evidence.EntryLimit}
	}
	return log, err
}

// checkSnapSizes refuses a .snap file that would take more memory than an entry may. One that is not framed as
// such takes none, and is damage whatever its size.
func (l *loader) checkSnapSizes() error {
	limit := cmp.Or(l.MaxEntry, evidence.DefaultLimits.Entry)
	for _, file := range l.files.Snaps {
		if file.Size <= limit {
			continue
		}
		if isFramed, _ := wire.FillsFile(file, file.Size); isFramed { // readSnaps reports a failure to read
			return &evidence.LimitError{What: "a .snap file of " + l.files.Name, Limit: limit, Kind: evidence.EntryLimit}
		}
	}
	return nil
}

// readSnaps returns the .snap files in index order, with the damaged ones first.
func readSnaps(files []*evidence.File) []member.Snap {
	var snaps []member.Snap
	for _, file := range files {
		read := member.Snap{File: file.Name}
		var err error
		if read.Snapshot, err = snap.Read(file, file.Size); err != nil {
			read.Problem = strings.TrimPrefix(evidence.Cause(err), snap.ErrCorrupt.Error()+": ")
		}
		snaps = append(snaps, read)
	}
	index := func(s member.Snap) uint64 { return cmp.Or(s.Snapshot, &snap.Snapshot{}).Index }
	slices.SortFunc(snaps, func(a, b member.Snap) int {
		return cmp.Or(cmp.Compare(index(a), index(b)), cmp.Compare(a.File, b.File))
	})
	return snaps
}

// setAsideUnfinishedSnaps counts as a leftover a bad .snap file that is newer than any the log
// records: etcd was killed while writing it, and never relies on it.
func setAsideUnfinishedSnaps(m *member.Member) {
	if m.OwnLog() == nil || m.HasLogDamage() {
		return
	}
	m.Snaps = slices.DeleteFunc(m.Snaps, func(file member.Snap) bool {
		var term, index uint64
		_, err := fmt.Sscanf(file.File, "%016x-%016x.snap", &term, &index)
		isRecorded := slices.ContainsFunc(m.Log.Snapshots, func(s wal.Snapshot) bool { return s.Index >= index })
		isUnfinished := file.Snapshot == nil && err == nil && !isRecorded
		if isUnfinished {
			m.Leftovers = append(m.Leftovers, file.File)
		}
		return isUnfinished
	})
}

// swapInReceived does what etcd does at start: a db that is behind the snapshot gives way to the
// one that the leader sent with it.
func (l *loader) swapInReceived(ctx context.Context, m *member.Member) (err error) {
	for _, file := range l.files.Received {
		if index := m.ResumeIndex(); index > m.Applied() && file.Name == fmt.Sprintf("%016x.snap.db", index) {
			if m.DB, err = l.readBackend(ctx, file, alone()); err != nil {
				return err
			}
			m.DB.Received, m.LacksDB = true, false
		}
	}
	return nil
}
