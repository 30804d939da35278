package member

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
)

// Role is a member's standing according to one store.
type Role string

// The roles.
const (
	Absent  Role = "absent"
	Voter   Role = "voter"
	Learner Role = "learner"
)

// RosterConflict is a member on whom the db and raft (the snapshot and the log) disagree.
type RosterConflict struct {
	ID           uint64
	InDB, InRaft Role
}

// Peer returns the roster's entry for an ID.
func (m *Member) Peer(id uint64) (bolt.Member, bool) {
	if at := slices.IndexFunc(m.Roster, func(peer bolt.Member) bool { return peer.ID == id }); at >= 0 {
		return m.Roster[at], true
	}
	return bolt.Member{}, false
}

// Voters returns the members of the roster that are not learners.
func (m *Member) Voters() []bolt.Member {
	return slices.DeleteFunc(slices.Clone(m.Roster), func(peer bolt.Member) bool { return peer.IsLearner })
}

// KnownIDs returns every member, present or removed, that the db records.
func (m *Member) KnownIDs() []uint64 {
	if m.DB == nil || m.IsOfflineBackup() {
		return nil
	}
	ids := slices.Clone(m.DB.State.RemovedMembers)
	for _, peer := range m.DB.State.Members {
		ids = append(ids, peer.ID)
	}
	return ids
}

// IsOfflineBackup reports whether `etcdutl backup` wrote the db. That command puts one placeholder
// in the place of all members, so that etcd runs on its output only with --force-new-cluster.
func (m *Member) IsOfflineBackup() bool {
	return m.DB != nil && len(m.DB.State.Members) == 1 && m.DB.State.Members[0].Name == "etcdctl-v2-backup"
}

// Unstarted returns the voters that were added and never announced themselves, as far as this member knows.
func (m *Member) Unstarted() []bolt.Member {
	return slices.DeleteFunc(m.Voters(), func(peer bolt.Member) bool {
		hasStarted := m.FirstEvent(0, func(e *Event) bool { return e.Kind == Started && e.Member.ID == peer.ID }) != nil
		isAdded := m.FirstEvent(m.RestoredAt(), func(e *Event) bool { return e.Kind == MemberAdded && e.Member.ID == peer.ID }) != nil
		return peer.Name != "" || len(peer.ClientURLs) > 0 || hasStarted || !isAdded || peer.ID == m.ID()
	})
}
