package load

import (
	"cmp"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// Unpaired returns a member as it is once its log is shown not to belong to its db.
func Unpaired(m *member.Member, reason member.Pairing) *member.Member {
	unpaired := *m
	unpaired.Pairing = reason
	unpaired.Roster, unpaired.RosterConflicts = rosterOf(&unpaired)
	return &unpaired
}

type roster map[uint64]bolt.Member

func (r roster) role(id uint64) member.Role {
	switch peer, present := r[id]; {
	case !present:
		return member.Absent
	case peer.IsLearner:
		return member.Learner
	}
	return member.Voter
}

var membershipEvents = []member.EventKind{
	member.MemberAdded, member.LearnerAdded, member.MemberPromoted, member.MemberUpdated,
	member.MemberRemoved, member.ForcedRemoval,
}

func isAddition(event member.Event) bool {
	return event.Kind == member.MemberAdded || event.Kind == member.LearnerAdded
}

// rosterOf folds the log's membership changes into the newest snapshot. The db's members bucket is
// only the fallback, because several releases leave it stale.
func rosterOf(m *member.Member) ([]bolt.Member, []member.RosterConflict) {
	stored := roster{}
	if m.DB != nil {
		for _, peer := range m.DB.State.Members {
			stored[peer.ID] = peer
		}
	}
	raft, since, known := snapshotRoster(m)
	if !known {
		raft, since = maps.Clone(stored), 0
	}
	pending := map[uint64]bool{} // members that an entry beyond the applied index concerns
	for _, event := range m.Events {
		if m.OwnLog() == nil || !slices.Contains(membershipEvents, event.Kind) {
			continue
		}
		isPending := event.Index > m.Applied()
		pending[event.Member.ID] = pending[event.Member.ID] || isPending
		switch {
		case event.Index <= since:
		case isPending, event.Kind == member.MemberPromoted:
			raft.apply(event)
		case known && (len(stored) == 0 || !wasRejected(m, event, len(raft))):
			raft.apply(event)
		}
	}
	hasSoundLog := m.OwnLog() != nil && !m.HasLogDamage()
	reachesDB := hasSoundLog && since <= m.Applied() && m.Applied() <= m.Log.Last()
	if len(stored) == 0 || !m.DB.CanRead("members") || !reachesDB {
		return raft.list(stored), nil
	}
	return raft.list(stored), conflicts(stored, raft, pending)
}

// wasRejected reports whether etcd turned down a committed addition, as it can for reasons that lie
// in its flags. The entries that found a cluster, or a restored one, are never turned down.
func wasRejected(m *member.Member, event member.Event, members int) bool {
	isFounding := event.Index <= max(m.Log.RestoredAt, uint64(members)+1)
	return isAddition(event) && !isFounding && !slices.Contains(m.KnownIDs(), event.Member.ID)
}

// list returns the members in ID order, with the names and URLs that only the db has.
func (r roster) list(stored roster) []bolt.Member {
	var peers []bolt.Member
	for _, id := range slices.Sorted(maps.Keys(r)) {
		peer := r[id]
		peer.Name = cmp.Or(peer.Name, stored[id].Name)
		if len(peer.PeerURLs) == 0 {
			peer.PeerURLs = stored[id].PeerURLs
		}
		if len(peer.ClientURLs) == 0 {
			peer.ClientURLs = stored[id].ClientURLs
		}
		peers = append(peers, peer)
	}
	return peers
}

func conflicts(stored, raft roster, pending map[uint64]bool) []member.RosterConflict {
	var found []member.RosterConflict
	all := maps.Clone(raft)
	maps.Copy(all, stored)
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if !pending[id] && stored.role(id) != raft.role(id) {
			found = append(found, member.RosterConflict{ID: id, InDB: stored.role(id), InRaft: raft.role(id)})
		}
	}
	return found
}

// snapshotRoster returns raft's membership at the last index from which the log leads on.
func snapshotRoster(m *member.Member) (peers roster, index uint64, known bool) {
	peers = roster{}
	log := m.OwnLog()
	if log == nil && m.DB != nil || m.IsOfflineBackup() {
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

func (r roster) apply(event member.Event) {
	id := event.Member.ID
	peer, present := r[id]
	switch {
	case event.Kind == member.MemberRemoved || event.Kind == member.ForcedRemoval:
		delete(r, id)
		return
	case !present && isAddition(event):
		peer = event.Member
		peer.IsLearner = event.Kind == member.LearnerAdded
	case !present:
		return
	case event.Kind == member.MemberPromoted:
		peer.IsLearner = false
	case event.Kind == member.MemberUpdated:
		peer.PeerURLs = event.Member.PeerURLs
	}
	r[id] = peer
}
