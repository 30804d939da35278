package recovery

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// source is a state from which the log leads to the one wanted.
type source struct {
	start *logcheck.Checkpoint
	// buckets is the member whose db supplies password hashes and lease TTLs; nil from genesis.
	buckets *member.Member
	words   string
	losses  []string
}

// finder picks the source, trying the exact ones first.
type finder struct {
	*crosscheck.Case
	base    *member.Member
	entries *raftlog.Contiguous
	target  Target
	// believeBase is set if the user chose the base although it is proved wrong.
	believeBase bool
}

func (f *finder) find() (*source, error) {
	for _, attempt := range []func() *source{f.soundDB, f.patchedDB, f.wholeLog, f.soundPast, f.whatIsLeft} {
		if found := attempt(); found != nil {
			return found, nil
		}
	}
	if f.target != (Target{}) && f.base.HasKeys() {
		return nil, fmt.Errorf("that point is compacted on %s, and neither a backup from before it nor a log from the cluster's start was given", f.base.Name)
	}
	return nil, fmt.Errorf("%s has no usable db and its log does not reach back to the cluster's start; add a backup or another member", f.base.Name)
}

// relatives returns the base and the members that are known to share its history.
func (f *finder) relatives() []*member.Member {
	others := f.Where(func(m *member.Member) bool {
		pair := f.Pair(f.base, m)
		return pair != nil && !m.FromDigest && !f.IsWrong(m) && !f.believeBase &&
			(pair.OneLog || !pair.Disagrees() && !pair.OtherCluster && f.followsOn(m))
	})
	return append([]*member.Member{f.base}, others...)
}

// followsOn reports whether the log can be the one that a backup's index counts along.
func (f *finder) followsOn(m *member.Member) bool {
	entry, log := f.entries.Entry(m.Applied())
	return m.HasState() && entry != nil && log.RestoredAt == 0 && cmp.Or(m.DB.State.Term, entry.Term) == entry.Term
}

func (f *finder) isBefore(m *member.Member) bool {
	return (f.target.Index == 0 || m.Applied() <= f.target.Index) && (f.target.Revision == 0 || m.DB.History.Head <= f.target.Revision)
}

func (f *finder) soundDB() *source {
	usable := slices.DeleteFunc(f.relatives(), func(m *member.Member) bool {
		return !isWhole(m) || f.IsWrong(m) && !f.believeBase || !f.isBefore(m)
	})
	if len(usable) == 0 {
		return nil
	}
	m := usable[0]
	if m != f.base || !f.entries.Covers(m.Applied(), f.entries.Last) {
		m = slices.MaxFunc(usable, func(a, b *member.Member) int { return cmp.Compare(a.Applied(), b.Applied()) })
	}
	if !f.entries.Covers(m.Applied(), f.entries.Last) && f.entries.FromGenesis() {
		return nil
	}
	return &source{start: crosscheck.CheckpointAtHead(m, f.entries), buckets: m, words: "the db of " + m.Name}
}

// patchedDB fills each hole of a damaged db from a peer that can read those revisions.
func (f *finder) patchedDB() *source {
	m := f.base
	if !m.HasHead() || len(m.DB.History.Lost) == 0 || len(m.DB.State.Unreadable) > 0 || f.IsWrong(m) || !f.isBefore(m) {
		return nil
	}
	own, builder, next := m.DB.History, keyspace.NewBuilder(f.Table), int64(0)
	var donors []string
	add := func(from *keyspace.History, first, last int64) {
		for record := range from.Between(first, last) {
			builder.AddInterned(record)
		}
	}
	for _, hole := range own.Lost {
		relatives := f.relatives()
		at := slices.IndexFunc(relatives, func(peer *member.Member) bool {
			return peer.HasKeys() && !peer.DB.BadChecksum && !peer.DB.History.LostIn(hole.First, hole.Last) && peer.DB.History.Head >= hole.Last &&
				peer.DB.History.Compacted <= max(own.Compacted, hole.First-1)
		})
		if at < 0 {
			return nil
		}
		add(own, next, hole.First-1)
		add(relatives[at].DB.History, hole.First, hole.Last)
		next, donors = hole.Last+1, append(donors, relatives[at].Name)
	}
	add(own, next, own.Head)
	seed := crosscheck.CheckpointAtHead(m, f.entries)
	seed.Keys.History = builder.Finish(keyspace.Bounds{Compacted: own.Compacted, Head: own.Head})
	slices.Sort(donors)
	return &source{start: seed, buckets: m, words: fmt.Sprintf("the db of %s, with its holes filled from %s", m.Name, prose.And(slices.Compact(donors)))}
}

func (f *finder) wholeLog() *source {
	if !f.entries.FromGenesis() || f.believeBase || f.target == (Target{}) && f.entries.Last < f.base.Applied() {
		return nil
	}
	return &source{start: logcheck.Genesis(f.Table), words: "an empty store"}
}

// soundPast starts from an earlier revision of the base's own db: the last before its first fault
// or hole, or the one that is asked for.
func (f *finder) soundPast() *source {
	m, check := f.base, f.base.Best()
	if check.LastGood == nil || check.FirstKnown == nil || m.DB.BadChecksum || len(m.DB.State.Unreadable) > 0 {
		return nil
	}
	seed := check.LastGood
	if f.target.Index != 0 && seed.Index > f.target.Index || f.target.Revision != 0 && seed.Keys.Revision > f.target.Revision {
		if seed = check.FirstKnown; f.target.Index != 0 && seed.Index > f.target.Index || f.target.Revision != 0 && seed.Keys.Revision > f.target.Revision {
			return nil
		}
	} else if !f.entries.Covers(seed.Index, m.Applied()) {
		return nil
	}
	return &source{start: seed, buckets: m, words: fmt.Sprintf("the db of %s as it was at revision %d", m.Name, seed.Keys.Revision)}
}

// whatIsLeft takes the readable and salvaged records of a db that nothing can complete.
func (f *finder) whatIsLeft() *source {
	m := f.base
	if m.DB == nil || m.DB.History.Len()+m.DB.SalvagedCount == 0 || !f.isBefore(m) {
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
	builder := keyspace.NewBuilder(f.Table)
	for _, record := range records {
		builder.AddInterned(record)
	}
	found := &source{start: crosscheck.CheckpointAtHead(m, f.entries), buckets: m, words: "what can be read of the db of " + m.Name}
	keys := builder.Finish(keyspace.Bounds{Compacted: own.Compacted, Head: own.Head})
	// A history with holes cannot be served: etcd gets the last value of each key and no past.
	keys.Compacted, found.start.Keys = keys.Head, keyspace.AtRevision{History: keys, Revision: keys.Head}
	for reason, applies := range map[string]bool{
		fmt.Sprintf("%s cannot be read, and %s from unreachable pages may be stale", diagnose.LostRevisions(own),
			prose.Count(m.DB.SalvagedCount, "salvaged record")): len(own.Lost) > 0,
		"the " + prose.And(m.DB.State.Unreadable) + " data is incomplete":        len(m.DB.State.Unreadable) > 0,
		"the file fails its checksum, so some byte of it is wrong":               m.DB.BadChecksum,
		"the db is known to be wrong, and no log reaches back to where it began": f.IsWrong(m) || m.DB.Break != 0,
	} {
		if applies {
			found.losses = append(found.losses, reason)
		}
	}
	slices.Sort(found.losses)
	return found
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
