package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/history"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const (
	rebuildStep   = "If the original is like this copy, run recover for a plan."
	mostWitnesses = 20
)

// files reports what is broken, missing or mismatched within one member.
func (d *diagnosis) files(m *member.Member) {
	if m.LacksDB {
		d.add(Finding{Code: DBMissing, Headline: m.Name + " has no db", Message: "The data dir of " + m.Name + " has no member/snap/db.", Next: rebuildStep}, m)
	}
	if m.LacksWAL {
		d.add(Finding{
			Code: WALMissing, Headline: m.Name + " has no WAL", Message: "The data dir of " + m.Name + " has no WAL, so its ID is unknown too.",
			Next: "If it ran with --wal-dir, give both paths as NAME=DATA,WAL. Otherwise replace the member.",
		}, m)
	}
	if m.DB != nil {
		d.backend(m)
	}
	if m.Log != nil {
		d.logDamage(m, WALCorrupt, wal.Corrupt)
		d.logDamage(m, WALGap, wal.Gap)
	}
	for _, file := range m.Snaps {
		if name := d.policy.File(file.File); file.Snapshot == nil {
			d.add(Finding{
				Code: SnapCorrupt, Headline: "a snap file of " + m.Name + " is corrupt", Witnesses: []Witness{{Member: m.Name, File: &name}},
				Message: fmt.Sprintf("The snap file %s of %s is unusable: %s.", name, m.Name, file.Problem),
				Next:    "It holds no keys. Run verify to see whether etcd can start from an older one.",
			}, m)
		}
	}
	d.positions(m)
}

func (d *diagnosis) backend(m *member.Member) {
	db := m.DB
	if db.BadChecksum {
		d.add(Finding{
			Code: SnapshotChecksum, Headline: m.Name + " fails its checksum", Witnesses: []Witness{d.recordWitness(m, 0)},
			Message: "The saved snapshot " + m.Name + " does not have the SHA-256 that it ends with, so some of its bytes changed.",
			Next:    "Use another backup, or compare this one with a member to find the record. Do not restore it with --skip-hash-check.",
		}, m)
	}
	if erased := d.erasedPuts(m); erased > 0 {
		d.add(Finding{
			Code: CompactionErasedPut, Headline: "compaction erased a live key", Witnesses: []Witness{d.recordWitness(m, db.History.Compacted)},
			Message:  fmt.Sprintf("%s lacks %s that revision %d deleted and then put again.", m.Name, prose.Count(erased, "key"), db.History.Compacted),
			Inferred: "The store was compacted at exactly that revision, where etcd since 3.4.34 and 3.5.16 keeps the deletion and drops the put.",
			Next:     "Find the key with wal, and put it again.",
		}, m)
	}
	f := Finding{Code: DBCorrupt, Headline: "the db of " + m.Name + " is corrupt", Next: rebuildStep}
	if len(db.Damage) == 0 {
		if db.Break != 0 && d.Blame[m] == nil && !d.differsAt(m, db.Break) {
			f.Message = fmt.Sprintf("The pages of %s are sound, but revision %d is absent or does not follow from the ones before it.", m.Name, db.Break)
			f.Witnesses = []Witness{d.recordWitness(m, db.Break)}
			d.add(f, m)
		}
		return
	}
	var reasons []string
	truncated := slices.ContainsFunc(db.Damage, func(damage bolt.Damage) bool { return damage.Kind == bolt.Truncated })
	for i, damage := range db.Damage {
		// Whatever lies in the missing part follows from it.
		if i == 0 || db.Damage[0].Kind != bolt.NoMeta && (!truncated || damage.Offset < db.Size-db.PageSize && damage.Page != 0) {
			reasons = append(reasons, damage.Reason)
			f.Witnesses = append(f.Witnesses, Witness{Member: m.Name, File: new(d.policy.File(db.File)), Offset: &damage.Offset, Revision: prose.Known(damage.FirstLost)})
		}
	}
	f.Witnesses = f.Witnesses[:min(len(f.Witnesses), mostWitnesses)]
	f.Message = fmt.Sprintf("In the db of %s, %s.", m.Name, prose.Some(reasons, len(reasons)))
	f.Consequences = d.lostKeys(m)
	if db.Damage[0].Kind != bolt.NoMeta && db.Damage[0].Kind != bolt.OneMeta {
		f.Inferred = "A failing disk does this, and so does copying the file of a running member."
	}
	d.add(f, m)
}

func (d *diagnosis) erasedPuts(m *member.Member) int {
	erased := m.Best().ErasedPuts
	for _, pair := range d.Pairs {
		if pair.Has(m) && pair.Keys != nil && pair.Other(m).DB.History.Compacted < m.DB.History.Compacted {
			erased = max(erased, pair.Keys.ErasedPuts)
		}
	}
	return erased
}

