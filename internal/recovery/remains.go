package recovery

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/rescue"
)

// piece is what one member's db file still gives.
type piece struct {
	// owner is the member as it was given, and Member the same with the db that is used.
	owner *incident.Member
	*incident.Member
	// reach is the last entry that its file shows to have been applied.
	reach uint64
	// hasEnd is set if no revision is newer than the newest on any of its pages.
	hasEnd bool
}

// pieceOf returns nil if the base has no db. commit is the fullest other commit in its file, or nil.
func (f *finder) pieceOf(ctx context.Context, commit *member.Backend) (p *piece, err error) {
	m := f.base
	if !m.HasValues() {
		return nil, nil
	}
	p = &piece{owner: m, reach: m.Applied()}
	db, isEmpty := m.DB, m.DB.History.Len() == 0
	switch {
	case isEmpty && commit != nil && commit.History.Len() > 0:
		if p.hasEnd, err = load.HasAllLeaves(ctx, m.Member, commit); err != nil {
			return nil, err
		}
		earlier := *commit
		if p.reach = max(p.reach, commit.State.ConsistentIndex); p.hasEnd && len(db.State.Unreadable) == 0 {
			earlier.State, earlier.Store = db.State, db.Store
		}
		db, err = load.WithLostFrom(ctx, &earlier, commit.History.Head+1)
	case len(db.History.Lost) > 0 && commit != nil:
		db = filledFrom(db, commit)
	case len(db.History.Lost) == 0 && isEmpty && f.in.IsWrong(m): // an empty tree, which the log contradicts
		db, err = load.WithLostFrom(ctx, db, 1)
	case db.Break != 0:
		db, err = withoutStaleTree(ctx, db)
	}
	p.Member = withDB(m, db)
	return p, err
}

// withoutStaleTree gives up a tree that leads to fewer of its newest revisions than it misses. A stale branch
// page does that, and hides sound leaves without a sign.
func withoutStaleTree(ctx context.Context, db *member.Backend) (*member.Backend, error) {
	keys, found, last := db.History, int64(0), int64(0)
	for record := range keys.Between(keys.Compacted+1, keys.Head) {
		if record.Revision != last {
			found, last = found+1, record.Revision
		}
	}
	if len(keys.Lost) > 0 || 2*found >= keys.Head-keys.Compacted {
		return db, nil
	}
	bare := *db
	bare.History, bare.Break = keyspace.NewBuilder(keys.Table).Finish(keyspace.Bounds{Compacted: keys.Compacted}), 0
	return load.WithLostFrom(ctx, &bare, 1)
}

// newest is the highest revision on any of its pages that were read.
func (p *piece) newest() int64 {
	if p.DB.Salvaged == nil {
		return p.DB.History.Head
	}
	return max(p.DB.History.Head, p.DB.Salvaged.Head)
}

// fitsWith reports whether nothing sets two pieces against each other. A db that showed no key was never compared.
func (p *piece) fitsWith(other *piece) (fits, isTied bool) {
	ids, others := p.KnownIDs(), other.KnownIDs()
	isCommon := func(id uint64) bool { return slices.Contains(others, id) }
	if len(ids) > 0 && len(others) > 0 && !slices.ContainsFunc(ids, isCommon) {
		return false, false
	}
	overlap := keyspace.Compare(p.DB.History, other.DB.History)
	return overlap.Differs == 0, overlap.Differs == 0 && overlap.Equal > 0
}

// rescued puts the pieces and the logs together, and returns nil if they hold no key. The pieces begin with
// the base's, if it has one.
func (f *finder) rescued(ctx context.Context, pieces []*piece) (*Source, error) {
	remains := rescue.Remains{Table: f.in.Table, Runs: f.allRuns()}
	source := &Source{Kind: Rescued, HasFollowedLog: len(remains.Runs) > 0}
	if len(pieces) > 0 {
		f.combine(pieces, source, &remains)
	}
	found, err := rescue.Keys(ctx, remains)
	if err != nil || found.Keys.Len() == 0 {
		return nil, err
	}
	keys := keyspace.AtRevision{History: found.Keys, Revision: found.Keys.Head}
	source.Start = &logcheck.Checkpoint{Index: found.Index, Keys: keys, Control: found.Control}
	source.Doubtful, source.Bridged, source.newest = found.Doubtful, found.Bridged, found.Newest
	return source, nil
}

