package render

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// Rows prints the streams. Columns have fixed widths, because later rows are not known yet.
type Rows struct {
	*Text
	// NameWidth is the room for the members column.
	NameWidth int
	// HasTimes adds a column for them.
	HasTimes bool
	// FoldsRefusals counts a run of writes that the quota refused, after the first.
	FoldsRefusals bool

	heading, date string
	// isRefusing is set during a run of refusals, of which refusals counts those that are not shown.
	isRefusing  bool
	refusals    int
	lastRefused uint64
	count       int
	parted      bool
}

// section prints a title and column heads whenever the title changes.
func (r *Rows) section(title, heads string) {
	r.count++
	if r.count > 1 && title == r.heading {
		return
	}
	if r.count > 1 {
		r.blank()
	}
	r.heading = title
	if title != "" {
		r.line(title)
	}
	r.line(heads)
}

// timed puts a cell for the time before the others, if there is such a column.
func (r *Rows) timed(cell, others string) string {
	if !r.HasTimes {
		return others
	}
	return pad(cell, len("14:03:00 +59m")) + others
}

// newDay prints the date of a row if it is not that of the one before.
func (r *Rows) newDay(when report.When) {
	if date, _, _ := parts(when); r.HasTimes && date != "" && date != r.date {
		r.line(date)
		r.date = date
	}
}

// Entry prints one log entry.
func (r *Rows) Entry(row *report.EntryRow) error {
	const columns = "%7v %4v %8v  %-4v %-14v "
	title := row.Member + ": " + row.File
	// A member that refuses a write before it proposes it proposes the alarm in its place.
	isRefusal := row.Outcome == "refused under NOSPACE" || strings.HasPrefix(row.Text(), "NOSPACE alarm raised")
	if r.FoldsRefusals && r.isRefusing && isRefusal && title == r.heading {
		r.count, r.refusals, r.lastRefused = r.count+1, r.refusals+1, row.RaftIndex
		return r.Err
	}
	r.endRefusals()
	r.isRefusing = isRefusal
	r.section(title, r.timed("time (UTC)", fmt.Sprintf(columns, "entry", "term", "offset", "via", "outcome"))+"request")
	r.newDay(row.When)
	outcome, text := row.Outcome, row.Text()
	if row.Revision != nil {
		outcome = fmt.Sprintf("rev %d", *row.Revision)
	} else if row.Status != "committed" {
		outcome = strings.ToUpper(row.Status)
	}
	lead := fmt.Sprintf(columns, row.RaftIndex, row.Term, row.Offset, shown(row.ReceivedBy), outcome)
	// A row that is not wrapped can be searched for.
	r.line(r.timed(clockText(row.When), lead) + text + whoText(row.Who, row.User))
	if row.Operation != nil {
		for _, write := range row.Operation.Writes() {
			r.value("          ", write.Value)
		}
	}
	return r.Err
}

func (r *Rows) endRefusals() {
	if r.refusals > 0 {
		r.line(fmt.Sprintf("  ... and %d more refused under NOSPACE, up to entry %d; --limit 0 lists all", r.refusals, r.lastRefused))
	}
	r.isRefusing, r.refusals = false, 0
}

// Record prints one frame.
func (r *Rows) Record(row *report.RecordRow) error {
	const columns = "%10v %9v  %-10v  %-8v %10v %6v %10v"
	r.section(row.Member+": "+row.File,
		fmt.Sprintf(columns, "offset", "size", "type", "crc", "index", "term", "commit"))
	r.line(fmt.Sprintf(columns, row.Offset, row.Size, row.Type, row.CRC,
		shown(row.RaftIndex), shown(row.Term), shown(row.Commit)))
	return r.Err
}

// LogSummary prints the totals by type.
func (r *Rows) LogSummary(s *report.LogSummary) error {
	if r.endRefusals(); r.count > 0 {
		r.more(s.Total, r.count)
		r.blank()
	}
	byMember, order := map[string][]string{}, []string{}
	for _, total := range s.Totals {
		if byMember[total.Member] == nil {
			order = append(order, total.Member)
		}
		byMember[total.Member] = append(byMember[total.Member], fmt.Sprintf("%d %s (%s)",
			total.Count, total.Type, prose.Size(total.Bytes)))
	}
	for _, name := range order {
		r.hang("Totals for "+name+": ", strings.Join(byMember[name], ", "))
	}
	if s.Total == 0 {
		r.line("Nothing in the log matches.")
	}
	return r.notes(s.Notes)
}

func (p *Text) notes(notes []string) error {
	for _, note := range notes {
		p.hang("", note)
	}
	return p.Err
}

