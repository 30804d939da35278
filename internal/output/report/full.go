package report

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// FullReport is a comparison with what a reader needs who does not have the evidence.
type FullReport struct {
	*Comparison
	Tool      string
	Details   []Inspected
	Events    []*TimelineRow
	Checksums []Checksum
	Lanes     []Lane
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
	Terms   []Mark
	Starts  []uint64
	// Snapshots are those it took, and Received those it got from a leader.
	Snapshots, Received []uint64
}

// Mark is the first entry of a term.
type Mark struct{ Index, Term uint64 }

// FullReport reads every file once more, for its checksum.
func (b *Builder) FullReport(comparison *Comparison, tool string) (*FullReport, error) {
	a := &FullReport{Comparison: comparison, Tool: tool}
	a.Events = slices.DeleteFunc(b.events(TimelineFilter{}), func(row *TimelineRow) bool { return row.Event == "snapshot" })
	sums, err := b.SumFiles(b.Ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range b.Members {
		a.Details, a.Lanes = append(a.Details, b.inspected(m)), append(a.Lanes, b.lane(m, comparison))
		for _, file := range m.Files.All() {
			a.Checksums = append(a.Checksums, Checksum{Member: m.Name, File: b.Policy.File(file.Name), SHA256: sums[file]})
		}
	}
	return a, nil
}

func (b *Builder) lane(m *member.Member, comparison *Comparison) Lane {
	l := Lane{Name: m.Name, Applied: m.Applied(), IsSuspect: slices.Contains(comparison.Suspects, m.Name)}
	l.Group = slices.IndexFunc(comparison.Groups, func(group []string) bool { return slices.Contains(group, m.Name) })
	if m.HasKeys() && m.DB.History.Compacted > 1 {
		timeline := &m.Best().Alignment
		l.Compacted = cmp.Or(timeline.Index(m.DB.History.Compacted), timeline.Start)
	}
	if blame := b.Blame[m]; blame != nil {
		l.PartsAt = blame.Index
	}
	for _, pair := range b.Pairs {
		if len(b.Blame) == 0 && pair.Has(m) && l.Group > 0 {
			if l.PartsAt = cmp.Or(l.PartsAt, pair.Logs.FirstConflict); l.PartsAt == 0 && pair.Split != nil {
				l.PartsAt = pair.Split.Index
			}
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
			l.Terms = append(l.Terms, Mark{stretch.First, stretch.Term})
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
