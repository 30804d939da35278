package recovery

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

func (r *rebuild) fallShort(s Shortfall) { r.state.Shortfalls = append(r.state.Shortfalls, s) }

func (r *rebuild) noteRemains() {
	source := r.state.Source
	if source.Kind == AssumedBase {
		r.fallShort(Shortfall{Kind: UntiedBackup})
	}
	if source.Kind == Dictated {
		r.fallShort(Shortfall{Kind: InferredStart, Count: source.Valueless})
	}
	if source.Kind != Remains && source.Kind != Rescued {
		return
	}
	if source.Member == nil {
		r.fallShort(Shortfall{Kind: NoDB, Index: r.allRuns()[0].First})
		return
	}
	db := source.Member.DB
	if source.Bridged.First != 0 {
		r.fallShort(Shortfall{Kind: EntriesBridged, Entries: source.Bridged})
	}
	if len(db.History.Lost) > 0 {
		r.fallShort(Shortfall{Kind: UnreadableRevisions})
	}
	if len(db.State.Unreadable) > 0 {
		r.fallShort(Shortfall{Kind: UnreadableBuckets})
	}
	// A tree without a record is wrong only in lacking them.
	if owner := cmp.Or(source.Owner, source.Member); r.in.IsWrong(owner) && owner.DB.History.Len() > 0 || db.Break != 0 {
		r.fallShort(Shortfall{Kind: KnownWrong})
	}
	if db.BadChecksum {
		r.fallShort(Shortfall{Kind: BadChecksum})
	}
	if source.Kind == Rescued && len(r.state.Shortfalls) == 0 {
		r.fallShort(Shortfall{Kind: UnreadableRevisions})
	}
}

// listDoubts gives up on every key where a shortfall may concern any.
func (r *rebuild) listDoubts() {
	s := r.state
	concernsAny := func(short Shortfall) bool {
		switch short.Kind {
		case BadChecksum, KnownWrong, EntriesMissing, UnknownRequest, GuessedOutcomes, LaterWrites, UnplacedDB, UntiedBackup, UntiedLog:
			return true
		case UnreadableRevisions:
			return s.Source.Kind == Remains
		case LogEndUnreadable:
			return s.Source.Kind == Rescued
		default:
			return false
		}
	}
	if s.Doubtful = slices.Clone(s.Source.Doubtful); slices.ContainsFunc(s.Shortfalls, concernsAny) {
		s.Doubtful = nil
		for record := range s.Keys.Live(s.Keys.Head) {
			s.Doubtful = append(s.Doubtful, record.Key)
		}
	}
	if len(s.Shortfalls) > 0 {
		s.Doubtful = slices.Concat(s.Doubtful, r.garbledKeys(), r.contested, slices.DeleteFunc(slices.Clone(s.UncommittedKeys),
			func(key keyspace.KeyID) bool { return s.Keys.Get(key, s.Keys.Head) == nil }))
	}
	s.Keys.Table.Sort(s.Doubtful)
	s.Doubtful = slices.Compact(s.Doubtful)
}

// garbledKeys returns the live keys that a peer holds at the same revision with other bytes.
func (r *rebuild) garbledKeys() (keys []keyspace.KeyID) {
	s := r.state
	if s.Source.Owner == nil {
		return nil
	}
	for _, peer := range r.in.GarbledAgainst(s.Source.Owner) {
		for record := range s.Keys.Live(s.Keys.Head) {
			if theirs := counterpart(peer, record); theirs != nil && !theirs.Same(record) {
				keys = append(keys, record.Key)
			}
		}
	}
	return keys
}

// counterpart returns a member's record of the same key and revision, or nil.
func counterpart(m *incident.Member, record *keyspace.Record) *keyspace.Record {
	if theirs := m.DB.History.Last(record.Key, record.Revision); theirs != nil && theirs.Revision == record.Revision {
		return theirs
	}
	return nil
}

// noteContestedKeys catches values of a db that shows no damage, for which a damaged peer has other bytes. That
// peer is the likelier to be wrong, but only a log or a third db can say so.
func (r *rebuild) noteContestedKeys() {
	s, m := r.state, r.state.Source.Member
	if s.Source.Kind != SoundDB {
		return
	}
	isSeconded := func(record *keyspace.Record) bool {
		return len(r.in.PeersWhere(m, func(peer *incident.Member, _ *crosscheck.Pair) bool {
			return peer.HasKeys() && counterpart(peer, record) != nil && counterpart(peer, record).Same(record)
		})) > 0
	}
	for _, peer := range r.in.PeersWhere(m, func(_ *incident.Member, p *crosscheck.Pair) bool { return p.IsGarbled }) {
		for record := range s.Keys.Live(s.Keys.Head) {
			isLogged := record.Revision > m.DB.History.Head || m.Alignment().Index(record.Revision) != 0
			if theirs := counterpart(peer, record); theirs != nil && theirs.Value != record.Value && !isLogged && !isSeconded(record) {
				r.contested = append(r.contested, record.Key)
			}
		}
		if len(r.contested) > 0 {
			r.fallShort(Shortfall{Kind: ContestedKeys, Member: peer, Count: len(r.contested)})
			return
		}
	}
}

