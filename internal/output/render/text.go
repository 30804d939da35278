package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

const (
	pageWidth  = 100
	labelWidth = 18
)

var width = (&runewidth.Condition{}).StringWidth

// Text writes text for a terminal of 100 columns.
type Text struct {
	Out   io.Writer
	Color bool
	// Limit shortens the lists that a document has whole; 0 means all.
	Limit int
	// Next is the command with which a report ends, or "".
	Next string
	// Err is the first failure to write.
	Err error
}

func (p *Text) raw(text string) {
	if p.Err == nil {
		_, p.Err = io.WriteString(p.Out, text)
	}
}

func (p *Text) line(text string) { p.raw(redact.Defuse(strings.TrimRight(text, " ")) + "\n") }

func (p *Text) blank() { p.raw("\n") }

// headline prints the verdict and what follows it.
func (p *Text) headline(word, rest string) {
	lines := wrap(word+": "+rest, pageWidth)
	if p.Color {
		color := map[string]string{"CONSISTENT": "32", "SAME": "32", "INCONCLUSIVE": "33", "PLAN": "39", "DELETED": "39", "BACKUPS": "39", "USAGE": "39"}[word]
		if color == "" {
			color = "31"
		}
		p.raw("\x1b[1;" + color + "m" + word + "\x1b[0m")
		lines[0] = lines[0][len(word):]
	}
	for _, line := range lines {
		p.line(line)
	}
}

// hang prints text after a lead, and aligns its later lines under the first.
func (p *Text) hang(lead, text string) {
	for _, line := range wrap(text, max(pageWidth-width(lead), 30)) {
		p.line(lead + line)
		lead = strings.Repeat(" ", width(lead))
	}
}

// row prints labelled paragraphs, and nothing if they are all empty.
func (p *Text) row(label string, paragraphs ...string) {
	for _, paragraph := range paragraphs {
		if paragraph != "" {
			if width(label) > pageWidth/3 {
				p.line(label)
				label = ""
			}
			p.hang(pad(label+" ", labelWidth), paragraph)
			label = ""
		}
	}
}

// table aligns all columns but the last, which wraps.
func (p *Text) table(indent string, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			// One long key must not push every row off the screen.
			widths[i] = max(widths[i], min(width(cell), 60))
		}
	}
	for _, row := range rows {
		lead := indent
		for i, cell := range row[:len(row)-1] {
			lead += pad(cell, widths[i]) + "  "
		}
		if last := row[len(row)-1]; width(lead) > pageWidth-12 && width(lead+last) > pageWidth && width(last) > 12 {
			p.line(lead)
			p.hang(indent+"    ", last)
		} else if width(lead+last) <= pageWidth || width(last) <= 12 {
			p.line(lead + last)
		} else {
			for _, line := range wrap(last, pageWidth-width(lead)) {
				p.line(lead + line)
				lead = strings.Repeat(" ", width(lead))
			}
		}
	}
}

func pad(text string, to int) string { return text + strings.Repeat(" ", max(0, to-width(text))) }

// wrap breaks text at spaces. A word that is too long, such as a key, stays whole so that it can be copied.
func wrap(text string, to int) []string {
	if len(text) <= to {
		return []string{text}
	}
	var lines []string
	line := ""
	for i, word := range strings.Split(text, " ") {
		if i > 0 && width(line)+1+width(word) > to {
			lines, line = append(lines, line), word
		} else if i > 0 {
			line += " " + word
		} else {
			line = word
		}
	}
	return append(lines, line)
}

// shown returns "-" for what is not known.
func shown[T int | int64 | uint32 | uint64 | string](value *T) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value)
}

func (p *Text) more(total, listed int) {
	if total > listed {
		p.line(fmt.Sprintf("  ... and %d more; --limit 0 lists all", total-listed))
	}
}

// end closes a report.
func (p *Text) end() {
	p.line("No input file was changed.")
	p.next()
}

// next keeps the command on one line, to be copied.
func (p *Text) next() {
	if p.Next != "" {
		p.line("Next: " + p.Next)
	}
}