// combine takes the tree of the furthest piece, and what the others have for its holes.
func (f *finder) combine(pieces []*piece, source *Source, remains *rescue.Remains) {
	first := pieces[0]
	pieces = slices.DeleteFunc(slices.Clone(pieces), func(p *piece) bool {
		fits, _ := p.fitsWith(first)
		return p != first && !fits
	})
	slices.SortStableFunc(pieces, func(a, b *piece) int {
		return cmp.Or(
			trueFirst(a.HasState(), b.HasState()),
			trueFirst(f.isChosen && a.owner == f.base, f.isChosen && b.owner == f.base),
			cmp.Compare(b.reach, a.reach),
			cmp.Compare(b.DB.History.Len(), a.DB.History.Len()),
		)
	})
	main := pieces[0]
	db := main.DB
	for _, other := range pieces[1:] {
		fits, isTied := other.fitsWith(main)
		if !fits {
			continue
		}
		isSound := other.HasKeys() && !other.DB.BadChecksum && other.DB.Break == 0
		if isSound && (isTied || f.in.Pair(main.owner, other.owner).Relation == crosscheck.SameLog) {
			db = filledFrom(db, other.DB)
		}
		remains.Others = append(remains.Others, other.DB.History)
		if other.DB.Salvaged != nil {
			remains.Others = append(remains.Others, other.DB.Salvaged)
		}
		if other.DB.History.Len()+other.DB.SalvagedCount > 0 {
			source.Fillers = append(source.Fillers, other.owner)
		}
	}
	for peer, pair := range f.in.PairsOf(main.owner) {
		// A db with some wrong bytes is still the best guess for what no other has.
		isAltered := peer.Blame != nil && peer.Blame.Kind == logcheck.Altered
		if pair.Relation == crosscheck.SameLog && peer.HasValues() && (pair.IsGarbled || isAltered) {
			remains.Others = append(remains.Others, forHoles(db.History, peer.DB.History))
		}
	}
	remains.DB, remains.HasEnd, remains.HasEarlierState = db, main.hasEnd, db.State != main.owner.DB.State
	source.Member, source.Owner = withDB(main.owner, db), main.owner
}

// forHoles returns the newest record of each of the other's keys, as far as it lies in a hole of own.
func forHoles(own, other *keyspace.History) *keyspace.History {
	builder := keyspace.NewBuilder(own.Table)
	for record := range other.Between(0, own.Head) {
		if own.LostIn(record.Revision, record.Revision) && other.Last(record.Key, other.Head) == record {
			builder.AddInterned(record)
		}
	}
	return builder.Finish(keyspace.Bounds{Head: own.Head, Lost: []keyspace.Range{{First: 1, Last: own.Head}}})
}

// allRuns returns, in order, every run of committed entries in the logs of the base and its rivals.
func (f *finder) allRuns() (runs []*raftlog.Contiguous) {
	var logs []*raftlog.Log
	for _, m := range append([]*incident.Member{f.base}, f.rivals()...) {
		conflicts := func(log *raftlog.Log) bool { return raftlog.Agree(log, m.Log).Conflicts > 0 }
		if usableLog(m) != nil && !slices.ContainsFunc(logs, conflicts) {
			log := m.Log
			if m.OwnLog() != nil {
				log = f.in.DurableLogs(m)[0]
			}
			logs = append(logs, log)
		}
	}
	for run := raftlog.Covering(logEnd, logs...); run.Last > 0 && run.First <= run.Last; {
		if runs = slices.Insert(runs, 0, run); run.First < 3 {
			break
		}
		run = raftlog.Covering(run.First-2, logs...)
	}
	return runs
}
