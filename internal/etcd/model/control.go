package model

import (
	"maps"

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

const (
	noSpaceAlarm = 1
	corruptAlarm = 2
)

// ControlState is the replicated state beside the keys, as far as it is known at one index.
type ControlState struct {
	// Version is the cluster's minor version, or 0. A member's binary can be one ahead of it.
	Version release.Line
	Leases  map[int64]Truth
	// OtherLeases is whether a lease exists that Leases does not list.
	OtherLeases Truth
	Alarms      map[bolt.Alarm]Truth // those not listed are clear
	Auth        *Auth                // nil if unknown

	compactedAtLeast, compactedAtMost int64
	// mixedAlarms is set while alarms of both types have overlapped; up to 3.5 they displace each other.
	mixedAlarms bool
}

// Genesis is the state of a new cluster.
func Genesis() *ControlState { return ControlStateOf(&bolt.State{}) }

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
	s.mixedAlarms = s.alarm(noSpaceAlarm) != No && s.alarm(corruptAlarm) != No
	if s.compactedAtLeast = -1; stored.ScheduledCompaction+stored.FinishedCompaction > 0 {
		s.compactedAtLeast = max(stored.ScheduledCompaction, stored.FinishedCompaction)
	}
	s.compactedAtMost = s.compactedAtLeast
	return s
}

// Clone returns an independent copy.
func (s *ControlState) Clone() *ControlState {
	clone := *s
	clone.Leases, clone.Alarms = maps.Clone(s.Leases), maps.Clone(s.Alarms)
	if s.Auth != nil {
		clone.Auth = NewAuth(bolt.Auth(*s.Auth))
	}
	return &clone
}

// Compacted is the revision up to which the store is known to be compacted, or 0.
func (s *ControlState) Compacted() int64 { return max(s.compactedAtLeast, 0) }

// Forget turns the state after a request into what can be known of the state before it.
func (s *ControlState) Forget(r *request.Request) {
	switch {
	case r.Kind == wal.LeaseGrant || r.Kind == wal.LeaseRevoke:
		s.Leases[r.Lease] = Maybe
	case r.Kind == wal.Alarm && r.Alarm.Action != request.ListAlarms:
		s.Alarms[r.Alarm.Alarm] = Maybe
	case r.Kind == wal.Compaction:
		s.compactedAtLeast = -1
	case r.Kind == wal.AuthChange && (r.Auth.Action == request.EnableAuth || r.Auth.Action == request.DisableAuth || s.Auth != nil && s.Auth.Enabled):
		s.Auth = nil
	case r.ClusterVersion != "":
		s.Version = 0
	}
}

// Apply moves the state past a step. refused is Maybe where the evidence does not show.
// It reports whether auth is known to have changed.
func (s *ControlState) Apply(step *raftlog.Step, refused Truth) (authChanged bool) {
	if refused == Yes {
		return false
	}
	switch step.Kind {
	case wal.LeaseGrant:
		s.setLease(step.Lease, Yes, refused)
	case wal.LeaseRevoke:
		s.setLease(step.Lease, No, refused)
	case wal.Compaction:
		if s.compactedAtMost = max(s.compactedAtMost, step.Revision); refused == No {
			s.compactedAtLeast = max(s.compactedAtLeast, step.Revision)
		}
	case wal.Alarm:
		s.applyAlarm(step.Alarm)
	case wal.AuthChange:
		// Old patch releases accept a permission on an empty range.
		if refused == Maybe || step.Auth.Action == request.GrantPermission && !isValid(step.Auth.Permission) && s.atMost(5) {
			s.Auth = nil
		} else if s.Auth != nil {
			return s.Auth.Apply(step.Auth)
		}
	default:
		if step.ClusterVersion != "" {
			s.Version = release.Parse(step.ClusterVersion)
		}
	}
	return false
}

// Refusal settles whether a step that left no trace in the keys was refused, as far as that
// matters for Apply.
func Refusal(step *raftlog.Step, effect *Effect) Truth {
	switch {
	case effect.Refusal != NotKnown:
		return Yes
	case effect.Variants == 0 || step.Kind == wal.LeaseRevoke && effect.variantRefusal == NoLease:
		return No // the second: the lease is gone either way
	case effect.Variants == Retry && step.Kind != wal.LeaseGrant:
		return Yes
	}
	return Maybe
}

func (s *ControlState) setLease(id int64, exists, refused Truth) {
	if refused == Maybe && s.Lease(id) != exists {
		exists = Maybe
	}
	if s.Leases[id] = exists; exists == s.OtherLeases {
		delete(s.Leases, id)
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
	s.mixedAlarms = len(s.Alarms) > 0 && (s.mixedAlarms || s.alarm(noSpaceAlarm) != No && s.alarm(corruptAlarm) != No)
}

// atMost reports whether a member may run a release no newer than 3.minor.
func (s *ControlState) atMost(minor release.Line) bool { return s.Version <= minor }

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

func (s *ControlState) alarm(kind int) Truth {
	result := No
	for alarm, raised := range s.Alarms {
		if alarm.Type == kind && result != Yes {
			result = raised
		}
	}
	return result
}
