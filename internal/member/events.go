package member

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// EventKind is what an Event is about.
type EventKind string

// The kinds of event. The names are stored in digests.
const (
	Started        EventKind = "start"
	MemberAdded    EventKind = "member-add"
	LearnerAdded   EventKind = "learner-add"
	MemberPromoted EventKind = "member-promote"
	MemberUpdated  EventKind = "member-update"
	MemberRemoved  EventKind = "member-remove"
	ForcedRemoval  EventKind = "force-new-cluster"
	VersionSet     EventKind = "cluster-version"
	Compacted      EventKind = "compaction"
	AlarmRaised    EventKind = "alarm"
	AlarmCleared   EventKind = "alarm-cleared"
)

// Event is a committed entry about the cluster rather than its keys.
type Event struct {
	Index    uint64
	Kind     EventKind
	Member   bolt.Member
	Time     time.Time // of a start, by that member's clock
	Version  string
	Revision int64
	Alarm    int
}

// LeaseEvent is an entry that grants or revokes a lease.
type LeaseEvent struct {
	Index uint64
	Lease int64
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
