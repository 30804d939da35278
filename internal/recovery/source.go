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
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// SourceKind is what a State starts from.
type SourceKind int

// The kinds of source, in the order in which they are tried.
const (
	SoundDB     SourceKind = iota + 1 // a member's db as it is
	PatchedDB                         // a damaged db, with its holes filled by peers
	EmptyStore                        // nothing, as the log is whole
	EarlierDB                         // a member's db at an earlier revision
	OtherCommit                       // another commit in a damaged db's file
	Remains                           // a db that is wrong or damaged, as far as it can be read
	Rescued                           // the pages and the log of a member whose db has holes, or is gone
)

// Source is a state from which the log leads to the one wanted.
type Source struct {
	Kind SourceKind
	// Member has the db, which also supplies password hashes and lease TTLs; nil if there is none.
	Member *incident.Member
	// Fillers are the peers that filled the holes of a PatchedDB.
	Fillers []*incident.Member
	Start   *logcheck.Checkpoint
	// Doubtful lists the keys of a Rescued start that are not proved.
	Doubtful []keyspace.KeyID
}

// finder picks the source, trying the exact ones first.
type finder struct {
	in      *incident.Incident
	base    *incident.Member
	entries *raftlog.Contiguous
	target  Target
	// believeBase is set if the user chose the base although it is proved wrong.
	believeBase bool
}

func (f *finder) find(ctx context.Context) (*Source, error) {
	source := f.best()
	if source != nil && source.Kind != Remains && f.leadsOn(source) {
		return source, nil
	}
	exact, commit, err := f.otherCommit(ctx)
	if exact != nil || err != nil {
		return exact, err
	}
	past, lacking, err := f.compactedPast(ctx)
	if past == nil && err == nil && f.needsRescue(source) {
		past, err = f.rescued(ctx, commit)
	}
	if source = cmp.Or(past, source); source != nil || err != nil {
		return source, err
	}
	if lacking != "" && f.target != (Target{}) {
		return nil, fmt.Errorf("that point is compacted on %s, and %s; add a backup from before it", f.base.Name, lacking)
	}
	if f.target != (Target{}) && f.base.HasKeys() {
		return nil, fmt.Errorf("that point is compacted on %s, and neither a backup from before it "+
			"nor a log from the cluster's start was given", f.base.Name)
	}
	return nil, fmt.Errorf("%s has no usable db and its log does not reach back to the cluster's start; "+
		"add a backup or another member", f.base.Name)
}

// needsRescue reports whether the base's db lacks keys, and no other source has them.
func (f *finder) needsRescue(best *Source) bool {
	db := f.base.DB
	lacksKeys := db == nil || len(db.History.Lost) > 0 || db.History.Len() == 0
	return lacksKeys && f.target == (Target{}) && (best == nil || best.Kind == Remains)
}

// best returns the first source from which the log leads on, or else the newest; or nil.
func (f *finder) best() *Source {
	var stranded *Source
	for _, attempt := range []func() *Source{f.soundDB, f.patchedDB, f.wholeLog, f.earlierDB} {
		switch source := attempt(); {
		case source == nil:
		case f.leadsOn(source):
			return source
		case stranded == nil || source.Start.Index > stranded.Start.Index:
			stranded = source
		}
	}
	remains := f.remains()
	if stranded == nil || remains != nil && remains.improvesOn(stranded.Start.Keys.History) {
		return remains
	}
	return stranded
}

func (f *finder) leadsOn(s *Source) bool {
	return f.entries.Covers(s.Start.Index, f.entries.Last) && !f.stopsBeforeBase(s)
}

// stopsBeforeBase reports whether a source and the log end before the base's db does.
func (f *finder) stopsBeforeBase(s *Source) bool {
	return f.target == (Target{}) && max(s.Start.Index, f.entries.Last) < f.base.Applied()
}

// improvesOn reports whether the remains of a db are newer than a history, and have not lost so much
// that they hold fewer keys.
func (s *Source) improvesOn(older *keyspace.History) bool {
	keys := s.Start.Keys.History
	isPoorer := len(s.Member.DB.History.Lost) > 0 && keys.CountLive(keys.Head) < older.CountLive(older.Head)
	return keys.Head > older.Head && !isPoorer
}

// relatives returns the base and the members that are known to share its history.
func (f *finder) relatives() []*incident.Member {
	others := f.in.PeersWhere(f.base, func(m *incident.Member, pair *crosscheck.Pair) bool {
		if f.believeBase || !m.HasValues() || f.in.IsWrong(m) {
			return false
		}
		// A restore counts entries anew, so a backup of the old cluster can fit by its index alone.
		isRefuted := pair.IsAtOddsWithLog() && !f.in.IsWrong(f.base)
		fitsLog := pair.Relation == crosscheck.Unknown && !pair.Disagrees() && !isRefuted && f.followsOn(m)
		return pair.Relation == crosscheck.SameLog || fitsLog
	})
	return append([]*incident.Member{f.base}, others...)
}

// followsOn reports whether the log holds the entry that a backup applied last. A log that began
// with a restore numbers its entries anew, so it does not count.
func (f *finder) followsOn(m *incident.Member) bool {
	entry, log := f.entries.Entry(m.Applied())
	isInFirstLog := entry != nil && log.RestoredAt == 0
	return m.HasState() && isInFirstLog && cmp.Or(m.DB.State.Term, entry.Term) == entry.Term
}

func (f *finder) isBeforeTarget(m *incident.Member) bool {
	return !f.target.isBefore(m.Applied(), m.DB.History.Head)
}

