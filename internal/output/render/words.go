package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// The phrases here are shared by the text, Markdown and HTML forms of a comparison.

func verdictWord(verdict diagnose.Verdict) string { return strings.ToUpper(string(verdict)) }

func memberTable(members []report.Member) [][]string {
	rows := [][]string{{"member", "id", "applied", "revision", "keys", "db file", "db matches its log"}}
	for _, m := range members {
		name := m.Name
		if m.IsLearner != nil && *m.IsLearner {
			name += " (learner)"
		}
		db := m.DB
		if db == "damaged" || db == "missing" {
			db = strings.ToUpper(db)
		}
		rows = append(rows, []string{
			name, shown(m.MemberID), shown(m.ConsistentIndex),
			shown(m.Revision), shown(m.LiveKeys), db, walCheckText(m),
		})
	}
	return rows
}

func walCheckText(m report.Member) string {
	check, span := m.WALCheck, ""
	if check.FirstIndex != nil {
		span = fmt.Sprintf(", entries %d-%d", *check.FirstIndex, *check.LastIndex)
	}
	switch peers := check.WithPeers; {
	case check.Result == report.Mismatch && check.FaultIndex != nil:
		return fmt.Sprintf("NO, from entry %d", *check.FaultIndex)
	case check.Result == report.Mismatch:
		return "NO"
	case check.Result == report.Match:
		return "yes" + span
	case peers != nil && !peers.Fits:
		return "NO, by a peer's log"
	case check.Result == report.Partial && check.IsWholeLog() && !check.HasManyOpen():
		return "yes" + span + " (all)"
	case check.Result == report.Partial && span != "":
		return "in part" + span
	case peers != nil:
		return "fits a peer's log"
	case check.Result == report.Partial:
		return "cannot tell"
	case m.Revision != nil && m.DB == "sound":
		return "no log"
	}
	return "cannot tell"
}

func divergenceText(d *report.Divergence) string {
	if d == nil {
		return ""
	}
	if !d.Exact {
		where, why := fmt.Sprintf("at or before revision %d.", d.Revision), "The evidence does not show the exact one."
		if d.EarliestRevision != nil {
			where = fmt.Sprintf("between revisions %d and %d.", *d.EarliestRevision, d.Revision)
		}
		if d.SearchLimit != nil {
			why = diagnose.LimitText(*d.SearchLimit)
		}
		return where + " " + why
	}
	text := fmt.Sprintf("revision %d", d.Revision)
	if d.RaftIndex != nil {
		text += fmt.Sprintf(", entry %d", *d.RaftIndex)
	}
	if d.Key != nil {
		text += ": " + d.Key.Text()
	}
	if d.Object != nil {
		text += " (" + *d.Object + ")"
	}
	return text
}

func betweenText(c *report.Comparison) string {
	if len(c.BetweenBackups) == 0 {
		return ""
	}
	return "It first shows between " + prose.And(c.BetweenBackups) + "."
}

func bugText(bug *diagnose.KnownBug) string {
	if bug == nil {
		return ""
	}
	text := fmt.Sprintf("This fits %s (%s): %s. Fixed in %s.", bug.Issue, bug.Releases, bug.Summary, bug.FixedIn)
	if len(bug.Ran) > 0 {
		text += " The log shows etcd " + prose.And(bug.Ran) + ", which has it."
	}
	return text
}

func ruledOutText(bug *diagnose.KnownBug) string {
	if bug == nil {
		return ""
	}
	return fmt.Sprintf("%s (%s) looks like this, but the log shows etcd %s.", bug.Issue, bug.Releases, prose.And(bug.Ran))
}

// findingRows returns the labelled parts of a finding that are not empty.
func findingRows(f diagnose.Finding) [][2]string {
	var rows [][2]string
	for _, row := range [][2]string{
		{"Proof", f.Proof}, {"By hand", strings.Join(f.Contradiction, " ")}, {"Inferred", f.Inferred},
		{"Known bug", bugText(f.KnownBug)}, {"Ruled out", ruledOutText(f.RuledOut)},
		{"Effect", f.Consequences}, {"Next", f.Next},
	} {
		if row[1] != "" {
			rows = append(rows, row)
		}
	}
	return rows
}

// findingMessage names the members where the message itself does not.
func findingMessage(f diagnose.Finding) string {
	if len(f.Members) == 0 || strings.Contains(f.Message, f.Members[0]) || f.Severity == diagnose.Error {
		return f.Message
	}
	return f.Message + " (On " + prose.Names(f.Members) + ".)"
}

func witnessTable(witnesses []diagnose.Witness) [][]string {
	rows := [][]string{{"member", "file", "offset", "revision", "entry"}}
	for _, w := range witnesses {
		rows = append(rows, []string{w.Member, shown(w.File), shown(w.Offset), shown(w.Revision), shown(w.RaftIndex)})
	}
	return rows
}

func keysText(keys report.Keys) string {
	if len(keys.ComparedAt) < 2 {
		if keys.HeadAgainstHead == nil || *keys.HeadAgainstHead == 0 {
			return ""
		}
		return fmt.Sprintf("Head against head, which includes lag, %s %s.",
			prose.Count(*keys.HeadAgainstHead, "key"), prose.Pick(*keys.HeadAgainstHead, "differs", "differ"))
	}
	at := "Head against head"
	if keys.RaftIndex != nil {
		at = fmt.Sprintf("At entry %d", *keys.RaftIndex)
	}
	text := fmt.Sprintf("%s, seen from %s: %d missing, %d extra, %d with other values, %d off in revision only.",
		at, keys.ComparedAt[0].Member, keys.Missing, keys.Extra, keys.Different, keys.RevisionOnly)
	if keys.Undecided > 0 {
		text += fmt.Sprintf(" Cannot tell for %d.", keys.Undecided)
	}
	if keys.HeadAgainstHead != nil && *keys.HeadAgainstHead != keys.Total {
		text += fmt.Sprintf(" Head against head, %d differ.", *keys.HeadAgainstHead)
	}
	return text
}