// Timeline prints one revision or event.
func (r *Rows) Timeline(row *report.TimelineRow) error {
	const columns = "%1v %8v %7v %4v  %v  %-7v "
	heads := fmt.Sprintf(columns, "", "revision", "entry", "term", pad("members", r.NameWidth), "via")
	r.section("", r.timed("time (UTC)", heads)+"what")
	r.newDay(row.When)
	if row.IsFirstDivergence && !r.parted {
		r.line("! " + strings.Repeat("-", 30) + " the members part here " + strings.Repeat("-", 30))
		r.parted = true
	}
	mark, revision := "", shown(row.Revision)
	if row.Differs {
		mark = "!"
	}
	if row.Kind == "event" || row.Kind == "log" {
		revision = ""
	}
	lead := fmt.Sprintf(columns, mark, revision, shown(row.RaftIndex),
		shown(row.Term), pad(strings.Join(row.Members, " "), r.NameWidth), shown(row.ReceivedBy))
	lead = r.timed(clockText(row.When), lead)
	switch row.Kind {
	case "log":
		r.hang(lead, "> "+row.Text)
	case "event":
		r.hang(lead, "* "+row.Text)
	case "request":
		r.hang(lead, "logged, outcome unknown: "+row.Text+whoText(report.Who{}, row.User))
	}
	for _, change := range row.Changes {
		text := change.Op + " " + change.Text()
		if change.Lease != nil {
			text += " (lease " + *change.Lease + ")"
		}
		// A row that is not wrapped can be searched for.
		r.line(lead + text + whoText(change.Who, row.User))
		r.value("          ", change.Value)
		lead = strings.Repeat(" ", width(lead))
	}
	return r.Err
}

// TimelineSummary prints where the members part.
func (r *Rows) TimelineSummary(s *report.TimelineSummary) error {
	r.more(s.Total, r.count)
	if r.count > 0 {
		r.blank()
	}
	text := prose.Count(s.Total, "row") + "."
	if s.FirstDivergence != nil {
		text += " First divergence: " + divergenceText(s.FirstDivergence)
	}
	_ = r.notes(append([]string{text}, s.Notes...)) // it stays in r.Err
	r.next()
	return r.Err
}

// Election prints the succession of holders.
func (p *Text) Election(e *report.Election) {
	switch {
	case len(e.Members) == 0:
		p.line("Cannot tell: there is no whole db to read.")
	case len(e.Leaders) == 0:
		p.line("No holder is shown under this prefix.")
	default:
		p.line(prose.Count(len(e.Leaders), "holder") + ", as seen by " + prose.And(e.Members) + ":")
		p.leaders(e.Leaders)
	}
	for _, other := range e.Disagreements {
		p.blank()
		p.line(fmt.Sprintf("DISAGREEMENT from revision %d, as seen by %s:",
			other.FromRevision, prose.And(other.Members)))
		p.leaders(other.Leaders)
	}
	_ = p.notes(e.Notes) // the caller reads p.Err
}

func (p *Text) leaders(leaders []report.Leader) {
	rows := [][]string{{"from revision", "until", "lease", "key"}}
	if len(leaders) > 0 && leaders[0].Holder != nil {
		rows[0] = []string{"from revision", "until", "Lease and holder"}
	}
	for _, leader := range leaders {
		row := []string{fmt.Sprint(leader.FromRevision), strings.Replace(shown(leader.ToRevision), "-", "now", 1)}
		if leader.HeldEarlier {
			row[0] += " or before"
		}
		switch {
		case leader.Holder != nil:
			row = append(row, leader.Text()+": "+*leader.Holder)
		case leader.Value != nil:
			row = append(row, shown(leader.Lease), leader.Text()+" = "+valueText(leader.Value))
		default:
			row = append(row, shown(leader.Lease), leader.Text())
		}
		rows = append(rows, row)
	}
	p.table("  ", rows)
}

// KeyValues prints what get found, as etcdctl does.
type KeyValues struct {
	*Text
	ValuesOnly bool
	// Verbatim writes values byte for byte, which is only safe off a terminal.
	Verbatim bool

	hasPrinted, wasObject bool
}

// Row prints one key and its value.
func (k *KeyValues) Row(row *report.KeyValue) error {
	// Without their keys, objects are a stream of YAML documents.
	isObject := row.Value != nil && row.Value.Object != nil
	if k.ValuesOnly && k.hasPrinted && (isObject || k.wasObject) {
		k.line("---")
	}
	k.hasPrinted, k.wasObject = true, isObject
	if !k.ValuesOnly && row.Salvaged {
		k.line(row.Text() + " (salvaged: may be stale)")
	} else if !k.ValuesOnly {
		k.line(row.Text())
	}
	switch value := row.Value; {
	case value == nil:
	case k.Verbatim && value.Text != nil:
		k.raw(*value.Text + "\n")
	case k.Verbatim && value.Base64 != "":
		decoded, _ := base64.StdEncoding.DecodeString(value.Base64)
		k.raw(string(decoded) + "\n")
	default:
		k.value("", value)
	}
	return k.Err
}
