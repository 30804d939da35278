package recovery

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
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
	SoundDB      SourceKind = iota + 1 // a member's db as it is
	AssumedBase                        // a backup, as the start of the log of a restored cluster
	PatchedDB                          // a damaged db, with its holes filled by peers
	EmptyStore                         // nothing, as the log is whole
	EarlierDB                          // a member's db at an earlier revision
	HeldRevision                       // the same, where no log shows the entry
	Dictated                           // a wrong db, with what its purged log dictates for the keys that it names
	OtherCommit                        // another commit in a damaged db's file
	Remains                            // a db that is wrong or damaged, as far as it can be read
	Rescued                            // the pages and the log of a member whose db has holes, or is gone
	Deltas                             // a Gardener chain
)

// Source is a state from which the log leads to the one wanted.
type Source struct {
	Kind SourceKind
	// Member has the db, which also supplies password hashes and lease TTLs; nil if there is none.
	Member *incident.Member
	// Owner is set if Member is made up: it is the member in whose file that db was found.
	Owner *incident.Member
	// Fillers are the peers and backups that filled holes of its db.
	Fillers []*incident.Member
	Start   *logcheck.Checkpoint
	// Doubtful lists the keys of a Rescued or Dictated start that are not proved.
	Doubtful []keyspace.KeyID
	// Valueless counts the keys that a Dictated start lacks, because no file has their value.
	Valueless int
	// HasFollowedLog is set if a Rescued start draws on entries.
	HasFollowedLog bool
	// Bridged are the entries that a Rescued start has passed over, because no db or log holds them.
	Bridged raftlog.Run
	// newest is, for Remains and Rescued, the highest revision that the evidence shows. Guesses lie beyond that.
	newest int64
}

// finder picks the source, trying the exact ones first.
type finder struct {
	in      *incident.Incident
	base    *incident.Member
	entries *raftlog.Contiguous
	target  Target
	// believeBase is set if the user chose the base although it is proved wrong.
	believeBase bool
	// isChosen is set if the user chose the base, so that no other member may take its place.
	isChosen bool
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
	if stranded == nil || remains != nil && remains.Start.Keys.Revision > stranded.Start.Keys.Revision {
		return remains
	}
	return stranded
}

func (f *finder) leadsOn(s *Source) bool {
	return f.entries.Covers(s.Start.Index, f.entries.Last) && !f.stopsBeforeBase(s)
}

// stopsBeforeBase reports whether a source and the log end before the base's db does.
func (f *finder) stopsBeforeBase(s *Source) bool {
	return f.target == (Target{}) && s.Kind != AssumedBase && max(s.Start.Index, f.entries.Last) < f.base.Applied()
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

// rivals returns, the furthest first, the members that nothing sets against the base's history. Unlike
// relatives, they need not be tied to it.
func (f *finder) rivals() []*incident.Member {
	rivals := f.in.PeersWhere(f.base, func(m *incident.Member, pair *crosscheck.Pair) bool {
		isRefuted := pair.Disagrees() || pair.CountsApart() || pair.IsAtOddsWithLog()
		// A restore counts entries anew, so nothing would say where a backup lies.
		isUnplaced := pair.Relation != crosscheck.SameLog && f.base.RestoredAt()+m.RestoredAt() != 0
		isWrong := f.in.IsWrong(m) && m.DB.History.Len() > 0
		return (m.HasValues() || m.HasPayloads()) && !f.believeBase && !isWrong && !isRefuted && !isUnplaced
	})
	slices.SortStableFunc(rivals, func(a, b *incident.Member) int { return cmp.Compare(b.Applied(), a.Applied()) })
	return rivals
}

// olderDBs returns the rivals that show keys.
func (f *finder) olderDBs() []*incident.Member {
	return slices.DeleteFunc(f.rivals(), func(m *incident.Member) bool { return !m.HasKeys() || !m.HasValues() })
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
		isRejected := (f.in.IsWrong(m) || m.Best().AuthDiffers && !f.isChosen) && !f.believeBase
		return !isWhole(m) || isRejected || !f.isBeforeTarget(m)
	})
	if len(usable) == 0 {
		return nil
	}
	m := usable[0]
	if m != f.base || !f.entries.Covers(m.Applied(), f.entries.Last) {
		m = slices.MaxFunc(usable, func(a, b *incident.Member) int { return cmp.Compare(a.Applied(), b.Applied()) })
	}
	if m.DB.Saved && m.RestoredAt() != 0 && !m.Best().HasChecked() && f.entries.Covers(m.RestoredAt(), f.entries.Last) {
		return &Source{Kind: AssumedBase, Member: m, Start: logcheck.CheckpointAtRestore(m.Member, m.RestoredAt())}
	}
	if !f.entries.Covers(m.Applied(), f.entries.Last) && f.entries.FromGenesis() {
		return nil
	}
	return &Source{Kind: SoundDB, Member: m, Start: logcheck.CheckpointAtHead(m.Member, f.entries)}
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
	keys := m.DB.History.WithHead(0)
	if m.DB.Salvaged != nil {
		keys = keyspace.Union(keys, m.DB.Salvaged)
	}
	keys.Lost = nil
	// A history with holes cannot be served: etcd gets the last value of each key and no past.
	keys.Compacted = keys.Head
	start := logcheck.CheckpointAtHead(m.Member, f.entries)
	start.Keys = keyspace.AtRevision{History: keys, Revision: keys.Head}
	if !m.DB.CanRead("lease") {
		start.Control.OtherLeases = model.Maybe
	}
	return &Source{Kind: Remains, Member: m, Start: start, newest: keys.Head}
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
