package report

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// FullReport is a comparison with what a reader needs who does not have the evidence.
type FullReport struct {
	*Comparison
	Tool      string
	Details   []Inspected
	Events    []*TimelineRow
	Checksums []Checksum
	Lanes     []Lane
	// TimeOf dates an entry of the log that goes furthest.
	TimeOf func(index uint64) When
}

// Checksum is the SHA-256 of one file.
type Checksum struct{ Member, File, SHA256 string }

// Lane is one member along the raft log. Indexes are 0 where unknown.
type Lane struct {
	Name      string
	Group     int // position in Comparison.Groups, or -1
	IsSuspect bool
	Runs      [][2]uint64 // the entries that its WAL holds
	Applied   uint64
	// Compacted is the entry up to which its db has erased the history.
	Compacted uint64
	// PartsAt is the entry from which it is wrong, or from which the sides differ.
	PartsAt uint64
	Terms   []TermStart
	Starts  []uint64
	// Snapshots are those it took, and Received those it got from a leader.
	Snapshots, Received []uint64
}

// TermStart is the first entry of a term.
type TermStart struct{ Index, Term uint64 }

// NewFullReport adds to a comparison. sums has the SHA-256 of each file.
func NewFullReport(
	in *incident.Incident, comparison *Comparison, sums map[*evidence.File]string, tool string, options Options,
) *FullReport {
	v, full := newView(in, options), &FullReport{Comparison: comparison, Tool: tool}
	full.Events = slices.DeleteFunc(v.events(0, 0), func(row *TimelineRow) bool { return row.Event == "snapshot" })
	for _, row := range v.loggedEvents(clock.Span{}) {
		at := slices.IndexFunc(full.Events, func(e *TimelineRow) bool { return e.bounds.IsKnown() && e.bounds.Time().After(row.at) })
		if at < 0 {
			at = len(full.Events)
		}
		full.Events = slices.Insert(full.Events, at, row.TimelineRow)
	}
	full.TimeOf = func(index uint64) When { return estimateOf(in.Clock.Entry(in.Furthest(), index)).When() }
	for _, m := range in.Members {
		full.Details, full.Lanes = append(full.Details, v.inspected(m)), append(full.Lanes, v.lane(m, comparison))
		for _, file := range m.Files.All() {
			sum := Checksum{Member: m.Name, File: v.policy.File(file.Name), SHA256: cmp.Or(sums[file], "unreadable")}
			full.Checksums = append(full.Checksums, sum)
		}
	}
	return full
}

func (v *view) lane(m *incident.Member, comparison *Comparison) Lane {
	l := Lane{Name: m.Name, Applied: m.Applied(), IsSuspect: slices.Contains(comparison.Suspects, m.Name)}
	l.Group = slices.IndexFunc(comparison.Groups, func(group []string) bool { return slices.Contains(group, m.Name) })
	if m.HasKeys() && m.DB.History.Compacted > 1 {
		l.Compacted = cmp.Or(m.Alignment().Index(m.DB.History.Compacted), m.Alignment().Start())
	}
	if m.Blame != nil {
		l.PartsAt = m.Blame.Entry.Index
	}
	isAnyoneBlamed := slices.ContainsFunc(v.Members, func(m *incident.Member) bool { return m.Blame != nil })
	for _, pair := range v.PairsOf(m) {
		if !isAnyoneBlamed && l.Group > 0 {
			l.PartsAt = cmp.Or(l.PartsAt, pair.Logs.FirstConflict, cmp.Or(pair.Split, &proof.Location{}).Index)
		}
	}
	if m.Log == nil {
		return l
	}
	for _, run := range m.Log.Runs(m.Log.CommittedTo) {
		l.Runs = append(l.Runs, [2]uint64{run.First, run.Last})
	}
	for _, stretch := range m.Log.Stretches {
		if stretch.First <= m.Log.CommittedTo && (len(l.Terms) == 0 || stretch.Term != l.Terms[len(l.Terms)-1].Term) {
			l.Terms = append(l.Terms, TermStart{stretch.First, stretch.Term})
		}
	}
	for _, event := range m.Events {
		if event.Kind == member.Started && event.Member.ID == m.Log.MemberID {
			l.Starts = append(l.Starts, event.Index)
		}
	}
	for _, snapshot := range m.Log.Snapshots {
		if snapshot.Received {
			l.Received = append(l.Received, snapshot.Index)
		} else if snapshot.Index > 0 {
			l.Snapshots = append(l.Snapshots, snapshot.Index)
		}
	}
	return l
}
