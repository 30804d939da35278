package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// Backups prints a row for each. With a limit, it leaves out the oldest of those that say nothing new.
func (p *Text) Backups(doc *report.Backups) {
	p.headline("BACKUPS", doc.Summary)
	p.blank()
	rows, leftOut := slices.Clone(doc.Backups), 0
	for i := 0; p.Limit > 0 && len(rows) > p.Limit && i < len(rows); {
		if isRoutine(rows[i], doc) {
			rows, leftOut = slices.Delete(rows, i, i+1), leftOut+1
		} else {
			i++
		}
	}
	// Long names leave no room for a reason in the row.
	const longestName = 20
	hasRoom := !slices.ContainsFunc(rows, func(b report.Backup) bool { return width(b.Name) > longestName })
	p.table("  ", backupTable(rows, doc, hasRoom))
	if leftOut > 0 {
		p.line("  ... and " + prose.Count(leftOut, "older sound one") + "; --limit 0 lists all")
	}
	p.blank()
	if !hasRoom {
		p.row("Why", reasonsOf(rows)...)
	}
	for _, b := range doc.Backups {
		for _, mark := range b.Marks {
			label := map[string]string{"restored": "Restored", "other-cluster": "Other cluster", "keys-fell": "Fall in keys"}[mark.Code]
			p.row(label, b.Name+": "+mark.Message)
		}
	}
	if doc.Key != nil {
		p.row("Key", append([]string{doc.Key.Text()}, doc.KeyHistory...)...)
	}
	if len(doc.Clusters) > 1 {
		var clusters []string
		for _, c := range doc.Clusters {
			clusters = append(clusters, fmt.Sprintf("%d: %s", c.Number, clusterText(c)))
		}
		p.row("Clusters", clusters...)
	} else if len(doc.Clusters) == 1 {
		p.row("Cluster", clusterText(doc.Clusters[0]))
	}
	p.row("Notes", doc.Notes...)
	p.end()
}

func clusterText(c report.Cluster) string {
	text := prose.Pick(len(c.Members), "member ", "members ") + prose.And(c.Members)
	if len(c.Members) == 0 {
		text = "no members recorded"
	}
	if c.ID != nil {
		text = "ID " + *c.ID + ", " + text
	}
	return text + "."
}

func isRoutine(b report.Backup, doc *report.Backups) bool {
	isChosen := slices.ContainsFunc(doc.Restore, func(r report.Restore) bool { return r.Backup != nil && *r.Backup == b.Name })
	isInDoubt := b.Ground == backup.Disagrees || b.Ground == backup.Unread
	hasChanged := b.KeyChanged != nil && *b.KeyChanged
	return b.Status != backup.Bad && !isInDoubt && !isChosen && !hasChanged && len(b.Marks) == 0
}

// reasonsOf words those of the backups that are not simply sound, once for each run that shares one.
func reasonsOf(backups []report.Backup) (texts []string) {
	for first, last := 0, 0; first < len(backups); first = last + 1 {
		b := backups[first]
		for last = first; last+1 < len(backups) && backups[last+1].Reason == b.Reason; {
			last++
		}
		if b.Ground != backup.HasNoWitness {
			texts = append(texts, strings.Join(slices.Compact([]string{b.Name, backups[last].Name}), " to ")+": "+b.Reason+".")
		}
	}
	return texts
}

func backupTime(b report.Backup) string {
	stamp := cmp.Or(b.EstimatedTime, b.NamedTime)
	if stamp == nil {
		return ""
	}
	text := strings.NewReplacer("T", " ", "Z", "").Replace(*stamp)
	if b.EstimatedTime != nil && b.TimeError == nil {
		return ">=" + text
	}
	return text
}

func backupTable(backups []report.Backup, doc *report.Backups, withReasons bool) [][]string {
	rows := [][]string{{"backup", "time (UTC)", "cluster", "revision", "size", "keys", "key", "status"}}
	hasTimes := false
	for _, b := range backups {
		when, key, status := backupTime(b), "?", string(b.Status)
		if b.HoldsKey != nil {
			key = map[bool]string{true: "rev " + shown(b.KeyRevision), false: "no"}[*b.HoldsKey]
		}
		if hasTimes = hasTimes || when != ""; b.Status == backup.Bad {
			status = "BAD"
		}
		if withReasons {
			status += ": " + b.Reason
		}
		rows = append(rows, []string{
			b.Name, cmp.Or(when, "-"), shown(b.Cluster), shown(b.Revision), prose.Size(b.Size), shown(b.LiveKeys), key, status,
		})
	}
	return withoutColumns(rows, map[string]bool{"time (UTC)": !hasTimes, "cluster": len(doc.Clusters) < 2, "key": doc.Key == nil})
}

// withoutColumns drops those whose heading is set in isDropped.
func withoutColumns(rows [][]string, isDropped map[string]bool) [][]string {
	for column, heading := range slices.Backward(slices.Clone(rows[0])) {
		for i := 0; i < len(rows) && isDropped[heading]; i++ {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return rows
}
