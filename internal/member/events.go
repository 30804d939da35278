package member

import (
	"context"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func (m *Member) readEvents(ctx context.Context) error {
	var cursor raftlog.Cursor
	for entry := range m.Log.Between(0, m.Log.Last(), wal.LeaseGrant, wal.LeaseRevoke, wal.V2, wal.Cluster, wal.ConfChange, wal.Compaction, wal.Alarm) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		step := cursor.Step(&entry, m.Log)
		if entry.Kind == wal.LeaseGrant || entry.Kind == wal.LeaseRevoke {
			m.LeaseEvents = append(m.LeaseEvents, LeaseEvent{entry.Index, step.Lease})
		} else if event := EventOf(&step.Request); event.Kind != "" && entry.Index <= m.Log.CommittedTo {
			event.Index = entry.Index
			m.Events = append(m.Events, event)
		}
		if strings.HasPrefix(step.Detail, "v2 P") {
			m.V2Writes++
		}
	}
	return cursor.Err
}

// EventOf returns the event that a request is, without its index; the Kind is empty if it is none.
func EventOf(r *request.Request) Event {
	switch {
	case r.Started != 0:
		return Event{Kind: Started, Member: bolt.Member{ID: r.Started}, Time: r.ProposerStart()}
	case r.ClusterVersion != "":
		return Event{Kind: VersionSet, Version: r.ClusterVersion}
	case r.Kind == wal.Compaction:
		return Event{Kind: Compacted, Revision: r.Revision}
	case r.Kind == wal.Alarm && r.Alarm.Action == request.RaiseAlarm:
		return Event{Kind: AlarmRaised, Member: bolt.Member{ID: r.Alarm.Member}, Alarm: r.Alarm.Type}
	case r.Kind == wal.Alarm && r.Alarm.Action == request.ClearAlarm:
		return Event{Kind: AlarmCleared, Member: bolt.Member{ID: r.Alarm.Member}, Alarm: r.Alarm.Type}
	case r.IsForced():
		return Event{Kind: ForcedRemoval, Member: r.Conf.Member}
	case r.Conf.IsPromote:
		return Event{Kind: MemberPromoted, Member: r.Conf.Member}
	case r.Kind == wal.ConfChange:
		return Event{Kind: confChangeKinds[r.Conf.Type], Member: r.Conf.Member}
	}
	return Event{}
}

var confChangeKinds = map[raftpb.ConfChangeType]EventKind{
	raftpb.ConfChangeAddNode:        MemberAdded,
	raftpb.ConfChangeAddLearnerNode: LearnerAdded,
	raftpb.ConfChangeUpdateNode:     MemberUpdated,
	raftpb.ConfChangeRemoveNode:     MemberRemoved,
}

// FirstEvent returns the first event after an index for which matches holds, or nil.
func (m *Member) FirstEvent(after uint64, matches func(*Event) bool) *Event {
	for i := range m.Events {
		if event := &m.Events[i]; event.Index > after && matches(event) {
			return event
		}
	}
	return nil
}

// AlarmName returns etcd's name for a type of alarm.
func AlarmName(kind int) string {
	switch kind {
	case 1:
		return "NOSPACE"
	case 2:
		return "CORRUPT"
	}
	return "UNKNOWN"
}
