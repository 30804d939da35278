package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// Usage prints each db's shares, and the details of the fullest.
func (p *Text) Usage(doc *report.Space) {
	p.headline("USAGE", doc.Summary)
	p.blank()
	p.table("  ", shareTable(doc.Members))
	m := fullestOf(doc)
	if len(m.Groups) > 0 {
		p.blank()
		p.table("  ", groupTable(m.Groups))
		p.more(m.GroupsTotal, len(m.Groups))
		p.blank()
		p.row("New", newText(m))
	}
	p.row("By resource", leadersText(m.Resources))
	p.row("By namespace", leadersText(m.Namespaces))
	p.row("By writer", leadersText(m.Managers))
	p.row("Churn in the log", churnTexts(m.Churn)...)
	if len(m.Remedies) > 0 {
		p.blank()
		p.table("  ", remedyTable(m))
	}
	p.steps(doc.Steps)
	p.blank()
	p.row("Notes", doc.Notes...)
	p.line("Nothing was run, and no input file was changed.")
}

func fullestOf(doc *report.Space) *report.MemberUsage {
	return &doc.Members[slices.IndexFunc(doc.Members, func(m report.MemberUsage) bool { return m.Name == doc.Fullest })]
}

func sizeOrDash(bytes *int64) string {
	if bytes == nil || *bytes == 0 {
		return "-"
	}
	return prose.Size(*bytes)
}

func shareTable(members []report.MemberUsage) [][]string {
	rows := [][]string{{"member", "file", "live", "history", "free", "db size", "quota", "compacted and defragmented"}}
	for _, m := range members {
		rows = append(rows, []string{
			m.Name, prose.Size(m.FileBytes), prose.Size(m.LiveBytes), prose.Size(m.HistoryBytes), prose.Size(m.FreeBytes),
			prose.Size(m.DBSize), sizeOrDash(m.QuotaBytes), sizeOrDash(m.SizeAfterDefrag),
		})
	}
	return rows
}

func groupTable(groups []report.Group) [][]string {
	rows := [][]string{{"size", "history", "new", "keys", "since (UTC)", "what"}}
	hasTimes := false
	for _, g := range groups {
		date, clock, _ := parts(report.When{Time: g.Since, TimeError: g.SinceError})
		hasTimes = hasTimes || date != ""
		rows = append(rows, []string{
			prose.Size(g.Bytes), sizeOrDash(&g.HistoryBytes), sizeOrDash(&g.NewBytes), fmt.Sprint(g.LiveKeys),
			cmp.Or(prose.Sentences(date, clock), fmt.Sprint("revision ", g.SinceRevision)), g.Text(),
		})
	}
	if !hasTimes {
		rows[0][4] = "since"
	}
	return rows
}

func newText(m *report.MemberUsage) string {
	text := fmt.Sprintf("Live keys that were created after revision %d", m.NewSince.Revision)
	if when := timeText(m.NewSince.When()); when != "" {
		text += ", at " + when
	}
	return text + "."
}

// leadersText words the first few of a rollup.
func leadersText(groups []report.Group) string {
	var items []string
	for _, g := range groups[:min(len(groups), 3)] {
		items = append(items, *cmp.Or(g.Resource, g.Namespace, new(g.Writers()))+" "+prose.Size(g.Bytes))
	}
	return strings.Join(items, ", ")
}

func churnTexts(churn *report.Churn) (texts []string) {
	if churn == nil {
		return nil
	}
	for _, g := range churn.Groups[:min(len(churn.Groups), 3)] {
		text := fmt.Sprintf("%s in %s", prose.Size(g.Bytes), prose.Count(g.Puts, "put"))
		if g.Deletes > 0 {
			text += " and " + prose.Count(g.Deletes, "delete")
		}
		if text += ": " + g.Text(); g.Busiest != nil {
			text += fmt.Sprintf(", %d of them to %s", g.BusiestPuts, g.Busiest.Text())
		}
		texts = append(texts, text)
	}
	return texts
}

func remedyTable(m *report.MemberUsage) [][]string {
	rows := [][]string{{"would leave", "if you"}}
	for _, r := range m.Remedies {
		rows = append(rows, []string{prose.Size(r.SizeAfter), r.Text})
	}
	return rows
}
