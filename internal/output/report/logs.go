package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// LogNotes says what was made of the logs: whose each is, and how much was skipped.
func LogNotes(in *incident.Incident, zone *time.Location, policy *redact.Policy) []string {
	logs := in.Logs
	text := fmt.Sprintf("Logs: read %s in %s, and skipped %s that told nothing.",
		prose.Count(logs.Lines, "line"), prose.Count(logs.Files, "file"), prose.Count(logs.Skipped, "line"))
	isOwned := map[*testimony.Run]bool{}
	for _, m := range in.Where(func(m *incident.Member) bool { return len(m.Runs) > 0 }) {
		for _, run := range m.Runs {
			isOwned[run] = true
		}
		name := m.Name
		if version := m.LoggedVersion(); version != "" {
			name += " (etcd " + version + ")"
		}
		text += fmt.Sprintf(" Of %s: %s.", name, pathsOf(m.Runs, policy))
	}
	if strays := slices.DeleteFunc(slices.Clone(logs.Runs), func(run *testimony.Run) bool { return isOwned[run] }); len(strays) > 0 {
		text += " Not used, as nothing shows them to be of these members: lines in " + pathsOf(strays, policy) + "."
	}
	if logs.Audit.Len() > 0 {
		text += " The audit log has " + prose.Count(logs.Audit.Len(), "accepted write") + "."
	}
	notes := []string{text}
	if logs.Dropped > 0 {
		notes = append(notes, "The logs told more than is kept, so the oldest "+prose.Count(logs.Dropped, "line")+" went unused.")
	}
	byZone := map[time.Duration][]*testimony.Run{}
	for _, run := range logs.Runs {
		if run.HasLocalTimes {
			byZone[run.East] = append(byZone[run.East], run)
		}
	}
	for _, east := range slices.Sorted(maps.Keys(byZone)) {
		name := zone.String()
		if east != 0 {
			name = time.Time{}.In(time.FixedZone("", int(east.Seconds()))).Format("UTC-07:00") + ", which fits the starts in the WAL"
		}
		notes = append(notes, "The times in "+pathsOf(byZone[east], policy)+" have no zone, and were read as "+name+".")
	}
	return notes
}

func pathsOf(runs []*testimony.Run, policy *redact.Policy) string {
	var paths []string
	for _, run := range runs {
		paths = append(paths, run.Path)
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	return prose.Some(policy.Names(redact.Path, paths[:min(len(paths), 4)]), len(paths))
}

// loggedRow is a row of the timeline that has a time and no place in the raft log.
type loggedRow struct {
	at time.Time
	*TimelineRow
}

// loggedEvents lists what the members' logs say happened in a span.
func (v *view) loggedEvents(span clock.Span) (rows []loggedRow) {
	owners := map[*testimony.Run]*incident.Member{}
	for _, m := range v.Members {
		for _, run := range m.Runs {
			owners[run] = cmp.Or(owners[run], m)
		}
	}
	elections := map[[2]uint64]*TimelineRow{}
	type happening struct {
		m    *incident.Member
		kind testimony.EventKind
		at   time.Time
	}
	// One log may be given in two forms.
	firstPath := map[happening]string{}
	for _, event := range v.Logs.Events {
		at := event.Time.Truncate(time.Millisecond)
		m, exactly := owners[event.Run], clock.Bounds{Earliest: at, Latest: at}
		if m == nil || !span.Holds(exactly) {
			continue
		}
		same := happening{m, event.Kind, at.Truncate(time.Second).UTC()}
		if firstPath[same] = cmp.Or(firstPath[same], event.Run.Path); firstPath[same] != event.Run.Path {
			continue
		}
		// Every member logs an election, and logs it again when it starts.
		election := [2]uint64{event.Term, event.Leader}
		if known := elections[election]; known != nil && event.Kind == testimony.Elected {
			if !slices.Contains(known.Members, m.Name) {
				known.Members = append(known.Members, m.Name)
				slices.Sort(known.Members)
			}
			continue
		}
		row := &TimelineRow{
			Kind: "log", Members: []string{m.Name}, Term: prose.Known(event.Term), Changes: []Change{},
			Event: string(event.Kind), Text: v.loggedText(m, event), When: whenOf(exactly),
		}
		rows, elections[election] = append(rows, loggedRow{event.Time, row}), row
	}
	return rows
}

func (v *view) loggedText(m *incident.Member, e testimony.Event) string {
	switch e.Kind {
	case testimony.Started:
		return prose.Sentences(m.Name, "began to start etcd", e.Run.Version)
	case testimony.Stopped:
		return m.Name + " began to shut down"
	case testimony.Crashed:
		return m.Name + " had crashed or been killed: its log shows no shutdown"
	case testimony.Elected:
		return fmt.Sprintf("%s was elected leader for term %d", v.nameOf(e.Leader), e.Term)
	case testimony.SlowDisk:
		text := fmt.Sprintf("%s had a slow disk: %s", m.Name, prose.Count(e.Count, "warning"))
		if e.Count > 1 {
			text += " in " + prose.Duration(e.Until.Sub(e.Time))
		}
		return text + ", of up to " + e.Longest.Round(time.Millisecond).String()
	default:
		return m.Name + " died: " + v.policy.LogLine(e.Run.Fatal.Text)
	}
}