func (f *finder) soundDB() *Source {
	usable := slices.DeleteFunc(f.relatives(), func(m *incident.Member) bool {
		isRejected := f.in.IsWrong(m) && !f.believeBase
		return !isWhole(m) || isRejected || !f.isBeforeTarget(m)
	})
	if len(usable) == 0 {
		return nil
	}
	m := usable[0]
	if m != f.base || !f.entries.Covers(m.Applied(), f.entries.Last) {
		m = slices.MaxFunc(usable, func(a, b *incident.Member) int { return cmp.Compare(a.Applied(), b.Applied()) })
	}
	if !f.entries.Covers(m.Applied(), f.entries.Last) && f.entries.FromGenesis() {
		return nil
	}
	return &Source{Kind: SoundDB, Member: m, Start: logcheck.CheckpointAtHead(m.Member, f.entries)}
}

// patchedDB fills each hole of a damaged db from a peer that can read those revisions.
func (f *finder) patchedDB() *Source {
	m := f.base
	hasOnlyHoles := m.HasHead() && len(m.DB.History.Lost) > 0 && len(m.DB.State.Unreadable) == 0
	if !hasOnlyHoles || f.in.IsWrong(m) || !f.isBeforeTarget(m) {
		return nil
	}
	source := &Source{Kind: PatchedDB, Member: m, Start: logcheck.CheckpointAtHead(m.Member, f.entries)}
	own, builder, next := m.DB.History, keyspace.NewBuilder(f.in.Table), int64(0)
	add := func(from *keyspace.History, first, last int64) {
		for record := range from.Between(first, last) {
			builder.AddInterned(record)
		}
	}
	relatives := f.relatives()
	for _, hole := range own.Lost {
		at := slices.IndexFunc(relatives, func(peer *incident.Member) bool {
			return canFill(peer, hole, own.Compacted)
		})
		if at < 0 {
			return nil
		}
		add(own, next, hole.First-1)
		add(relatives[at].DB.History, hole.First, hole.Last)
		next = hole.Last + 1
		if !slices.Contains(source.Fillers, relatives[at]) {
			source.Fillers = append(source.Fillers, relatives[at])
		}
	}
	add(own, next, own.Head)
	source.Start.Keys.History = builder.Finish(keyspace.Bounds{Compacted: own.Compacted, Head: own.Head})
	return source
}

// canFill reports whether a peer holds every record of a hole that a compaction at a revision leaves.
func canFill(peer *incident.Member, hole keyspace.Range, compacted int64) bool {
	if !peer.HasKeys() || peer.DB.BadChecksum {
		return false
	}
	h := peer.DB.History
	return !h.LostIn(hole.First, hole.Last) && h.Head >= hole.Last && h.Compacted <= max(compacted, hole.First-1)
}

func (f *finder) wholeLog() *Source {
	endsEarly := f.target == (Target{}) && f.entries.Last < f.base.Applied()
	if !f.entries.FromGenesis() || f.believeBase || endsEarly {
		return nil
	}
	return &Source{Kind: EmptyStore, Start: logcheck.Genesis(f.in.Table)}
}

// earlierDB starts from an earlier revision of the base's own db: the last before its first fault
// or hole, or the one that is asked for.
func (f *finder) earlierDB() *Source {
	m, check := f.base, f.base.Best()
	isDamaged := m.DB == nil || m.DB.BadChecksum || len(m.DB.State.Unreadable) > 0
	if check.LastGood == nil || check.FirstKnown == nil || isDamaged {
		return nil
	}
	isPastTarget := func(c *logcheck.Checkpoint) bool { return f.target.isBefore(c.Index, c.Keys.Revision) }
	switch {
	case !isPastTarget(check.LastGood) && f.entries.Covers(check.LastGood.Index, m.Applied()):
		return &Source{Kind: EarlierDB, Member: m, Start: check.LastGood}
	case isPastTarget(check.LastGood) && !isPastTarget(check.FirstKnown):
		return &Source{Kind: EarlierDB, Member: m, Start: check.FirstKnown}
	}
	return nil
}

// remains takes the readable and salvaged records of a db that nothing can complete.
func (f *finder) remains() *Source {
	m := f.base
	if m.DB == nil || m.DB.History.Len()+m.DB.SalvagedCount == 0 || !f.isBeforeTarget(m) {
		return nil
	}
	own := m.DB.History
	records := slices.Collect(own.Between(0, own.Head))
	if m.DB.Salvaged != nil {
		records = slices.AppendSeq(records, m.DB.Salvaged.Between(0, m.DB.Salvaged.Head))
	}
	slices.SortFunc(records, func(a, b *keyspace.Record) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Sub, b.Sub))
	})
	builder := keyspace.NewBuilder(f.in.Table)
	for _, record := range records {
		builder.AddInterned(record)
	}
	keys := builder.Finish(keyspace.Bounds{Compacted: own.Compacted, Head: own.Head})
	// A history with holes cannot be served: etcd gets the last value of each key and no past.
	keys.Compacted = keys.Head
	start := logcheck.CheckpointAtHead(m.Member, f.entries)
	start.Keys = keyspace.AtRevision{History: keys, Revision: keys.Head}
	return &Source{Kind: Remains, Member: m, Start: start}
}

// hasKind reports whether an entry of the kind lies after index after, up to last.
func hasKind(entries *raftlog.Contiguous, kind wal.Kind, after, last uint64) bool {
	for index := max(after+1, entries.First); index <= min(last, entries.Last); index++ {
		if entries.Kind(index) == kind {
			return true
		}
	}
	return false
}
