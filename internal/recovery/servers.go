package recovery

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
)

// sortServers decides which members can stay.
func (p *Plan) sortServers(in *incident.Incident, suspects []*incident.Member) {
	if p.Base == nil {
		return
	}
	p.newest = p.newestKept(suspects)
	for _, m := range in.Where(isServer) {
		isKept := p.Kept != nil && slices.Contains(p.Kept.Members, m)
		isOnlyWrong := in.IsWrong(m) && len(m.DB.Damage) == 0 && !m.HasLogDamage()
		hasBadFiles := slices.Contains(suspects, m) && !isOnlyWrong
		switch {
		case p.hasSuccessor(m):
		case p.hasRemoved(m):
			p.Bad, p.Removed = append(p.Bad, m), append(p.Removed, m)
		case m.LooksLive() && !in.IsWrong(m) && (isKept || !in.TakesASide(m)):
			p.Good, p.Live = append(p.Good, m), append(p.Live, m)
		case isKept && isMendable(in, m):
			p.Good, p.Stuck = append(p.Good, m), append(p.Stuck, m)
		case isKept && !hasBadFiles && !in.Starts[m].Fails() && len(in.Standing(m).KnownBy) == 0:
			p.Good = append(p.Good, m)
		default:
			p.Bad = append(p.Bad, m)
		}
	}
}

// newestKept returns the sound member of the kept side that has seen the most entries. The base need not
// be that: it can have the newest keys, and yet have missed its own removal.
func (p *Plan) newestKept(suspects []*incident.Member) *incident.Member {
	newest := p.Base
	if p.Kept == nil {
		return newest
	}
	reach := func(m *incident.Member) uint64 { return max(m.Applied(), committedTo(m)) }
	for _, m := range p.Kept.Members {
		// A restore counts entries anew.
		countsAlike := m.Log != nil && (newest.Log == nil || m.Log.ClusterID == newest.Log.ClusterID)
		isNewer := reach(m) > reach(newest) || reach(m) == reach(newest) && newest.Log == nil
		if countsAlike && isNewer && len(m.Roster) > 0 && !slices.Contains(suspects, m) {
			newest = m
		}
	}
	return newest
}

// hasRemoved reports whether the kept side has dropped a member. etcd never takes such an ID back.
func (p *Plan) hasRemoved(m *incident.Member) bool {
	if _, isListed := p.newest.Peer(m.ID()); isListed || m.ID() == 0 {
		return false
	}
	isRemoval := func(e *member.Event) bool {
		return e.Member.ID == m.ID() && (e.Kind == member.MemberRemoved || e.Kind == member.ForcedRemoval)
	}
	isInDB := p.newest.DB != nil && slices.Contains(p.newest.DB.State.RemovedMembers, m.ID())
	return isInDB || p.newest.FirstEvent(0, isRemoval) != nil
}

// hasSuccessor reports whether these are the old files of a member that has since joined under a new ID.
func (p *Plan) hasSuccessor(m *incident.Member) bool {
	own, _ := m.Peer(m.ID())
	return p.hasRemoved(m) && slices.ContainsFunc(p.newest.Roster, func(peer bolt.Member) bool {
		return len(peer.ClientURLs) > 0 && len(own.PeerURLs) > 0 && slices.Equal(peer.PeerURLs, own.PeerURLs)
	})
}

// isMendable reports whether what stops a member lies in its release or in the names of its files, so
// that its data need not be replaced.
func isMendable(in *incident.Incident, m *incident.Member) bool {
	ofRelease := []startup.Kind{
		startup.CutRecord, startup.LargeEntry, startup.PurgedLog, startup.OrphanSnap, startup.Downgrade,
		startup.SkipsLine, startup.V2Content, startup.V2Request, startup.V2Attributes,
		startup.ZombieVoters, startup.TooManyLearners, startup.NotInDB,
	}
	worst := in.Starts[m].Worst()
	isMisnamed := m.IsDBMisnamed() || len(m.MisnamedSegments()) > 0
	hasSoundBytes := m.DB != nil && len(m.DB.Damage) == 0 && m.DB.Break == 0 && !m.HasLogDamage()
	return worst.IsFatal && hasSoundBytes && (slices.Contains(ofRelease, worst.Kind) || isMisnamed)
}

// Quorum is whether the good members that were examined can carry the cluster.
type Quorum struct {
	Voters, Good int
	Holds        bool
	// MayHold is set if it does not, but would if the voters that were not examined are good.
	MayHold bool
}

// Quorum counts the voters that the kept side knows. It returns nil if there is no base, or it knows none.
func (p *Plan) Quorum() *Quorum {
	if p.Base == nil || len(p.newest.Voters()) == 0 {
		return nil
	}
	voters := p.newest.Voters()
	q, bad := &Quorum{Voters: len(voters)}, len(unidentified(p.Bad))
	for _, voter := range voters {
		if withID(p.Good, voter.ID) != nil {
			q.Good++
		} else if withID(p.Bad, voter.ID) != nil {
			bad++
		}
	}
	q.Holds = q.Good > q.Voters/2
	q.MayHold = !q.Holds && q.Voters-bad > q.Voters/2
	return q
}

func withID(members []*incident.Member, id uint64) *incident.Member {
	if at := slices.IndexFunc(members, func(m *incident.Member) bool { return m.ID() == id }); at >= 0 {
		return members[at]
	}
	return nil
}

// unidentified returns the members that have lost their ID with their WAL.
func unidentified(members []*incident.Member) []*incident.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *incident.Member) bool { return m.ID() != 0 })
}