func (d *diagnosis) differsAt(m *member.Member, revision int64) bool {
	for _, pair := range d.Pairs {
		if pair.Has(m) && pair.Split != nil && pair.Split.Revision <= revision && pair.Other(m).DB.Break != 0 {
			return true
		}
	}
	return false
}

// LostRevisions words the unreadable ranges of a history.
func LostRevisions(h *history.History) string {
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

func (d *diagnosis) lostKeys(m *member.Member) string {
	keys := m.DB.History
	if len(keys.Lost) == 0 {
		if unreadable := m.DB.State.Unreadable; len(unreadable) > 0 {
			return "No revision is lost, but the " + prose.And(unreadable) + " data is incomplete."
		}
		return ""
	}
	parts := []string{"Unreadable: " + LostRevisions(keys) + "."}
	last := min(keys.Lost[len(keys.Lost)-1].Last, keys.Head)
	holders := d.Where(func(peer *member.Member) bool {
		pair := d.Pair(m, peer)
		return pair != nil && pair.IsLinked() && peer.HasKeys() && len(peer.DB.Damage) == 0 && !d.IsWrong(peer) && peer.DB.History.Head >= last
	})
	if len(holders) > 0 {
		parts = append(parts, fmt.Sprintf("%s %s a good copy.", names(holders), prose.Pick(len(holders), "holds", "hold")))
	}
	if count := m.DB.SalvagedCount; count > 0 {
		parts = append(parts, fmt.Sprintf("Salvaged from unreachable pages, and not counted as proof: %s.", prose.Count(count, "record")))
	}
	return prose.Sentences(parts...)
}

func (d *diagnosis) logDamage(m *member.Member, code Code, kind wal.DamageKind) {
	f := Finding{Code: code, Headline: "the WAL of " + m.Name + " is corrupt", Next: rebuildStep}
	if kind == wal.Gap {
		f.Headline = "part of the WAL of " + m.Name + " is missing"
	}
	var reasons, lost []string
	for _, damage := range m.Log.Damage {
		if damage.Kind != kind {
			continue
		}
		if reasons = append(reasons, damage.Reason); len(f.Witnesses) < mostWitnesses {
			f.Witnesses = append(f.Witnesses, d.damageWitness(m, damage))
		}
		if damage.Before == 0 {
			lost = append(lost, fmt.Sprintf("whatever followed entry %d", damage.After))
		} else if damage.After == 0 && damage.Before > 1 {
			lost = append(lost, fmt.Sprintf("what came before entry %d", damage.Before))
		} else if damage.Before > damage.After+1 {
			lost = append(lost, prose.Span("entry", damage.After+1, damage.Before-1)+d.entryHolders(m, damage))
		}
	}
	if len(reasons) == 0 {
		return
	}
	f.Message, f.Consequences = fmt.Sprintf("In the WAL of %s, %s.", m.Name, prose.Some(reasons, len(reasons))), "No entry is lost."
	if lost = slices.Compact(lost); len(lost) > 0 {
		f.Consequences = "Unreadable: " + prose.Some(lost, len(lost)) + "."
	}
	d.add(f, m)
}

func (d *diagnosis) damageWitness(m *member.Member, damage wal.Damage) Witness {
	return Witness{Member: m.Name, File: new(d.policy.File(m.Segments[damage.Segment].Name)), Offset: &damage.Offset, RaftIndex: new(damage.After + 1)}
}

func (d *diagnosis) entryHolders(m *member.Member, damage wal.Damage) string {
	holders := d.Where(func(peer *member.Member) bool {
		pair := d.Pair(m, peer)
		return pair != nil && pair.Logs.Joined && uint64(len(peer.Log.Between(damage.After+1, damage.Before-1))) == damage.Before-1-damage.After
	})
	if len(holders) == 0 {
		return ""
	}
	return " (held by " + names(holders) + ")"
}

// positions checks that the db, the snapshot and the log line up.
func (d *diagnosis) positions(m *member.Member) {
	if m.IsMisfit() {
		proof := "None of the log's writes is in the db, and the db's revisions are not in the log."
		if m.ForeignWAL {
			proof = fmt.Sprintf("The log is that of member %s, and the db knows none of that cluster's members.", prose.ID(m.Log.MemberID))
		}
		d.add(Finding{
			Code: WALDBUnrelated, Headline: "the WAL and the db of " + m.Name + " do not belong together", Proof: proof,
			Message: "The WAL and the db of " + m.Name + " come from different histories.", Witnesses: []Witness{d.recordWitness(m, 0)},
			Next: "Check which volumes were paired. Do not start etcd on these files.",
		}, m)
		return
	}
	if resume := m.ResumeIndex(); m.HasState() && m.Applied() < resume && (m.Applied() > 0 || m.Minor() > 1) {
		d.add(Finding{
			Code: DBBehindSnapshot, Headline: "the db of " + m.Name + " is older than its raft snapshot", Next: rebuildStep,
			Message:  fmt.Sprintf("The db of %s has applied entries up to %d, but etcd would resume from the snapshot at %d.", m.Name, m.Applied(), resume),
			Inferred: "An old db was put back, or the db was copied well before the other files.", Consequences: d.gapToSnapshot(m, resume),
			Witnesses: []Witness{d.recordWitness(m, 0)},
		}, m)
	}
	if m.Log == nil {
		return
	}
	endsBadly := slices.ContainsFunc(m.Log.Damage, func(damage wal.Damage) bool { return damage.Kind != wal.TornTail && damage.Before == 0 })
	if m.HasState() && m.Applied() > m.Log.Last() && !endsBadly && !m.DB.Received {
		d.add(Finding{
			Code: DBAheadOfWAL, Headline: "the db of " + m.Name + " is ahead of its WAL", Witnesses: []Witness{d.recordWitness(m, 0)},
			Message:  fmt.Sprintf("The db of %s has applied entries up to %d, but its log ends at %d.", m.Name, m.Applied(), m.Log.Last()),
			Inferred: "Either the member was running while it was copied, or the end of its log is lost. The files look the same in both cases.",
			Next:     "Copy it again while it is stopped. If that copy is the same, replace the member.",
		}, m)
	}
	d.logStart(m)
}

func (d *diagnosis) gapToSnapshot(m *member.Member, resume uint64) string {
	if m.Log == nil {
		return ""
	}
	between := m.Log.Between(m.Applied()+1, resume)
	switch {
	case uint64(len(between)) < resume-m.Applied():
		return "Its log no longer holds all the entries in between."
	case slices.ContainsFunc(between, mayWrite):
		return "Its log holds the entries in between, so recover can roll it forward."
	}
	return "No entry in between writes a key, so nothing is lost."
}

func mayWrite(e wal.Entry) bool {
	return e.Kind == wal.Put || e.Kind == wal.Delete || e.Kind == wal.Txn || e.Kind == wal.LeaseRevoke
}

// logStart checks that the log reaches back to a snapshot that etcd can resume from.
func (d *diagnosis) logStart(m *member.Member) {
	if m.HasLogDamage() || len(m.Log.Entries) == 0 {
		return
	}
	needed, recorded := firstNeeded(m), uint64(0)
	for _, record := range m.Log.Snapshots {
		recorded = max(recorded, record.Index)
	}
	switch {
	case recorded+1 < needed:
		d.add(Finding{
			Code: WALGap, Headline: "the start of the WAL of " + m.Name + " is missing", Next: rebuildStep, Witnesses: d.entryWitness(m, needed),
			Message:  fmt.Sprintf("The log of %s starts at entry %d, and records no snapshot that covers the entries before it.", m.Name, needed),
			Inferred: "Segments were deleted by hand, or left out of the copy.",
		}, m)
	case m.IsDataDir && m.ResumeIndex()+1 < needed && !d.has(SnapCorrupt, m):
		d.add(Finding{
			Code: SnapMissing, Headline: m.Name + " lacks the snap file that it resumes from", Next: rebuildStep,
			Message: fmt.Sprintf("The log of %s starts at entry %d and records a snapshot at %d, but that .snap file is absent.", m.Name, needed, recorded),
		}, m)
	}
}

// firstNeeded is the first index of the log's last unbroken run.
func firstNeeded(m *member.Member) uint64 {
	entries := m.Log.Entries
	at := len(entries) - 1
	for at > 0 && entries[at-1].Index+1 == entries[at].Index {
		at--
	}
	return entries[at].Index
}

func (d *diagnosis) unexamined() {
	for _, problem := range d.Problems {
		path := d.policy.Name(redact.Path, problem.Path)
		f := Finding{Code: FileUnreadable, Headline: "some of the evidence could not be read", Message: fmt.Sprintf("Cannot read %s: %s.", path, problem.Cause)}
		if problem.IsArchive {
			f.Code, f.Headline, f.Next = ArchiveIncomplete, "an archive is incomplete", "Transfer it again."
			f.Consequences = "What it holds before that point was examined. Files that seem cut or missing may be whole in the original."
		} else if strings.Contains(problem.Cause, "permission") {
			f.Next = "Run as the owner of the files, or work on a readable copy."
		}
		d.add(f)
	}
}
