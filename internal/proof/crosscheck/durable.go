package crosscheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// DurableLogs returns the logs that are parts of one with m's, each taken as committed for as far as a
// majority of the voters is seen to hold its entries. etcd answers a client before it flushes the commit
// index, so the last acknowledged write of a killed member is often such an entry.
func (c *Comparison) DurableLogs(m *Member) (logs []*raftlog.Log) {
	holders := c.logHolders(m)
	for _, holder := range holders {
		log := *holder.Log
		for entry := range log.Between(log.CommittedTo+1, log.Last()) {
			if entry.Index != log.CommittedTo+1 || entry.Kind == wal.ConfChange ||
				!isOnMajority(entry, holder, holders) && !c.isAppliedByPeer(entry, holder) {
				break
			}
			log.CommittedTo = entry.Index
		}
		logs = append(logs, &log)
	}
	return logs
}

// isAppliedByPeer reports whether a peer's db has come to an entry, or to a later one from the same leader.
func (c *Comparison) isAppliedByPeer(entry wal.Entry, of *Member) bool {
	return len(c.PeersWhere(of, func(peer *Member, pair *Pair) bool {
		return pair.Relation == SameLog && !pair.Disagrees() && peer.HasState() &&
			peer.Applied() >= entry.Index && peer.DB.State.Term == entry.Term
	})) > 0
}

// isOnMajority counts only voters that are still in the entry's term. One that got it from a later leader may
// yet lose it: see figure 8 of the Raft paper.
func isOnMajority(entry wal.Entry, of *Member, holders []*Member) bool {
	voters := of.Voters()
	lacking := slices.DeleteFunc(slices.Clone(voters), func(voter bolt.Member) bool {
		return slices.ContainsFunc(holders, func(m *Member) bool {
			theirs := m.Log.Find(entry.Index)
			isInTerm := len(voters) == 1 || m.Log.HardState.Term == entry.Term
			return m.ID() == voter.ID && theirs != nil && theirs.Term == entry.Term && isInTerm
		})
	})
	return 2*len(lacking) < len(voters)
}
