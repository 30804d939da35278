package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// purgedForks reports a fork that only the membership shows, unless conflicting entries do.
func (d *diagnosis) purgedForks() {
	pairs, members := d.pairsWhere(func(p *crosscheck.Pair) bool {
		return p.Relation == crosscheck.Forked && p.Removal != nil
	})
	isReported := func(p *crosscheck.Pair) bool { return d.has(LogConflict, p.A) && d.has(LogConflict, p.B) }
	if pairs = slices.DeleteFunc(pairs, isReported); len(pairs) == 0 {
		return
	}
	r := slices.MinFunc(pairs, func(a, b *crosscheck.Pair) int {
		return cmp.Compare(a.ForkedBy(), b.ForkedBy())
	}).Removal
	f := Finding{
		Code: LogConflict, Headline: "the logs hold two different histories", Next: chooseStep,
		Message: fmt.Sprintf("The logs of %s and %s part at or before entry %d. "+
			"The entries that differ are purged, or were not given.", r.Remover.Name, r.Keeper.Name, r.Index),
		Proof:     removalFacts(r),
		Witnesses: []Witness{d.recordWitness(r.Remover, 0), d.recordWitness(r.Keeper, 0)},
	}
	if r.IsLogged {
		f.Witnesses = slices.Concat(d.entryWitness(r.Remover, r.Index), f.Witnesses[1:])
	}
	if r.Reverse != nil {
		f.Message = fmt.Sprintf("%s and %s have each removed a member that the other still has.",
			r.Remover.Name, r.Keeper.Name)
		f.Proof += " " + removalFacts(r.Reverse)
	}
	f.Proof += " etcd never takes a removed ID back, so these members did not run as one cluster."
	if len(d.Groups) > 1 {
		f.Consequences = "The sides are " + d.sides() + "."
	}
	f.Inferred = "One side was started with --force-new-cluster, while the other went on."
	if r.IsForced {
		f.Inferred = fmt.Sprintf("%s was started with --force-new-cluster at about entry %d, while the others went on.",
			r.Remover.Name, r.Index)
	}
	if r.Reverse == nil && (r.Keeper.Log == nil || r.Keeper.Log.First() != 1) {
		f.Inferred += " If instead one was restored from a backup of the other under the old IDs, " +
			"they share the writes up to that backup. No file shows such a restore."
	}
	d.add(f, members...)
}

// removalFacts words the two facts of a removal, which wal and inspect show.
func removalFacts(r *crosscheck.Removal) string {
	removed := fmt.Sprintf("The db of %s, at entry %d, lists member %s as removed",
		r.Remover.Name, r.Remover.Applied(), prose.ID(r.ID))
	switch {
	case r.IsLogged:
		removed = fmt.Sprintf("Entry %d of the log of %s commits the removal of member %s",
			r.Index, r.Remover.Name, prose.ID(r.ID))
	case r.Index < r.Remover.Applied():
		removed += fmt.Sprintf(", and its log has no such entry after %d", r.Index)
	}
	return fmt.Sprintf("%s. At entry %d, %s still has that member.", removed, r.Keeper.Applied(), r.Keeper.Name)
}

// whyMayBeForked words, as a clause, a removal that may or may not show a fork; or returns "".
func (d *diagnosis) whyMayBeForked() string {
	for _, pair := range d.Pairs {
		r := pair.Removal
		if r == nil || slices.Contains(d.ComparedWith(pair.A), pair.B) {
			continue
		}
		other := r.Keeper.Name + " is a copy from before that"
		if r.Doubt == crosscheck.MayBeRestored {
			other = "one was restored under the old IDs"
		}
		return fmt.Sprintf("%s has removed member %s and %s has not. Either %s, or the two ran as separate "+
			"clusters; no log shows which", r.Remover.Name, prose.ID(r.ID), r.Keeper.Name, other)
	}
	return ""
}
