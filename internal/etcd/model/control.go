package model

import (
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Truth is yes, no, or not shown by the evidence.
type Truth uint8

// The truth values.
const (
	Maybe Truth = iota
	Yes
	No
)

func truthOf(holds bool) Truth {
	if holds {
		return Yes
	}
	return No
}

// notCompacted is etcd's compaction revision before the first compaction.
const notCompacted = -1

// The types of alarm, numbered as in etcd.
const (
	noSpaceAlarm = 1
	corruptAlarm = 2
)

// ControlState is the replicated state beside the keys, as far as it is known at one index.
type ControlState struct {
	// Version is the cluster version, or release.Unknown. A member's binary can be one ahead of it.
	Version release.Line
	Leases  map[int64]Truth
	// OtherLeases is whether a lease exists that Leases does not list.
	OtherLeases Truth
	Alarms      map[bolt.Alarm]Truth // those not listed are clear
	Auth        *Auth                // nil if unknown; see also Auth.IsPartial

	// The compaction revision lies between these two.
	compactedAtLeast, compactedAtMost int64
	// mixedAlarms is set from when alarms of both types may overlap until all are cleared. In that time
	// it is not known which of them is enforced: see release.AlarmReplacesChecks.
	mixedAlarms bool
}

// Genesis is the state of a new cluster.
func Genesis() *ControlState {
	s := ControlStateOf(&bolt.State{})
	s.compactedAtMost = notCompacted
	return s
}

// ControlStateOf is the state that a db holds.
func ControlStateOf(stored *bolt.State) *ControlState {
	s := &ControlState{
		Version: release.Parse(stored.ClusterVersion), Auth: NewAuth(stored.Auth),
		Leases: map[int64]Truth{}, OtherLeases: No, Alarms: map[bolt.Alarm]Truth{},
	}
	for _, lease := range stored.Leases {
		s.Leases[lease.ID] = Yes
	}
	for _, alarm := range stored.Alarms {
		s.Alarms[alarm] = Yes
	}
	s.mixedAlarms = s.mayHaveBothAlarms()
	s.compactedAtMost = max(stored.ScheduledCompaction, stored.FinishedCompaction, 0)
	s.compactedAtLeast = s.compactedAtMost
	if s.compactedAtMost == 0 {
		// bolt.State shows an absent mark as 0, and etcd also accepts a compaction at revision 0.
		s.compactedAtLeast = notCompacted
	}
	return s
}

// Clone returns an independent copy.
func (s *ControlState) Clone() *ControlState {
	clone := *s
	clone.Leases, clone.Alarms = maps.Clone(s.Leases), maps.Clone(s.Alarms)
	if s.Auth != nil {
		clone.Auth = s.Auth.Clone()
	}
	return &clone
}

// Compacted is the revision up to which the store is known to be compacted, or 0.
func (s *ControlState) Compacted() int64 { return max(s.compactedAtLeast, 0) }

// Forget turns a state that may hold a request into what can be known of the state before it. Several
// requests are forgotten in the order of the log, and Apply must then be given each of them.
func (s *ControlState) Forget(r *request.Request) {
	switch {
	case r.Kind == wal.LeaseGrant || r.Kind == wal.LeaseRevoke:
		s.Leases[r.Lease] = Maybe
	case r.Kind == wal.Alarm && r.Alarm.Action != request.ListAlarms:
		s.Alarms[r.Alarm.Alarm] = Maybe
	case r.Kind == wal.Compaction:
		s.compactedAtLeast = notCompacted
	case r.Kind == wal.AuthChange && s.Auth != nil:
		s.Auth.forget(r.Auth)
	case r.ClusterVersion != "":
		s.Version = release.Unknown
	}
}

// Apply moves the state past a step. refused is Maybe where the evidence does not show.
// It reports whether auth is known to have changed.
func (s *ControlState) Apply(step *raftlog.Step, refused Truth) (authChanged bool) {
	if step.Kind == wal.AuthChange {
		return s.applyAuthChange(step.Auth, refused)
	}
	if refused == Yes {
		return false
	}
	switch step.Kind {
	case wal.LeaseGrant:
		s.setLease(step.Lease, Yes, refused)
	case wal.LeaseRevoke:
		s.setLease(step.Lease, No, refused)
	case wal.Compaction:
		s.compactedAtMost = max(s.compactedAtMost, step.Revision)
		if refused == No {
			s.compactedAtLeast = max(s.compactedAtLeast, step.Revision)
		}
	case wal.Alarm:
		s.applyAlarm(step.Alarm)
	case wal.Put, wal.Delete, wal.Txn:
		// A replay guesses where auth is partial, and one wrong guess would hide every later stale request.
		if refused == No && s.Auth != nil && !s.Auth.IsPartial() {
			s.Admit(step)
		}
	default:
		if step.ClusterVersion != "" {
			s.Version = release.Parse(step.ClusterVersion)
		}
	}
	return false
}

// Admit notes that the put, delete or transaction at which the state stands is proved to have written.
// Until auth changes, no request with the same auth revision is then too old.
func (s *ControlState) Admit(step *raftlog.Step) {
	if s.tellsAuthRevision(&step.Op) {
		s.Auth.admitted(step.AuthRevision)
	}
}

func (s *ControlState) applyAuthChange(change request.AuthChange, refused Truth) (changed bool) {
	switch {
	case s.Auth == nil:
	case s.Auth.IsPartial():
		s.Auth = s.Auth.passPartly(change, s.Version)
	case refused == Maybe:
		s.Auth = nil
	case refused == No:
		s.Auth.forgotten = nil
		return s.Auth.apply(change, s.Version)
	}
	return false
}

// tellsAuthRevision reports whether the auth revision is not known exactly, and every member has
// checked that of op against it.
func (s *ControlState) tellsAuthRevision(op *request.Op) bool {
	isOpen := s.Auth != nil && s.Auth.revisionSlack > 0
	if !isOpen || !s.Auth.isSurelyOn() || s.mayHaveAlarm() {
		return false
	}
	// Not every member checks reads and nested transactions.
	isWrite := func(op request.Op) bool { return op.Type == request.Put || op.Type == request.Delete }
	return isWrite(*op) || len(op.Compares) > 0 || slices.ContainsFunc(op.Success, isWrite)
}

// Refusal settles whether a step that left no trace in the keys was refused, as far as that
// matters for Apply.
func Refusal(step *raftlog.Step, effect *Effect) Truth {
	switch {
	case effect.Refusal != NotKnown:
		return Yes
	case effect.Variants == 0:
		return No
	case step.Kind == wal.LeaseRevoke && effect.variantRefusal == NoLease:
		return No // the lease is gone either way
	case effect.Variants == Retry && step.Kind != wal.LeaseGrant:
		return Yes // a retry is allowed for only in a grant, on which later puts depend
	}
	return Maybe
}

func (s *ControlState) setLease(id int64, exists, refused Truth) {
	if refused == Maybe && s.Lease(id) != exists {
		exists = Maybe
	}
	if exists == s.OtherLeases {
		delete(s.Leases, id)
	} else {
		s.Leases[id] = exists
	}
}

func (s *ControlState) applyAlarm(change request.AlarmChange) {
	switch change.Action {
	case request.RaiseAlarm:
		s.Alarms[change.Alarm] = Yes
	case request.ClearAlarm:
		delete(s.Alarms, change.Alarm)
	case request.ListAlarms:
	}
	s.mixedAlarms = len(s.Alarms) > 0 && (s.mixedAlarms || s.mayHaveBothAlarms())
}

// IsUnrestricted reports whether it is known that no alarm is raised and auth is off.
func (s *ControlState) IsUnrestricted() bool {
	return len(s.Alarms) == 0 && s.Auth != nil && !s.Auth.Enabled
}

// Lease reports whether a lease exists.
func (s *ControlState) Lease(id int64) Truth {
	if exists, listed := s.Leases[id]; listed {
		return exists
	}
	return s.OtherLeases
}

// alarm reports whether any member has raised an alarm of the type. One is enough to restrict all.
func (s *ControlState) alarm(alarmType int) Truth {
	result := No
	for alarm, raised := range s.Alarms {
		if alarm.Type == alarmType && result != Yes {
			result = raised
		}
	}
	return result
}

func (s *ControlState) mayHaveAlarm() bool {
	return s.alarm(noSpaceAlarm) != No || s.alarm(corruptAlarm) != No
}

func (s *ControlState) mayHaveBothAlarms() bool {
	return s.alarm(noSpaceAlarm) != No && s.alarm(corruptAlarm) != No
}
