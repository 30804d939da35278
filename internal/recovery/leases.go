package recovery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// lease is what the evidence shows of one lease ID, which clients may use again, around a state's index.
type lease struct {
	// loggedTTL is that of the first grant since the last revoke before the state, or 0. etcd refuses further ones.
	loggedTTL int64
	// lastRevoke and nextChange are the nearest entries before and after the state, or 0.
	lastRevoke, nextChange uint64
	// storedTTL is that in a db which holds the same grant, or 0.
	storedTTL int64
	isUsed    bool
}

type leases map[int64]*lease

func (l leases) of(id int64) *lease {
	if l[id] == nil {
		l[id] = &lease{}
	}
	return l[id]
}

// settleLeases keeps the leases that exist at the state's index, each with the TTL of its own grant.
// salvaged are the TTLs on unreachable pages, which count only for a lease that a key has.
func (r *rebuild) settleLeases(salvaged map[int64]int64) error {
	s, control := r.state, r.replayed.Control
	known, err := r.loggedLeases()
	for _, m := range append(r.olderDBs(), r.relatives()...) {
		r.addStoredLeases(known, m)
	}
	if s.Source.Member != nil {
		r.addStoredLeases(known, s.Source.Member)
	}
	for record := range s.Keys.Live(s.Keys.Head) {
		if record.Lease != 0 {
			known.of(record.Lease).isUsed = true
		}
	}
	guessed := 0
	for _, id := range slices.Sorted(maps.Keys(known)) {
		l, exists := known[id], control.Lease(id)
		ttl := cmp.Or(l.storedTTL, l.loggedTTL)
		if exists == model.No || !l.isUsed && (ttl == 0 || s.Index == 0) {
			continue
		}
		if ttl = cmp.Or(ttl, salvaged[id]); ttl == 0 {
			ttl, guessed = FallbackTTL, guessed+1
		}
		s.Leases = append(s.Leases, bolt.Lease{ID: id, TTL: ttl})
	}
	if guessed > 0 {
		r.fallShort(Shortfall{Kind: GuessedTTLs, Count: guessed})
	}
	return err
}

// loggedLeases reads the grants and revokes that are not known to have been refused.
func (r *rebuild) loggedLeases() (leases, error) {
	known, at, isSound := leases{}, r.state.Index, !r.in.IsWrong(r.base)
	var cursor raftlog.Cursor
	for index := r.entries.First; index <= r.entries.Last; index++ {
		kind := r.entries.Kind(index)
		if kind != wal.LeaseGrant && kind != wal.LeaseRevoke {
			continue
		}
		if r.replayed.Alignment.Outcome(index).IsRefusal() || isSound && r.base.Alignment().Outcome(index).IsRefusal() {
			continue
		}
		step := cursor.StepAt(r.entries, index)
		switch l := known.of(step.Lease); {
		case index > at && l.nextChange == 0:
			l.nextChange = index
		case index > at:
		case kind == wal.LeaseRevoke:
			l.lastRevoke, l.loggedTTL = index, 0
		case l.loggedTTL == 0:
			l.loggedTTL = max(step.TTL, 1)
		}
	}
	return known, cursor.Err
}

// addStoredLeases takes the TTLs of the leases that no entry has replaced between a db and the state.
func (r *rebuild) addStoredLeases(known leases, m *incident.Member) {
	if m.DB == nil {
		return
	}
	isSourceOrTied := m == r.state.Source.Member || r.entries.Covers(min(m.Applied(), r.state.Index), max(r.entries.Last, r.state.Index))
	for _, stored := range m.DB.State.Leases {
		l := known.of(stored.ID)
		isReplaced := l.lastRevoke > m.Applied() || l.nextChange != 0 && l.nextChange <= m.Applied()
		// With no log to the db, the lease may be long gone or yet to come, unless a key shows it.
		if !isReplaced && (isSourceOrTied || r.state.Keys.CountLeased(stored.ID) > 0) {
			l.storedTTL = stored.TTL
		}
	}
}
