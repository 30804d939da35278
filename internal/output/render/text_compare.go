package render

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// Comparison prints the verdict first, and the essentials on one screen.
func (p *Text) Comparison(c *report.Comparison) {
	p.headline(verdictWord(c.Verdict), prose.Sentences(c.Summary, beganText(c.FirstDivergence), c.Advice, c.ReachIfUnfaulted()))
	p.blank()
	p.table("  ", foldedMemberTable(c.Members, c.BetweenBackups, p.Limit))
	if c.FirstDivergence != nil || len(asOfTexts(c.Members)) > 0 {
		p.blank()
		p.row("First divergence", divergenceText(c.FirstDivergence))
		p.row("Among backups", betweenText(c))
		p.row("Data as of", asOfTexts(c.Members)...)
	}
	p.startups(c.Members)
	p.findings(c.Findings, c.Members)
	if text := keysText(c.Keys); text != "" && (c.FirstDivergence != nil || c.Verdict == diagnose.Consistent) {
		p.blank()
		p.row("Keys", append([]string{text}, impactTexts(c.Keys.Impact)...)...)
		p.differences(c.Keys.Differences, false)
		p.more(c.Keys.Total, len(c.Keys.Differences))
	}
	p.blank()
	if c.Verdict == diagnose.Consistent || c.Verdict == diagnose.Inconclusive {
		p.row("Checked", p.few(c.Checked)...)
	}
	p.row("Not checked", p.few(c.NotChecked)...)
	p.row("Notes", c.Notes...)
	if c.CrossCheck != nil {
		p.row("Cross-check", *c.CrossCheck)
	}
	p.end()
}

// Verification prints each member's state and whether etcd would start on it.
func (p *Text) Verification(v *report.Verification) {
	p.headline(verdictWord(v.Verdict), prose.Sentences(v.Summary, v.ReachIfUnfaulted()))
	p.blank()
	p.table("  ", foldedMemberTable(v.Members, nil, p.Limit))
	if texts := asOfTexts(v.Members); len(texts) > 0 {
		p.blank()
		p.row("Data as of", texts...)
	}
	p.startups(v.Members)
	p.findings(v.Findings, v.Members)
	p.blank()
	p.row("Not checked", p.few(v.NotChecked)...)
	p.row("Notes", v.Notes...)
	p.end()
}

// few cuts a list of paragraphs down to the limit.
func (p *Text) few(paragraphs []string) []string {
	if p.Limit == 0 || len(paragraphs) <= p.Limit+1 {
		return paragraphs
	}
	return append(paragraphs[:p.Limit:p.Limit], fmt.Sprintf("... and %d more; --limit 0 lists all", len(paragraphs)-p.Limit))
}

func (p *Text) findings(findings []diagnose.Finding, members []report.Member) {
	for i, f := range findings {
		if slices.ContainsFunc(members, func(m report.Member) bool { return m.Startup != nil && m.Startup.Remedy == f.Next }) {
			f.Next = "" // it stands above, as the remedy
		}
		rows := findingRows(f)
		if i == 0 || len(rows) > 0 || len(findingRows(findings[i-1])) > 0 {
			p.blank()
		}
		p.hang(pad(string(f.Severity), 9), "["+string(f.Code)+"] "+findingMessage(f))
		if w := f.Witnesses; f.Severity == diagnose.Error && len(w) > 0 && w[0].Offset != nil {
			rows = append(rows, [2]string{"Where", fmt.Sprintf("%s, offset %d",
				strings.Join(slices.Compact([]string{w[0].Member, *w[0].File}), ", "), *w[0].Offset)})
		}
		for _, row := range rows {
			p.hang("         "+pad(row[0], 11), row[1])
		}
	}
}

// Diff prints the roll-up and then each key.
func (p *Text) Diff(d *report.Diff) {
	p.headline(strings.ToUpper(d.Result), d.Summary)
	defer p.next()
	defer func() { _ = p.notes(d.Notes) }() // the caller reads p.Err
	if len(d.Keys.ByPrefix) == 0 {
		return
	}
	var at []string
	for _, m := range d.Keys.ComparedAt {
		at = append(at, m.Member+" at revision "+shown(m.Revision))
	}
	p.hang("", fmt.Sprintf("Compared: %s. Missing and extra are seen from %s.",
		strings.Join(at, ", "), d.Keys.ComparedAt[0].Member))
	p.blank()
	p.table("  ", prefixTable(d.Keys))
	if len(d.Keys.Differences) > 0 {
		p.blank()
	}
	p.differences(d.Keys.Differences, true)
	p.more(d.Keys.Total, len(d.Keys.Differences))
	if d.Keys.Undecided > 0 {
		p.line("Cannot tell for " + prose.Count(d.Keys.Undecided, "more key") + ".")
	}
}

func (p *Text) differences(differences []report.Difference, withObjects bool) {
	keyWidth := 0
	for _, d := range differences {
		keyWidth = max(keyWidth, min(width(d.Text()), 52))
	}
	for _, d := range differences {
		p.table("  ", [][]string{{pad(d.Kind, 9), pad(d.Text(), keyWidth), differenceText(d)}})
		const indent = "             "
		if text := objectText(d); withObjects && text != "" && len(d.Versions) > 1 {
			p.hang(indent, text)
		}
		for _, field := range d.Fields {
			if field.First != nil || field.Second != nil {
				p.hang(indent+"  ", fmt.Sprintf("%s: %s -> %s",
					field.Path, nodeText(field.First), nodeText(field.Second)))
			}
		}
		for _, version := range d.Versions {
			p.value(indent+strings.Join(version.Members, " ")+": ", version.Value)
		}
	}
}

func nodeText(node *kube.Node) string {
	if encoded, err := encodeJSON(node, ""); node != nil && err == nil {
		return string(encoded)
	}
	return "(absent)"
}

// value prints a value, if it is shown, with every line after a lead.
func (p *Text) value(lead string, value *report.Value) {
	if value == nil {
		return
	}
	for line := range strings.SplitSeq(valueText(value), "\n") {
		p.line(lead + line)
		lead = strings.Repeat(" ", width(lead))
	}
}

func valueText(value *report.Value) string {
	switch {
	case value.Object != nil:
		if text, err := yaml.Marshal(value.Object); err == nil {
			return strings.TrimSuffix(string(text), "\n")
		}
		return nodeText(value.Object)
	case value.Text != nil:
		return *value.Text
	case value.Hidden != "":
		return "(" + value.Hidden + ")"
	}
	return "(base64) " + value.Base64
}
