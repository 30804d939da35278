package crosscheck

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Removal is a member that one side has removed and the other still has. etcd never takes a removed ID
// back, so unless the keeper stops before the removal, the two count along different logs. That shows
// a fork whose conflicting entries are purged.
type Removal struct {
	Remover, Keeper *Member
	ID              uint64
	// Index is the entry that removed it if IsLogged is set, and otherwise one by which it was removed.
	Index              uint64
	IsLogged, IsForced bool
	// Reverse is set if the remover in turn has a member that the keeper has removed.
	Reverse *Removal
	Doubt   RemovalDoubt
}

// RemovalDoubt is the other story that a Removal fits.
type RemovalDoubt int

// The doubts.
const (
	// NoDoubt means that the logs have forked.
	NoDoubt RemovalDoubt = iota
	// MayBeRestored means that one may have been restored from the other's data, with the old IDs.
	MayBeRestored
	// MayBeEarlier means that the keeper may stop before the removal.
	MayBeEarlier
)

// findRemoval returns the removal that shows a fork, or else one that leaves it open; or nil.
func (p *Pair) findRemoval() *Removal {
	if !p.A.HasHead() || !p.B.HasHead() {
		return nil
	}
	ours, theirs := firstRemoval(p.A, p.B), firstRemoval(p.B, p.A)
	if ours != nil && theirs != nil {
		if theirs.Index < ours.Index {
			ours, theirs = theirs, ours
		}
		ours.Reverse = theirs
		return ours
	}
	r := cmp.Or(ours, theirs)
	if r == nil {
		return nil
	}
	// --force-new-cluster removes every member but one.
	looksForced := r.IsForced || r.commonMembers() <= 1
	switch isPrefix := p.Keys.HasWindow() && p.Keys.Differs == 0; {
	case r.isKeeperRestored() || isPrefix && !r.IsForced:
		return nil
	case r.isKeeperLater() && looksForced && !r.mayBeKeepersBackup():
	case r.isKeeperLater():
		r.Doubt = MayBeRestored
	case looksForced && !r.Keeper.DB.Saved && (!r.IsLogged || r.Keeper.Applied() >= r.Index):
		r.Doubt = MayBeEarlier
	default:
		return nil
	}
	return r
}

// firstRemoval returns the earliest that concerns a member of the keeper, or nil.
func firstRemoval(remover, keeper *Member) (first *Removal) {
	for _, peer := range keeper.Roster {
		if _, isStillListed := remover.Peer(peer.ID); isStillListed || !surelyHas(keeper, peer.ID) {
			continue
		}
		r := &Removal{Remover: remover, Keeper: keeper, ID: peer.ID}
		event := remover.FirstEvent(0, func(e *member.Event) bool {
			return e.Member.ID == peer.ID && (e.Kind == member.MemberRemoved || e.Kind == member.ForcedRemoval)
		})
		switch {
		case event != nil && remover.OwnLog() != nil:
			r.Index, r.IsLogged, r.IsForced = event.Index, true, event.Kind == member.ForcedRemoval
		case slices.Contains(remover.DB.State.RemovedMembers, peer.ID):
			r.Index = lastUnloggedEntry(remover)
		default:
			continue
		}
		if first == nil || r.Index < first.Index {
			first = r
		}
	}
	return first
}

// surelyHas reports whether the db agrees that an ID of the roster is a member. Several releases leave
// former members in one of its lists.
func surelyHas(m *Member, id uint64) bool {
	state := m.DB.State
	isListed := func(id uint64) bool {
		return slices.ContainsFunc(state.Members, func(peer bolt.Member) bool { return peer.ID == id })
	}
	// A restore leaves the former cluster's voters in the db. If they are all strangers, they say nothing.
	raft := slices.Concat(state.Voters, state.Learners)
	isInRaft := slices.Contains(raft, id) || !slices.ContainsFunc(raft, isListed)
	return isInRaft && isListed(id) && !slices.Contains(state.RemovedMembers, id)
}

// lastUnloggedEntry returns the last entry that the db may reflect and whose event is not known.
func lastUnloggedEntry(m *Member) uint64 {
	log := m.OwnLog()
	if log == nil || m.Applied() > log.CommittedTo || m.HasLogDamage() {
		return m.Applied()
	}
	// Up to 3.4 the buckets can show an entry that the log does not know to be committed.
	if pending := log.FirstOf(log.CommittedTo+1, log.Last(), wal.ConfChange); pending != 0 {
		return log.Last()
	}
	if runs := log.Runs(log.CommittedTo); len(runs) > 0 && runs[len(runs)-1].Last == log.CommittedTo {
		return runs[len(runs)-1].First - 1
	}
	return log.CommittedTo
}

func (r *Removal) commonMembers() (count int) {
	for _, peer := range r.Remover.Voters() {
		if _, isCommon := r.Keeper.Peer(peer.ID); isCommon {
			count++
		}
	}
	return count
}

// point returns the first entry from Index on after which the remover's revision is known, and that revision.
func (r *Removal) point() (index uint64, revision int64) {
	m := r.Remover
	if index = max(r.Index, m.Alignment().Start()); m.RevisionAt(index) != 0 {
		return index, m.RevisionAt(index)
	}
	return m.Applied(), m.DB.History.Head
}

// isKeeperLater reports whether the keeper has gone past the removal. Its index alone does not show that
// if the remover may have been restored from it, which counts entries anew.
func (r *Removal) isKeeperLater() bool {
	_, revision := r.point()
	hasLaterWrite := r.Keeper.DB.History.Head > revision
	// Up to 3.4 a db alone can show a removal that follows its applied index.
	isDatedByLog := r.IsLogged || r.Index < r.Remover.Applied()
	countAlike := isNeverRestored(r.Remover) || !showsRestore(r.Remover) && !r.Keeper.DB.Saved
	return r.Keeper.Applied() >= r.Index && (hasLaterWrite || isDatedByLog && countAlike)
}

// isKeeperRestored reports whether only the keeper shows a restore, which can bring back any ID.
func (r *Removal) isKeeperRestored() bool { return showsRestore(r.Keeper) && !showsRestore(r.Remover) }

// mayBeKeepersBackup reports whether something suggests that the keeper was restored from the remover.
func (r *Removal) mayBeKeepersBackup() bool {
	// Along one log, the revision never gains on the index.
	index, revision := r.point()
	hasGained := r.Keeper.DB.History.Head-revision > int64(r.Keeper.Applied())-int64(index)
	return r.Remover.DB.Saved || showsRestore(r.Keeper) && (hasGained || r.Keeper.RestoredAt() != 0)
}

// split bounds the first revision that the two sides made by different entries. It is nil unless both
// are known to have made one.
func (r *Removal) split() *proof.Location {
	_, revision := r.point()
	if r.Doubt != NoDoubt || min(r.Remover.DB.History.Head, r.Keeper.DB.History.Head) <= revision {
		return nil
	}
	return new(proof.AtOrBefore(revision + 1))
}

// ForkedBy returns an entry from which on the two logs are known to differ, or 0.
func (p *Pair) ForkedBy() uint64 {
	if p.Relation == Forked && p.Removal != nil {
		return p.Removal.Index
	}
	return p.Logs.FirstConflict
}