func prefixTable(keys report.Keys) [][]string {
	rows := [][]string{{"prefix", "missing", "extra", "other value", "revision only"}}
	for _, p := range keys.ByPrefix {
		if p.Prefix == "" {
			p.Prefix = "(no prefix)"
		}
		rows = append(rows, []string{
			p.Prefix, fmt.Sprint(p.Missing), fmt.Sprint(p.Extra), fmt.Sprint(p.Different), fmt.Sprint(p.RevisionOnly),
		})
	}
	return rows
}

// nameList is the shortest way to name members, for a table.
func nameList(names []string) string {
	if len(names) > 5 {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return strings.Join(names, " ")
}

// differenceText says how a key differs, after the key itself.
func differenceText(d report.Difference) string {
	var parts []string
	if len(d.MissingOn) > 0 {
		parts = append(parts, "not on "+nameList(d.MissingOn))
	}
	if len(d.Versions) > 1 {
		for _, version := range d.Versions {
			parts = append(parts, fmt.Sprintf("%s: rev %d", nameList(version.Members), version.ModRevision))
		}
	}
	if len(d.UnknownOn) > 0 {
		parts = append(parts, "unknown on "+nameList(d.UnknownOn))
	}
	return strings.Join(parts, "; ")
}

// objectText names a differing object and its fields.
func objectText(d report.Difference) string {
	if d.Object == nil {
		return ""
	}
	var paths []string
	for _, field := range d.Fields {
		paths = append(paths, field.Path)
	}
	if len(paths) == 0 {
		return *d.Object
	}
	return *d.Object + ": " + strings.Join(paths, ", ")
}

func aroundTable(c *report.Comparison) [][]string {
	rows := [][]string{{"entry", "term", "request"}}
	for _, m := range c.Members {
		rows[0] = append(rows[0], m.Name)
	}
	for _, row := range c.Around {
		rows = append(rows,
			append([]string{fmt.Sprint(row.RaftIndex), fmt.Sprint(row.Term), row.Request}, row.Outcomes...))
	}
	isSpare := map[string]bool{}
	for _, m := range c.Members {
		isSpare[m.Name] = m.IsBackup() && len(c.Members) > 5 && !slices.Contains(c.BetweenBackups, m.Name)
	}
	return withoutColumns(rows, isSpare)
}

// factsTable holds what maintainers ask a reporter for, with one row per member.
func factsTable(members []report.Inspected) [][]string {
	rows := [][]string{
		{
			"member", "cluster", "version", "term", "commit",
			"compacted", "auth", "leases", "alarms", "db size", "in use",
		},
	}
	for _, m := range members {
		var alarms []string
		for _, alarm := range m.Alarms {
			alarms = append(alarms, alarm.Type)
		}
		rows = append(rows, []string{
			m.Name, shown(m.ClusterID), shown(cmp.Or(m.EtcdVersion, m.ClusterVersion)),
			shown(m.Term), shown(m.CommitIndex), shown(m.CompactRevision),
			authText(m), shown(m.LeaseCount), orNone(alarms), sizeText(m.DBSize), sizeText(m.DBInUse),
		})
	}
	return rows
}

func membershipTable(members []report.Inspected) [][]string {
	rows := [][]string{{"member", "store", "voters", "learners"}}
	for _, m := range members {
		for _, store := range m.Membership {
			rows = append(rows, []string{m.Name, store.Store, orNone(store.Voters), orNone(store.Learners)})
		}
	}
	return rows
}

func eventTable(events []*report.TimelineRow) [][]string {
	rows := [][]string{{"time", "entry", "revision", "event", "in the log of"}}
	for _, event := range events {
		rows = append(rows,
			[]string{
				cmp.Or(timeText(event.When), "-"), shown(event.RaftIndex), shown(event.Revision), event.Text, strings.Join(event.Members, " "),
			})
	}
	return rows
}

func checksumTable(a *report.FullReport) [][]string {
	rows := [][]string{{"member", "file", "entries", "SHA-256"}}
	for _, sum := range a.Checksums {
		entries := "-"
		for _, m := range a.Details {
			for _, file := range m.Files {
				if m.Name == sum.Member && file.Name == sum.File {
					entries = indexesText(file)
				}
			}
		}
		rows = append(rows, []string{sum.Member, sum.File, entries, sum.SHA256})
	}
	return rows
}

func indexesText(file report.File) string {
	switch {
	case file.FirstIndex != nil:
		return fmt.Sprintf("%d-%d", *file.FirstIndex, *file.LastIndex)
	case file.LastIndex != nil:
		return fmt.Sprintf("at %d", *file.LastIndex)
	}
	return "-"
}

func authText(m report.Inspected) string {
	switch {
	case m.Auth == nil:
		return "-"
	case m.Auth.Enabled:
		return "on, revision " + shown(m.AuthRevision)
	}
	return "off"
}

func sizeText(size *int64) string {
	if size == nil {
		return "-"
	}
	return prose.Size(*size)
}

func orNone(words []string) string {
	if len(words) == 0 {
		return "none"
	}
	return strings.Join(words, " ")
}
