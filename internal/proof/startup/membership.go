package startup

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Standing is a member's place in its cluster, by its own files and by its peers'.
type Standing struct {
	// RemovedBy are the members, itself among them, whose files record its removal.
	RemovedBy []*member.Member
	// RemovedAt is the entry that removed it, or 0 if no log holds that.
	RemovedAt uint64
	// IsDisputed is set if the removal may hold on one side of a split only.
	IsDisputed bool
	// KnownBy are the peers that have seen it serve, if it holds nothing but a new cluster's first entries.
	KnownBy []*member.Member
	// Line is the newest that a peer records.
	Line release.Line
}

// StandingOf holds a member against the others that were given.
func StandingOf(m *member.Member, others []*member.Member) Standing {
	var s Standing
	id := m.ID()
	if id == 0 {
		return s
	}
	peers := slices.DeleteFunc(slices.Clone(others), func(peer *member.Member) bool {
		return peer.ID() == 0 || peer.ID() == id || peer.Log.ClusterID != m.Log.ClusterID
	})
	for _, peer := range peers {
		s.Line = max(s.Line, peer.Release())
		if known, _ := peer.Peer(id); isBootstrap(m) && hasServed(peer, known) {
			s.KnownBy = append(s.KnownBy, peer)
		}
	}
	furthest := uint64(0) // of those who count it as a member
	for _, witness := range append(peers, m) {
		if _, isListed := witness.Peer(id); isListed {
			furthest = max(furthest, witness.Log.CommittedTo)
		}
	}
	for _, witness := range append(peers, m) {
		event := witness.FirstEvent(0, func(e *member.Event) bool {
			return e.Member.ID == id && (e.Kind == member.MemberRemoved || e.Kind == member.ForcedRemoval)
		})
		isInDB := witness.DB != nil && slices.Contains(witness.DB.State.RemovedMembers, id)
		if _, isListed := witness.Peer(id); isListed || event == nil && !isInDB {
			continue
		}
		latest := witness.Applied()
		if event != nil {
			latest, s.RemovedAt = event.Index, cmp.Or(s.RemovedAt, event.Index)
		}
		s.RemovedBy = append(s.RemovedBy, witness)
		s.IsDisputed = s.IsDisputed || furthest >= latest || event != nil && event.Kind == member.ForcedRemoval
	}
	return s
}

// isBootstrap reports whether the log holds only the entries with which etcd founds a cluster.
func isBootstrap(m *member.Member) bool {
	last := m.Log.Last()
	return last > 0 && !m.HasLogDamage() && m.RestoredAt() == 0 && m.Applied() <= last &&
		m.Log.CountOf(wal.ConfChange, 1, last) == last && m.Log.Find(last).Term == 1
}

// hasServed reports whether a member announced itself, which it can only do with a leader.
func hasServed(witness *member.Member, known bolt.Member) bool {
	return known.ID != 0 && (len(known.ClientURLs) > 0 || witness.FirstEvent(0, func(e *member.Event) bool {
		return e.Kind == member.Started && e.Member.ID == known.ID
	}) != nil)
}

func (s *start) pairing() Obstacle {
	switch {
	case s.Pairing != member.Paired && s.hasDB():
		return Obstacle{Kind: Unpaired}
	case s.IsOfflineBackup():
		return Obstacle{Kind: OfflineBackup}
	}
	return Obstacle{}
}

// membership looks at the db's members, which releases trust from 3.6 on.
func (s *start) membership() Obstacle {
	if !s.hasDB() || s.version.Has(release.TrustsV2Membership) || s.ID() == 0 {
		return Obstacle{}
	}
	voters, zombies, learners, isListed := 0, 0, 0, false
	for _, peer := range s.DB.State.Members {
		inRaft, isReal := s.Peer(peer.ID)
		isListed = isListed || peer.ID == s.ID()
		switch isZombie := slices.Contains(s.RosterConflicts,
			member.RosterConflict{ID: peer.ID, InDB: member.Voter, InRaft: member.Absent}); {
		case isZombie:
			zombies++
		case !peer.IsLearner:
			voters++
		case !isReal || inRaft.IsLearner || !s.version.Has(release.VotersFromSnapshot):
			learners++ // 3.6 first mends a promotion that the db missed
		}
	}
	_, isMember := s.Peer(s.ID())
	isAddedLater := s.FirstEvent(s.index, func(e *member.Event) bool {
		return e.Member.ID == s.ID() && (e.Kind == member.MemberAdded || e.Kind == member.LearnerAdded)
	}) != nil
	switch {
	case learners > 1 && !s.version.Has(release.NoLearnerLimitAtStart):
		return Obstacle{Kind: TooManyLearners, Says: "membership: too many learner members in cluster"}
	case isMember && !isListed && !isAddedLater:
		return Obstacle{Kind: NotInDB}
	case zombies > 0 && zombies >= voters && !s.version.Has(release.VotersFromSnapshot):
		return fatal(ZombieVoters, "failed to publish local member to cluster through raft", 0)
	}
	return Obstacle{}
}

func (s *start) peers() Obstacle {
	switch {
	case len(s.standing.RemovedBy) > 0:
		return Obstacle{
			Kind: Removed, IsFatal: !s.standing.IsDisputed, Index: s.standing.RemovedAt,
			Says: "the member has been permanently removed from the cluster",
		}
	case len(s.standing.KnownBy) > 0:
		return Obstacle{Kind: Wiped, Index: s.replay.Last, Says: outOfRange(s.replay.Last)}
	}
	return Obstacle{}
}
