package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

func (d *diagnosis) backend(m *incident.Member) {
	db := m.DB
	if db.BadChecksum {
		d.add(Finding{
			Code: SnapshotChecksum, Headline: m.Name + " fails its checksum",
			Witnesses: []Witness{d.recordWitness(m, 0)},
			Message: "The saved snapshot " + m.Name +
				" does not have the SHA-256 that it ends with, so some of its bytes changed.",
			Next: "Use another backup, or compare this one with a member to find the record. " +
				"Do not restore it with --skip-hash-check.",
		}, m)
	}
	if erased := d.erasedPuts(m); erased > 0 {
		d.add(Finding{
			Code: CompactionErasedPut, Headline: "compaction erased a live key",
			Witnesses: []Witness{d.recordWitness(m, db.History.Compacted)},
			Message: fmt.Sprintf("%s lacks %s that revision %d deleted and then put again.",
				m.Name, prose.Count(erased, "key"), db.History.Compacted),
			Inferred: "The store was compacted at exactly that revision, " +
				"where etcd since 3.4.34 and 3.5.16 keeps the deletion and drops the put.",
			Next: "Find the key with wal, and put it again.",
		}, m)
	}
	f := Finding{Code: DBCorrupt, Headline: "the db of " + m.Name + " is corrupt", Next: d.nextStep(m)}
	if peers := d.GarbledAgainst(m); len(peers) > 0 {
		f.Consequences = "Some records that can be read differ from those of " + names(peers) + ", as such damage can make them."
	}
	if len(db.Damage) == 0 {
		if db.Break != 0 && m.Blame == nil && !d.differsAt(m, db.Break) {
			f.Message = fmt.Sprintf(
				"The pages of %s are sound, but revision %d is absent or does not follow from the ones before it.",
				m.Name, db.Break)
			f.Witnesses = []Witness{d.recordWitness(m, db.Break)}
			d.add(f, m)
		}
		return
	}
	var reasons []string
	truncated := slices.ContainsFunc(db.Damage, func(damage bolt.Damage) bool { return damage.Kind == bolt.Truncated })
	for i, damage := range db.Damage {
		// Damage that only follows from lost meta pages, or from the file being cut off, is left out.
		isCutOff := truncated && (damage.Offset >= db.Size-db.PageSize || damage.Page == 0)
		if i == 0 || db.Damage[0].Kind != bolt.NoMeta && !isCutOff {
			reasons = append(reasons, damage.Reason)
			f.Witnesses = append(f.Witnesses, Witness{
				Member: m.Name, File: new(d.policy.File(db.File)),
				Offset: &damage.Offset, Revision: prose.Known(damage.FirstLost),
			})
		}
	}
	reasons = slices.Compact(reasons)
	f.Witnesses = f.Witnesses[:min(len(f.Witnesses), mostWitnesses)]
	f.Message = fmt.Sprintf("In the db of %s, %s.", m.Name, prose.Some(reasons, len(reasons)))
	f.Consequences = prose.Sentences(d.lostKeys(m), f.Consequences)
	switch first := db.Damage[0]; {
	case m.LooksLive():
		f.Inferred = "It holds pages of later commits than its meta pages know, as if etcd wrote to it while it was copied."
	case first.Cause == bolt.Freed:
		f.Consequences = prose.Sentences(f.Consequences, "etcd trusts that list, and will overwrite data.")
		f.Next = "Do not start etcd on it. " + f.Next
	case first.Kind == bolt.Truncated && m.Log == nil && !m.IsDataDir:
		f.Inferred = "The disk filled, or the transfer stopped, while it was being saved."
		f.Next = "Transfer it again, or use an older backup."
	case first.Kind != bolt.NoMeta && first.Kind != bolt.OneMeta:
		f.Inferred = "A failing disk or a power cut does this, and so does copying the file of a running member."
	}
	d.add(f, m)
}

func (d *diagnosis) erasedPuts(m *incident.Member) int {
	erased := m.Best().ErasedPuts
	for _, pair := range d.Pairs {
		if pair.Has(m) && pair.Keys != nil && pair.Other(m).DB.History.Compacted < m.DB.History.Compacted {
			erased = max(erased, pair.Keys.ErasedPuts)
		}
	}
	return erased
}

func (d *diagnosis) differsAt(m *incident.Member, revision int64) bool {
	for _, pair := range d.Pairs {
		hasSplit := pair.Split != nil && pair.Split.Revision <= revision
		if pair.Has(m) && hasSplit && pair.Other(m).DB.Break != 0 {
			return true
		}
	}
	return false
}

// LostRevisions words the unreadable ranges of a history.
func LostRevisions(h *keyspace.History) string {
	var spans []string
	for _, lost := range h.Lost[:min(len(h.Lost), 4)] {
		switch {
		case lost.Last != bolt.Unbounded:
			spans = append(spans, prose.Span("revision", lost.First, lost.Last))
		case lost.First > 1:
			spans = append(spans, fmt.Sprintf("revisions from %d on", lost.First))
		default:
			spans = append(spans, "all revisions")
		}
	}
	return prose.Some(spans, len(h.Lost))
}

func (d *diagnosis) lostKeys(m *incident.Member) string {
	keys := m.DB.History
	if len(keys.Lost) == 0 {
		if unreadable := m.DB.State.Unreadable; len(unreadable) > 0 {
			return "No revision is lost, but the " + prose.And(unreadable) + " data is incomplete."
		}
		return ""
	}
	parts := []string{"Unreadable: " + LostRevisions(keys) + "."}
	last := min(keys.Lost[len(keys.Lost)-1].Last, keys.Head)
	holders := d.Where(func(peer *incident.Member) bool {
		pair := d.Pair(m, peer)
		isLinked := pair != nil && pair.Link >= crosscheck.ByPast
		isSound := peer.HasKeys() && len(peer.DB.Damage) == 0 && !d.IsWrong(peer)
		return isLinked && isSound && peer.DB.History.Head >= last
	})
	if len(holders) > 0 {
		parts = append(parts, fmt.Sprintf("%s %s a good copy.",
			names(holders), prose.Pick(len(holders), "holds", "hold")))
	}
	if count := m.DB.SalvagedCount; count > 0 {
		parts = append(parts, fmt.Sprintf("Salvaged from unreachable pages, and not counted as proof: %s.",
			prose.Count(count, "record")))
	}
	return prose.Sentences(parts...)
}
