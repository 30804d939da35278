package member

import (
	"cmp"
	"maps"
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

type roster map[uint64]bolt.Member

func (r roster) role(id uint64) Role {
	switch peer, present := r[id]; {
	case !present:
		return Absent
	case peer.IsLearner:
		return Learner
	}
	return Voter
}

// deriveRoster folds the log's membership changes into the newest snapshot. The db's members
// bucket is only the fallback, because several releases leave it stale.
func (m *Member) deriveRoster() {
	stored := roster{}
	if m.DB != nil {
		for _, peer := range m.DB.State.Members {
			stored[peer.ID] = peer
		}
	}
	raft, since, known := m.snapshotRoster()
	if !known {
		raft, since = maps.Clone(stored), 0
	}
	// etcd can reject a committed addition, for reasons that lie in its flags.
	unsettled := map[uint64]bool{}
	for _, event := range m.Events {
		id := event.Member.ID
		if m.IsMisfit() || !slices.Contains([]EventKind{MemberAdded, LearnerAdded, MemberPromoted, MemberUpdated, MemberRemoved, ForcedRemoval}, event.Kind) {
			continue
		}
		if event.Index > m.Applied() {
			unsettled[id] = true
		} else if known && event.Index > since && (event.Kind == LearnerAdded || event.Kind == MemberAdded) && len(stored) > 0 &&
			!slices.Contains(m.KnownIDs(), id) && m.Log.RestoredAt < event.Index && event.Index > uint64(len(raft))+1 {
			continue
		}
		if event.Index > since && (known || event.Index > m.Applied() || event.Kind == MemberPromoted) {
			raft.apply(event)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(raft)) {
		peer := raft[id]
		peer.Name = cmp.Or(peer.Name, stored[id].Name)
		if len(peer.PeerURLs) == 0 {
			peer.PeerURLs = stored[id].PeerURLs
		}
		if len(peer.ClientURLs) == 0 {
			peer.ClientURLs = stored[id].ClientURLs
		}
		m.Roster = append(m.Roster, peer)
	}
	if len(stored) == 0 || !m.DB.CanRead("members") || m.Log == nil || m.HasLogDamage() || since > m.Applied() || m.Applied() > m.Log.Last() {
		return
	}
	ids := slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(raft)), slices.Collect(maps.Keys(stored)))))
	for _, id := range slices.Compact(ids) {
		if !unsettled[id] && stored.role(id) != raft.role(id) {
			m.RosterConflicts = append(m.RosterConflicts, RosterConflict{ID: id, InDB: stored.role(id), InRaft: raft.role(id)})
		}
	}
}

// snapshotRoster returns raft's membership at the last index from which the log leads on.
func (m *Member) snapshotRoster() (peers roster, index uint64, known bool) {
	peers = roster{}
	log := m.OwnLog()
	if log == nil && m.DB != nil {
		return nil, 0, false
	}
	var voters, learners []uint64
	if newest := m.NewestSnap(); newest != nil {
		index, voters, learners = newest.Index, newest.Voters, newest.Learners
		for _, peer := range newest.Members {
			peers[peer.ID] = bolt.Member(peer)
		}
	}
	if log == nil {
		return peers, index, index > 0
	}
	for _, record := range log.Snapshots {
		if record.Index > index && record.Index <= log.CommittedTo && len(record.Voters) > 0 {
			index, voters, learners = record.Index, record.Voters, record.Learners
		}
	}
	maps.DeleteFunc(peers, func(id uint64, _ bolt.Member) bool {
		return !slices.Contains(voters, id) && !slices.Contains(learners, id)
	})
	for _, id := range slices.Concat(voters, learners) {
		peer := peers[id]
		peer.ID, peer.IsLearner = id, slices.Contains(learners, id)
		peers[id] = peer
	}
	return peers, index, log.Covers(index, log.CommittedTo) && (index > 0 || log.CommittedTo > 0)
}

func (r roster) apply(event Event) {
	id := event.Member.ID
	peer, present := r[id]
	switch {
	case event.Kind == MemberRemoved || event.Kind == ForcedRemoval:
		delete(r, id)
		return
	case !present && (event.Kind == MemberAdded || event.Kind == LearnerAdded):
		peer = event.Member
		peer.IsLearner = event.Kind == LearnerAdded
	case !present:
		return
	case event.Kind == MemberPromoted:
		peer.IsLearner = false
	case event.Kind == MemberUpdated:
		peer.PeerURLs = event.Member.PeerURLs
	}
	r[id] = peer
}

// Voters returns the members of the roster that are not learners.
func (m *Member) Voters() []bolt.Member {
	return slices.DeleteFunc(slices.Clone(m.Roster), func(peer bolt.Member) bool { return peer.IsLearner })
}
