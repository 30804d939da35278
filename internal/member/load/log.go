package load

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// adoptLog gives a member, whose db is settled, its log and what follows from that.
func (l *loader) adoptLog(ctx context.Context, m *member.Member, log *wal.Log) error {
	for _, segment := range log.Segments {
		m.Segments = append(m.Segments, member.Segment{Name: segment.Name, Size: segment.Size})
	}
	for _, stretch := range log.Stretches {
		segment := &m.Segments[stretch.Segment]
		segment.First, segment.Last = cmp.Or(segment.First, stretch.First), stretch.Last
	}
	term := uint64(0)
	if m.DB != nil {
		term = m.DB.State.Term
	}
	m.Log = raftlog.NewLog(log, m.Applied(), term, l.table)
	if err := readEvents(ctx, m); err != nil {
		return err
	}
	if hasNoCommonMember(m) {
		m.Pairing, m.Log.CommittedTo = member.NoCommonMember, log.Committed
	}
	if l.AskEtcd {
		m.WALError = new(askEtcdDecoder(ctx, log))
	}
	return ctx.Err()
}

var eventKinds = []wal.Kind{
	wal.LeaseGrant, wal.LeaseRevoke, wal.V2, wal.Cluster, wal.ConfChange, wal.Compaction, wal.Alarm,
}

func readEvents(ctx context.Context, m *member.Member) error {
	var cursor raftlog.Cursor
	for entry := range m.Log.Between(0, m.Log.Last(), eventKinds...) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		step := cursor.Step(&entry, m.Log)
		if entry.Kind == wal.LeaseGrant || entry.Kind == wal.LeaseRevoke {
			m.LeaseEvents = append(m.LeaseEvents, member.LeaseEvent{Index: entry.Index, Lease: step.Lease})
		} else if event := member.EventOf(&step.Request); event.Kind != "" && entry.Index <= m.Log.CommittedTo {
			event.Index = entry.Index
			m.Events = append(m.Events, event)
		}
		if strings.HasPrefix(step.Detail, "v2 P") {
			m.V2Writes++
		}
	}
	return cursor.Err
}

// hasNoCommonMember reports whether the db and the log are shown to be of different clusters.
func hasNoCommonMember(m *member.Member) bool {
	if len(m.KnownIDs()) == 0 || len(m.DB.State.Members) == 0 || !m.DB.CanRead("members") {
		return false
	}
	// A restore by 3.4 or older leaves the old cluster's members in the db.
	mayBeRestored := m.Log.RestoredAt != 0 || m.Release().MayHave(release.RestoreKeepsOldMembers) && m.Log.First() != 1
	if m.Log.MemberID == 0 || mayBeRestored {
		return false
	}
	named := []uint64{m.Log.MemberID}
	for _, event := range m.Events {
		named = append(named, event.Member.ID)
	}
	for _, record := range m.Log.Snapshots {
		named = slices.Concat(named, record.Voters, record.Learners)
	}
	return !slices.ContainsFunc(m.KnownIDs(), func(id uint64) bool { return slices.Contains(named, id) })
}

// askEtcdDecoder returns the error with which etcd would reject the log, or "".
func askEtcdDecoder(ctx context.Context, log *wal.Log) string {
	err := log.EtcdError(ctx)
	if err == nil {
		return ""
	}
	// The rest names the file, which the findings locate already.
	message, _, _ := strings.Cut(evidence.Cause(err), ": in file")
	message, _, _ = strings.Cut(message, " when reading")
	return message
}
