package recovery

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
)

// Peer is a place in the cluster. What no file records of it is empty.
type Peer struct {
	bolt.Member
	// Given is the member whose files were examined, or nil.
	Given *incident.Member
	// IsListed is set if the cluster has it as a member, so that it must be removed before it can join.
	IsListed bool
}

// peers splits the cluster into those that stay and those that join, voters first.
func (c *Course) peers(in *incident.Incident) (stay, join []Peer) {
	lost := c.placesOfUnidentified()
	for _, listed := range c.newest.Roster {
		good, bad := withID(c.Good, listed.ID), cmp.Or(withID(c.Bad, listed.ID), lost[listed.ID])
		peer := Peer{Member: completed(in, listed), Given: cmp.Or(good, bad), IsListed: true}
		isUnstarted := slices.ContainsFunc(c.newest.Unstarted(), func(other bolt.Member) bool { return other.ID == listed.ID })
		switch {
		case c.Action == Restore && isUnstarted && peer.Given == nil: // the restored cluster would wait for it again
		case c.Action == Restore && listed.IsLearner: // a restore knows only voters
			peer.IsListed = false
			join = append(join, peer)
		case c.Action == Replace && good == nil && bad != nil:
			join = append(join, peer)
		default:
			stay = append(stay, peer)
		}
	}
	for _, m := range c.Bad {
		peer := Peer{Member: completed(in, bolt.Member{ID: m.ID()}), Given: m}
		isSamePlace := func(other Peer) bool {
			isSameURL := len(peer.PeerURLs) > 0 && slices.Equal(other.PeerURLs, peer.PeerURLs)
			return other.Given == m || isSameURL || peer.ID != 0 && other.ID == peer.ID
		}
		switch {
		case slices.ContainsFunc(slices.Concat(stay, join), isSamePlace):
		case m.ID() != 0 && len(stay) > 0:
			join = append(join, peer)
		case c.Action == Replace:
			peer.IsListed = true
			join = append(join, peer)
		}
	}
	if len(stay) == 0 {
		stay = []Peer{{}}
	}
	order := func(a, b Peer) int { return cmp.Or(trueFirst(!a.IsLearner, !b.IsLearner), cmp.Compare(a.Name, b.Name)) }
	slices.SortStableFunc(stay, order)
	slices.SortStableFunc(join, order)
	return stay, join
}

// placesOfUnidentified gives a member without an ID the one place that no other member accounts for.
// With several, only the names that the user gave could pair them up, and they must all fit.
func (c *Course) placesOfUnidentified() map[uint64]*incident.Member {
	members, places := unidentified(c.Bad), map[uint64]*incident.Member{}
	open := slices.DeleteFunc(slices.Clone(c.newest.Roster), func(peer bolt.Member) bool {
		return withID(c.Good, peer.ID) != nil || withID(c.Bad, peer.ID) != nil
	})
	// One that has a data dir has started, and so has a name.
	if len(open) > len(members) {
		open = slices.DeleteFunc(open, func(peer bolt.Member) bool { return peer.Name == "" })
	}
	if len(open) != len(members) {
		return nil
	}
	for _, m := range members {
		at := slices.IndexFunc(open, func(peer bolt.Member) bool { return len(open) == 1 || peer.Name == m.Files.Name })
		if at < 0 {
			return nil
		}
		places[open[at].ID] = m
	}
	return places
}

// completed fills in a peer's name and URLs from any member that knows them.
func completed(in *incident.Incident, peer bolt.Member) bolt.Member {
	for _, m := range in.Members {
		known, _ := m.Peer(peer.ID)
		peer.Name = cmp.Or(peer.Name, known.Name)
		if len(peer.PeerURLs) == 0 {
			peer.PeerURLs, peer.IsLearner = known.PeerURLs, peer.IsLearner || known.IsLearner
		}
		if len(peer.ClientURLs) == 0 {
			peer.ClientURLs = known.ClientURLs
		}
		// A member that applied its own removal has only the entry that added it.
		for _, event := range m.Events {
			if event.Member.ID == peer.ID && len(peer.PeerURLs) == 0 {
				peer.Name, peer.PeerURLs = cmp.Or(peer.Name, event.Member.Name), event.Member.PeerURLs
			}
		}
	}
	return peer
}
