package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// parts returns "2026-03-09", "14:03:00" and "3 s"; or three empty strings.
func parts(when report.When) (date, clock, off string) {
	if when.Time == nil {
		return "", "", ""
	}
	at, _ := time.Parse(time.RFC3339, *when.Time)
	// Leaving out the fraction of a second adds to the error.
	total := time.Duration(*when.TimeError*float64(time.Second)) + time.Duration(at.Nanosecond())
	if *when.TimeError > 0 {
		off = prose.Duration(total)
	}
	return at.Format(time.DateOnly), at.Format(time.TimeOnly), off
}

// timeText returns "2026-03-09 14:03:00 UTC (±3 s)", or "".
func timeText(when report.When) string {
	date, clock, off := parts(when)
	switch {
	case date == "":
		return ""
	case off == "":
		return date + " " + clock + " UTC"
	}
	return date + " " + clock + " UTC (±" + off + ")"
}

// clockText returns "14:03:00 ±3s", for a column under a date.
func clockText(when report.When) string {
	_, clock, off := parts(when)
	switch number, unit, _ := strings.Cut(off, " "); {
	case clock == "":
		return "-"
	case off == "":
		return clock
	default:
		return clock + " ±" + number + unit[:1]
	}
}

// beganText completes a verdict.
func beganText(d *report.Divergence) string {
	if d == nil || d.EstimatedTime == nil {
		return ""
	}
	return "It began at " + timeText(d.When()) + "."
}

// asOfTexts dates each member's newest revision, once for all that have the same time.
func asOfTexts(members []report.Member) (texts []string) {
	var times []string
	names := map[string][]string{}
	backups := slices.DeleteFunc(slices.Clone(members), func(m report.Member) bool { return !m.IsBackup() || m.EstimatedTime == nil })
	widest := map[string]float64{}
	for _, m := range members {
		if m.EstimatedTime != nil {
			widest[*m.EstimatedTime] = max(widest[*m.EstimatedTime], *m.TimeError)
		}
	}
	isSeries := len(backups) > 3
	if isSeries {
		byTime := func(a, b report.Member) int { return strings.Compare(*a.EstimatedTime, *b.EstimatedTime) }
		texts = []string{fmt.Sprintf("%s to %s on %d backups.",
			timeText(slices.MinFunc(backups, byTime).When()), timeText(slices.MaxFunc(backups, byTime).When()), len(backups))}
	}
	for _, m := range members {
		if m.EstimatedTime != nil && (!isSeries || !m.IsBackup()) {
			text := timeText(report.When{Time: m.EstimatedTime, TimeError: new(widest[*m.EstimatedTime])})
			if names[text] == nil {
				times = append(times, text)
			}
			names[text] = append(names[text], m.Name)
		}
	}
	for _, text := range times {
		texts = append(texts, text+" on "+prose.And(names[text])+".")
	}
	return texts
}

func userText(user string, match query.Match) string {
	return map[query.Match]string{query.Likely: "probably ", query.Ambiguous: "perhaps "}[match] + user
}

// whoText returns " [by dara; manager kubectl; etcd user root]", or "".
func whoText(who report.Who, etcdUser *string) string {
	var clauses []string
	if who.KubernetesUser != "" {
		clauses = append(clauses, userText("by "+who.KubernetesUser, who.UserMatch))
	}
	if who.Manager != "" {
		clauses = append(clauses, "manager "+who.Manager)
	}
	if etcdUser != nil {
		clauses = append(clauses, "user "+*etcdUser)
	}
	if len(clauses) == 0 {
		return ""
	}
	return " [" + strings.Join(clauses, "; ") + "]"
}
