package diagnose

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

// chains reports on Gardener's backups.
func (d *diagnosis) chains() {
	for _, m := range d.Where(func(m *incident.Member) bool { return m.Chain != nil }) {
		d.chainFaults(m)
		if m.HasDeltas() && m.DB.History.Head > m.Chain.Full.History.Head {
			full, head := m.Chain.Full.History.Head, m.DB.History.Head
			f := Finding{
				Code: DeltasApplied,
				Message: fmt.Sprintf("%s is a Gardener chain: a full snapshot at revision %d, and %s up to revision %d.",
					m.Name, full, prose.Count(len(m.Files.Chain.Deltas), "delta"), head),
				Consequences: fmt.Sprintf("To restore the full snapshot alone loses %s, in which %s changed.",
					prose.Count(head-full, "revision"), prose.Count(changedByDeltas(m), "key")),
				Next: "recover --output writes one snapshot with the deltas in it.",
			}
			if unused := m.Files.Chain.Unused; unused > 0 {
				f.Message += " " + prose.Count(unused, "older delta") + " had no full snapshot, and went unread."
			}
			d.add(f, m)
		}
	}
}

func changedByDeltas(m *incident.Member) (keys int) {
	full, all := m.Chain.Full.History, m.DB.History
	for record := range all.Between(full.Head+1, all.Head) {
		if all.Last(record.Key, all.Head) == record && !record.SameContent(full.Last(record.Key, full.Head)) {
			keys++
		}
	}
	return keys
}

// chainFaults gives one finding for each kind.
func (d *diagnosis) chainFaults(m *incident.Member) {
	for _, kind := range []member.ChainFaultKind{member.BadDelta, member.DeltaGap, member.DeltasDiffer, member.DeltaAstray} {
		var clauses []string
		f := Finding{Next: chainStep(m)}
		for _, fault := range m.Chain.Faults {
			if fault.Kind != kind {
				continue
			}
			clauses = append(clauses, d.chainFault(&f, m, fault))
			if fault.File != "" && len(f.Witnesses) < mostWitnesses {
				f.Witnesses = append(f.Witnesses, Witness{Member: m.Name, File: new(d.policy.File(fault.File))})
			}
		}
		if len(clauses) > 0 {
			f.Message = fmt.Sprintf("In %s, %s.", m.Name, prose.Some(clauses, len(clauses)))
			d.add(f, m)
		}
	}
}

// chainFault sets the code and the headline, and returns a clause.
func (d *diagnosis) chainFault(f *Finding, m *incident.Member, fault member.ChainFault) string {
	file, first := d.policy.File(fault.File), fault.Revisions.First
	switch fault.Kind {
	case member.BadDelta:
		f.Code, f.Headline = DeltaCorrupt, "a delta of "+m.Name+" is corrupt"
		return fmt.Sprintf("%s is unusable (%s)", file, fault.Cause)
	case member.DeltaGap:
		f.Code, f.Headline = DeltaMissing, "a delta of "+m.Name+" is missing"
		return "no delta holds " + prose.Span("revision", first, fault.Revisions.Last)
	}
	f.Code, f.Headline = DeltaConflict, "the files of "+m.Name+" are not of one history"
	f.Inferred = "They were taken from members that had diverged, or on both sides of a restore."
	if fault.Kind == member.DeltasDiffer {
		return fmt.Sprintf("%s has other events for revision %d than the files before it", file, first)
	}
	return fmt.Sprintf("the events of revision %d do not follow from the keys before it", first)
}

func chainStep(m *incident.Member) string {
	switch {
	case !m.HasKeys() || len(m.Chain.Full.History.Lost) > 0:
		return "Fetch the files again, or use an older chain."
	case len(m.DB.History.Lost) == 0:
		return "Other files hold all of its revisions, so recover --output can write a whole snapshot."
	}
	return fmt.Sprintf("Fetch the files again. Failing that, recover --to-revision %d is exact.", m.DB.History.Lost[0].First-1)
}
