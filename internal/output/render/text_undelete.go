package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/undelete"
)

// Undeletion prints the groups, and each key if withKeys is set.
func (p *Text) Undeletion(u *report.Undeletion, withKeys bool) {
	const mostGroups = 10
	p.headline("DELETED", u.Summary)
	groups := u.Groups[:min(len(u.Groups), mostGroups)]
	for _, g := range groups {
		p.blank()
		p.hang("", groupText(g))
		p.hang("  ", groupDetails(g))
	}
	if more := u.TotalGroups - len(groups); more > 0 {
		p.line("... and " + prose.Count(more, "more group") + ", which the JSON has.")
	}
	if withKeys && len(u.Deleted) > 0 {
		p.blank()
		p.table("  ", deletedTable(u.Deleted))
		p.more(u.Total, len(u.Deleted))
	}
	if u.Manifests != nil || u.Export != nil {
		p.blank()
	}
	if m := u.Manifests; m != nil {
		p.row("Manifests", writtenText(&m.WrittenFile, "object"))
		p.row("Left out", objectNoteTexts(m.LeftOut)...)
		p.row("Check", objectNoteTexts(m.Check)...)
	}
	if u.Export != nil {
		p.row("Export", writtenText(u.Export, "value"))
	}
	p.blank()
	p.row("Notes", u.Notes...)
	p.end()
}

func groupText(g report.DeletionGroup) string {
	where, count := "", prose.Count(g.Count, "key")
	if len(g.Objects) > 0 {
		count = prose.Count(g.Count, "object")
	}
	if g.Namespace != nil {
		where = " in " + *g.Namespace
	} else if g.Prefix != nil {
		where = " under " + *g.Prefix
	}
	text, at := "", " at "
	switch g.Kind {
	case undelete.WholeNamespace:
		text = "NAMESPACE " + *g.Namespace + " (" + count + map[bool]string{true: " so far, STILL TERMINATING"}[g.IsTerminating] + ")"
	case undelete.Burst:
		text = "AT ONCE: " + count + where
	case undelete.Unseen:
		text, at = "Before the log: "+count+where, " at about "
	case undelete.Trickle:
		text, at = "One at a time: "+count+where, prose.Pick(g.Count, " at ", " from ")
	case undelete.Churn:
		return "Churn: " + prose.Count(g.Count, "key") + " of Events, Leases and leases that ended."
	}
	if when := timeText(g.When); when != "" {
		text += "," + at + when
	}
	if g.User != nil {
		text += ", " + userText("by "+*g.User, *g.UserMatch)
	}
	if g.OtherUsers > 0 {
		text += " and " + prose.Count(g.OtherUsers, "other user")
	}
	return text + "."
}

func groupDetails(g report.DeletionGroup) string {
	var kinds, revisions string
	if len(g.Objects) > 0 {
		kinds = kindsText(g.Objects) + "."
	}
	if g.FirstRevision != nil {
		revisions = sentence(prose.Span("revision", *g.FirstRevision, *g.LastRevision))
	}
	return prose.Sentences(kinds, revisions, fmt.Sprintf("Values left: %d.", g.WithValue))
}

func deletedTable(deleted []report.Deleted) [][]string {
	rows := [][]string{{"revision", "time (UTC)", "value from", "is last", "key"}}
	for _, d := range deleted {
		from, isLast, key := "NOT FOUND", "-", d.Text()
		if d.ValueFrom != nil {
			from, isLast = *d.ValueFrom, map[bool]string{true: "yes", false: "unproved"}[d.IsLastValue]
		}
		if from == "backup" {
			from = *d.ValueIn
		}
		if !d.IsProved {
			key += " (deletion not proved)"
		} else if d.MayBeEarlier {
			key += " (or earlier)"
		}
		rows = append(rows, []string{shown(d.Revision), clockText(d.When), from, isLast, key})
	}
	if !slices.ContainsFunc(deleted, func(d report.Deleted) bool { return d.Time != nil }) {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 1, 2)
		}
	}
	return rows
}

func writtenText(f *report.WrittenFile, thing string) string {
	if f.Count == 0 {
		return "There is nothing to put in " + f.File + ", so it was not written."
	}
	return "Wrote " + prose.Count(f.Count, thing) + " to " + f.File + ", which only you can read."
}

// objectNoteTexts gives each reason once, with its objects. Those that nobody misses are only counted.
func objectNoteTexts(notes []report.ObjectNote) (texts []string) {
	var reasons []string
	byReason := map[string][]report.ObjectNote{}
	for _, note := range notes {
		if byReason[note.Reason] == nil {
			reasons = append(reasons, note.Reason)
		}
		byReason[note.Reason] = append(byReason[note.Reason], note)
	}
	isRoutine := func(reason string) bool {
		return slices.Contains([]string{"remade", "transient"}, byReason[reason][0].Code)
	}
	slices.SortStableFunc(reasons, func(a, b string) int { return cmp.Compare(fmt.Sprint(isRoutine(a)), fmt.Sprint(isRoutine(b))) })
	for _, reason := range reasons {
		var objects []string
		var kinds []report.Impact
		for _, note := range byReason[reason] {
			kind, _, _ := strings.Cut(note.Object, " ")
			objects, kinds = append(objects, note.Object), append(kinds, report.Impact{Kind: kind, Count: 1})
		}
		const mostNamed = 20
		list := strings.Join(objects[:min(len(objects), mostNamed)], ", ")
		if isRoutine(reason) {
			list = kindsText(kinds)
		} else if len(objects) > mostNamed {
			list += fmt.Sprintf(" and %d more", len(objects)-mostNamed)
		}
		texts = append(texts, reason+": "+list+".")
	}
	return texts
}
