package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// A restore counts entries from 1 again, and can keep every ID. So a backup's index says nothing of where it lies
// in a log, until some write ties the two together.

// untiedLogs returns the members that show no key, and whose logs hold writes that nothing places against m.
func untiedLogs(in *incident.Incident, m *incident.Member) []*incident.Member {
	return in.PeersWhere(m, func(other *incident.Member, pair *crosscheck.Pair) bool {
		isOpen := pair.Relation == crosscheck.Unknown || pair.Relation == crosscheck.SharedPast
		return m.Log == nil && isOpen && !other.HasKeys() && hasWrites(other)
	})
}

func hasWrites(m *incident.Member) bool {
	return m.HasPayloads() && m.Log.FirstOf(0, m.Log.CommittedTo, wal.Put, wal.Delete, wal.Txn) != 0
}

// requireFit refuses a backup that a log shows to be from another history.
func requireFit(in *incident.Incident, base *incident.Member) error {
	for other, pair := range in.PairsOf(base) {
		if base.HasPayloads() || other.HasKeys() || pair.Relation != crosscheck.Unknown {
			continue
		}
		if pair.IsAtOddsWithLog() || hasOtherTerm(other, base) {
			return fmt.Errorf("%s is not what the log of %s dictates, so a restore or a fault lies between them; "+
				"give a backup from that log's own history, or one of the two alone", base.Name, other.Name)
		}
	}
	return nil
}

// hasOtherTerm reports whether a member's log contradicts a db about the entry that the db applied last.
func hasOtherTerm(m, db *incident.Member) bool {
	if m.OwnLog() == nil || !db.HasState() || db.Applied() > m.Log.CommittedTo {
		return false
	}
	entry := m.Log.Find(db.Applied())
	return entry != nil && cmp.Or(db.DB.State.Term, entry.Term) != entry.Term
}

// noteUntiedLog catches a state from a backup that a log may or may not continue.
func (r *rebuild) noteUntiedLog() {
	source := r.state.Source
	if source.Kind != SoundDB || r.isChosen && r.state.Index == source.Start.Index || r.isAtTarget(source) {
		return
	}
	logs := untiedLogs(r.in, source.Member)
	if m := source.Member; hasWrites(m) && (m.OwnLog() == nil || m.DB.Saved && !m.Best().HasChecked()) {
		logs = append(logs, m) // the user has paired the two
	}
	for _, m := range logs {
		// A log that begins right after the backup has nothing to tie it, but is hardly a chance fit.
		if m.Log.First() != source.Start.Index+1 {
			r.fallShort(Shortfall{Kind: UntiedLog, Member: m})
			return
		}
	}
}

// onBackup takes each backup in turn for the one that a member without keys was restored from. It returns the state
// in which most of the log's writes succeed, or nil if the plan is not about such a member.
func onBackup(ctx context.Context, in *incident.Incident, plan *Plan) (best *State, restored *incident.Member, err error) {
	writes := func(s *State) int64 { return s.Keys.Head - s.Source.Start.Keys.Revision }
	restoredLogs := slices.DeleteFunc(untiedLogs(in, plan.Base), func(m *incident.Member) bool { return m.RestoredAt() == 0 })
	if len(restoredLogs) == 0 || plan.Kept == nil || plan.isChosen {
		return nil, nil, nil
	}
	restored = slices.MaxFunc(restoredLogs, func(a, b *incident.Member) int { return cmp.Compare(committedTo(a), committedTo(b)) })
	if holdsWritesOf(plan.Base, restored) {
		return nil, nil, nil
	}
	if own, err := rebuildAlone(ctx, in, restored.Checked); err == nil && len(own.Shortfalls) == 0 {
		return own, restored, nil // another commit in its db file
	}
	for _, backup := range plan.Kept.Members {
		if !isWhole(backup) || !backup.HasValues() || !backup.DB.Saved {
			continue
		}
		joined := withDB(restored, backup.DB)
		joined.Name, joined.LacksDB = backup.Name, false
		state, err := rebuildAlone(ctx, in, joined.Checked)
		if err != nil {
			return nil, nil, err
		}
		if state.Source.Kind == AssumedBase && fitsPagesOf(state, restored) && (best == nil || writes(state) > writes(best)) {
			best = state
		}
	}
	return best, restored, nil
}

// fitsPagesOf reports whether a state has the newest record that is left on a member's pages, if any is.
func fitsPagesOf(s *State, m *incident.Member) bool {
	if m.DB == nil || m.DB.Salvaged == nil {
		return true
	}
	newest := m.DB.Salvaged.At(m.DB.Salvaged.Len() - 1)
	made := s.Keys.Last(newest.Key, newest.Revision)
	return made != nil && made.Same(newest)
}

// holdsWritesOf reports whether a backup looks newer than a log: it has applied more, and holds most of its last puts.
func holdsWritesOf(backup, m *incident.Member) bool {
	const sample = 256
	keys, last, held, puts := backup.DB.History, m.Log.CommittedTo, 0, 0
	var cursor raftlog.Cursor
	for entry := range m.Log.Between(last-min(last, sample), last, wal.Put, wal.Txn) {
		for _, op := range cursor.Step(&entry, m.Log).Op.Writes() {
			stored := keys.Get(keys.Table.Intern(op.Key), keys.Head)
			if puts++; stored != nil && stored.Value == keyspace.FingerprintOf(op.Value) {
				held++
			}
		}
	}
	return backup.Applied() >= last && 2*held > puts
}
