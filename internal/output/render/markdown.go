package render

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// issueLimit is the most characters that GitHub takes in an issue. Bytes are counted, to be safe.
const issueLimit = 65536

// Markdown prints a comparison for a GitHub issue, with as many rows in each list as fit.
func Markdown(out io.Writer, a *report.FullReport) error {
	var m markdown
	for rows, longest := 256, 2000; ; rows, longest = rows/2, max(longest*3/4, 100) {
		m = markdown{rows: rows, longest: longest}
		m.document(a)
		if m.Len() <= issueLimit || rows == 0 {
			break
		}
	}
	text := m.String()
	if len(text) > issueLimit {
		text = text[:strings.LastIndexByte(text[:issueLimit], '\n')+1]
	}
	_, err := io.WriteString(out, text)
	return err
}

type markdown struct {
	strings.Builder
	rows, longest int
}

var (
	// Anything else could become markup, a link, a mention or an emoji, and goes in a code span.
	plainWord = regexp.MustCompile(`^\(?([A-Za-z0-9]+([-',][A-Za-z0-9]+)*|[0-9.]+|-)?\)?[.,:;]?\)?$`)
	backticks = regexp.MustCompile("`+")
)

// inline makes text safe anywhere in a line, a table cell included.
func (m *markdown) inline(text string) string {
	if runes := []rune(text); len(runes) > m.longest {
		text = string(runes[:m.longest]) + " (cut)"
	}
	words := strings.Split(redact.Defuse(strings.NewReplacer("\n", " ", "\t", " ").Replace(text)), " ")
	var out []string
	for i := 0; i < len(words); i++ {
		if plainWord.MatchString(words[i]) && !strings.HasPrefix(strings.ToUpper(words[i]), "GH-") {
			out = append(out, words[i])
			continue
		}
		core := strings.TrimRight(words[i], ".,;:)")
		if strings.HasPrefix(core, "(") || core == "" {
			core = words[i]
		}
		out = append(out, code(core)+words[i][len(core):])
	}
	return strings.Join(out, " ")
}

func code(text string) string {
	fence := "`"
	for _, run := range backticks.FindAllString(text, -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

func (m *markdown) paragraph(label, text string) {
	if text != "" {
		fmt.Fprintf(&m.Builder, "**%s** %s\n\n", label, m.inline(text))
	}
}

func (m *markdown) list(label string, items []string) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(&m.Builder, "**%s**\n\n", label)
	for _, item := range items[:min(len(items), max(m.rows, 4))] {
		fmt.Fprintf(&m.Builder, "- %s\n", m.inline(item))
	}
	m.WriteString("\n")
}

// table prints rows, of which the first is the heading; total is how many there are in all.
func (m *markdown) table(title string, rows [][]string, total int) {
	if len(rows) < 2 {
		return
	}
	if title != "" {
		fmt.Fprintf(&m.Builder, "### %s\n\n", title)
	}
	listed := min(len(rows)-1, max(m.rows, 1))
	for i, row := range rows[:listed+1] {
		for _, cell := range row {
			// In a table a bar ends the cell even inside a code span, and a backslash before it would undo its escape.
			fmt.Fprintf(&m.Builder, "| %s ",
				strings.ReplaceAll(m.inline(strings.ReplaceAll(cell, `\|`, `\x5c|`)), "|", `\|`))
		}
		m.WriteString("|\n")
		if i == 0 {
			m.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	if left := max(total, len(rows)-1) - listed; left > 0 {
		fmt.Fprintf(&m.Builder, "\nAnd %d more.\n", left)
	}
	m.WriteString("\n")
}

func (m *markdown) document(a *report.FullReport) {
	fmt.Fprintf(&m.Builder, "## %s: %s\n\n", verdictWord(a.Verdict), m.inline(prose.Sentences(
		a.Summary, beganText(a.FirstDivergence), a.Advice, a.ReachIfUnfaulted())))
	m.table("", memberTable(a.Members), 0)
	m.paragraph("First divergence:", divergenceText(a.FirstDivergence))
	m.paragraph("Data as of:", prose.Sentences(asOfTexts(a.Members)...))
	for _, f := range a.Findings[:min(len(a.Findings), max(m.rows, 4))] {
		fmt.Fprintf(&m.Builder, "### %s: `%s`\n\n%s\n\n", f.Severity, f.Code, m.inline(findingMessage(f)))
		for _, row := range findingRows(f) {
			m.paragraph(row[0]+":", row[1])
		}
		if f.Severity == "error" {
			m.table("", witnessTable(f.Witnesses), 0)
		}
	}
	m.table("Entries around the first divergence", aroundTable(a.Comparison), 0)
	m.table("Keys", prefixTable(a.Keys), 0)
	m.paragraph("Keys:", keysText(a.Keys))
	m.list("Objects that differ", impactTexts(a.Keys.Impact))
	m.table("", keyTable(a.Keys), a.Keys.Total)
	m.WriteString("### Coverage\n\n")
	m.list("Checked", a.Checked)
	m.list("Not checked", a.NotChecked)
	m.list("Notes", a.Notes)
	if a.CrossCheck != nil {
		m.paragraph("Check it yourself:", *a.CrossCheck)
	}
	m.WriteString("<details><summary>Facts, events and checksums</summary>\n\n")
	m.table("Members", factsTable(a.Details), 0)
	m.table("Membership by store", membershipTable(a.Details), 0)
	m.table("Events", eventTable(a.Events), 0)
	m.table("Evidence", checksumTable(a), 0)
	fmt.Fprintf(&m.Builder, "</details>\n\nMade by %s.", m.inline(a.Tool))
	if !slices.ContainsFunc(a.Members, func(m report.Member) bool { return m.EtcdVersion != nil }) {
		m.WriteString(" No file records etcd's patch release; please add it, and the upgrade history.")
	}
	m.WriteString("\n")
}

func keyTable(keys report.Keys) [][]string {
	rows := [][]string{{"key", "how", "where", "object"}}
	for _, d := range keys.Differences {
		details := []string{objectText(d)}
		for _, field := range d.Fields {
			if field.First != nil || field.Second != nil {
				details = append(details, fmt.Sprintf("%s: %s -> %s;",
					field.Path, nodeText(field.First), nodeText(field.Second)))
			}
		}
		for _, version := range d.Versions {
			if version.Value != nil {
				details = append(details,
					strings.Join(version.Members, " ")+": "+redact.Printable(valueText(version.Value)))
			}
		}
		rows = append(rows, []string{d.Text(), d.Kind, differenceText(d), prose.Sentences(details...)})
	}
	return rows
}
