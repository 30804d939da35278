package diagnose

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// contradiction words the few facts that show a member's fault, each of which wal or get can confirm.
func (d *diagnosis) contradiction(m *incident.Member) []string {
	w := m.Blame.Witness
	if w == nil {
		return nil
	}
	facts := d.factsOfKey(m, w)
	if len(facts) == 0 && m.Blame.Entry.Index == 0 && w.Entry.Index != 0 {
		return append(facts, fmt.Sprintf(
			"Undone from the keys of the db, the log fits back to entry %d, and no outcome of entry %d fits.",
			w.Entry.Index+1, w.Entry.Index))
	}
	if around := factOfCount(m.Blame.Fault, w, len(facts) > 0); around != "" {
		facts = append(facts, around)
	}
	return facts
}

// factsOfKey says what the entry asks of its key, and what the db shows of that key.
func (d *diagnosis) factsOfKey(m *incident.Member, w *logcheck.Witness) []string {
	if w.SeenAt == 0 && w.Rival.Index == 0 {
		return nil
	}
	verb := "puts"
	if w.Entry.IsDelete {
		verb = "deletes"
	}
	asks := fmt.Sprintf("Entry %d %s %s", w.Entry.Index, verb, d.policy.KeyText(w.Entry.Key))
	switch {
	case !w.HasGuard:
	case w.Guard == 0:
		asks += " if it does not exist"
	default:
		asks += fmt.Sprintf(" if its mod revision is %d", w.Guard)
	}
	shows := fmt.Sprintf("At revision %d, %s still has that key at mod revision %d.", w.SeenAt, m.Name, w.Stored)
	switch {
	case w.Rival.Index != 0:
		shows = fmt.Sprintf("Entry %d has the same condition, and made revision %d on %s. Only the first can succeed.",
			w.Rival.Index, w.Rival.Revision, m.Name)
	case w.Stored == 0 && w.Entry.IsDelete:
		return nil
	case w.Stored == 0:
		shows = fmt.Sprintf("At revision %d, %s lacks that key, and no entry in between deletes it.", w.SeenAt, m.Name)
	case m.Blame.Kind == logcheck.Altered:
		shows = fmt.Sprintf("%s has that key at mod revision %d, with other content.", m.Name, w.Stored)
	}
	return []string{asks + ".", shows}
}

// factOfCount places the fault between two records of the db.
func factOfCount(fault logcheck.Fault, w *logcheck.Witness, isAfterOthers bool) string {
	before, after := w.Before, w.After
	if before.Index == 0 {
		return ""
	}
	text := fmt.Sprintf("The db holds the write of entry %d as revision %d", before.Index, before.Revision)
	if after.Index == 0 || isAfterOthers {
		return text + "."
	}
	made := after.Revision - before.Revision - 1
	text += fmt.Sprintf(", and that of entry %d as %d. That leaves %s for the entries between", after.Index,
		after.Revision, prose.Count(made, "revision"))
	switch fault.Kind {
	case logcheck.Skipped:
		return text + fmt.Sprintf(", which is %d too few.", fault.Count)
	case logcheck.Repeated:
		return text + fmt.Sprintf(", which is %d too many.", fault.Count)
	default:
		return ""
	}
}