// noteUncommitted lists what the entries after the state would write.
func (r *rebuild) noteUncommitted(log *raftlog.Log) {
	s := r.state
	var cursor raftlog.Cursor
	for entry := range log.Between(s.Index+1, log.Last()) {
		s.Uncommitted++
		for _, op := range cursor.Step(&entry, log).Op.Writes() {
			s.UncommittedKeys = append(s.UncommittedKeys, r.in.Table.Intern(op.Key))
		}
	}
	r.in.Table.Sort(s.UncommittedKeys)
	s.UncommittedKeys = slices.Compact(s.UncommittedKeys)
}

func (r *rebuild) isUnvouched() bool {
	source := r.state.Source
	if source.Member == nil || source.Member.DB.Saved || len(r.state.Shortfalls) > 0 {
		return false
	}
	m := source.Member
	// An older db vouches only for what it holds, and for what the log makes of that.
	holdsTheRest := func(peer *incident.Member) bool {
		isBridged := !m.Alignment().IsEmpty() && m.Alignment().Start() <= peer.Applied() && m.Alignment().End() >= m.Applied()
		return peer != m && peer.HasKeys() && (peer.DB.History.Head >= m.DB.History.Head || isBridged)
	}
	isCompared := source.Kind != OtherCommit && slices.ContainsFunc(r.in.ComparedWith(m), holdsTheRest)
	hasBadLog := m.HasLogDamage() || m.Log != nil && m.Log.Last() < m.Applied()
	isDamaged := hasBadLog || len(m.DB.Damage) > 0 || source.Kind == OtherCommit
	isReplayed := m.Best().HasKnownStart() && m.Alignment().End() >= m.Applied()
	return isDamaged && !isReplayed && !isCompared
}

// noteLaterWrites catches a state that some member has left behind, where no gap in the log says so.
func (r *rebuild) noteLaterWrites() {
	s := r.state
	saysSo := func(s Shortfall) bool { return s.Kind == EntriesMissing || s.Kind == UnknownRequest }
	if r.target != (Target{}) || r.believeBase || slices.ContainsFunc(s.Shortfalls, saysSo) {
		return
	}
	later := outrunners(r.in, r.base, s.Index, s.Keys.Head)
	if r.base.HasKeys() && r.base.Applied() > s.Index && r.base.DB.History.Head > s.Keys.Head {
		later = append(later, r.base)
	}
	if len(later) > 0 {
		r.fallShort(Shortfall{Kind: LaterWrites, Member: later[0]})
		return
	}
	for _, m := range append(r.in.PeersWhere(r.base, isOnSameLog), r.base) {
		if reached := knownCommitted(m); reached > s.Index && !r.logEndsInDamage() {
			r.fallShort(Shortfall{Kind: EntriesMissing, Entries: raftlog.Run{First: s.Index + 1, Last: reached}})
			return
		}
	}
	base := r.base
	for _, m := range r.rivals() {
		if m != s.Source.Owner && m.DB != nil && !m.HasState() && m.IsDataDir && committedTo(m)+committedTo(base) == 0 && !isServer(base) {
			r.fallShort(Shortfall{Kind: UnplacedDB, Member: m})
			break
		}
	}
	s.EndsWithDB = base.LacksWAL || base.Log != nil && r.entries.Last < s.Index && base.HasLogDamage()
}

func isOnSameLog(_ *incident.Member, pair *crosscheck.Pair) bool {
	return pair.Relation == crosscheck.SameLog
}

// knownCommitted is the last entry that a member's log or snap files show to be committed.
func knownCommitted(m *incident.Member) (index uint64) {
	if log := m.OwnLog(); log != nil {
		index = max(log.CommittedTo, log.HardState.Commit)
	}
	for _, file := range m.Snaps {
		if file.Snapshot != nil && m.Pairing == member.Paired {
			index = max(index, file.Snapshot.Index)
		}
	}
	return index
}

// logEndsInDamage reports whether committed entries may lie beyond what any log can be read to.
func (r *rebuild) logEndsInDamage() bool {
	log := r.base.Log
	return r.base.HasLogDamage() && log.Damage[len(log.Damage)-1].Before == 0 && r.entries.Last <= log.Last() &&
		log.Last() >= r.base.Applied()
}
