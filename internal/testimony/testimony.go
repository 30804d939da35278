package testimony

import (
	"slices"
	"time"
)

// Testimony is what was learned from all logs.
type Testimony struct {
	// Runs, Events and Marks are in order of time.
	Runs   []*Run
	Events []Event
	Marks  []Mark
	Audit  Audit

	Files int
	// Lines counts all that are not blank, and Skipped those that told nothing.
	Lines, Skipped int64
	// Dropped counts the events, marks and requests that made room for newer ones.
	Dropped int
}

// MoveToZone reads a file's times, which state no zone and were taken for UTC, as that far east of it.
func (t *Testimony) MoveToZone(path string, east time.Duration) {
	isMoved := func(run *Run) bool { return run.Path == path && run.HasLocalTimes }
	move := func(run *Run, times ...*time.Time) {
		for _, at := range times {
			if isMoved(run) && !at.IsZero() {
				*at = at.Add(-east)
			}
		}
	}
	for _, run := range t.Runs {
		if move(run, &run.Began); run.Fatal != nil {
			move(run, &run.Fatal.Time)
		}
		if isMoved(run) {
			run.East += east
		}
	}
	for i := range t.Events {
		move(t.Events[i].Run, &t.Events[i].Time, &t.Events[i].Until)
	}
	for i := range t.Marks {
		move(t.Marks[i].Run, &t.Marks[i].Time)
	}
	slices.SortStableFunc(t.Runs, func(a, b *Run) int { return a.Began.Compare(b.Began) })
	slices.SortStableFunc(t.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	slices.SortStableFunc(t.Marks, func(a, b Mark) int { return a.Time.Compare(b.Time) })
}

// Run is one life of an etcd process, or the part of it that a file holds. What no line says is zero.
type Run struct {
	Path                string
	MemberID, ClusterID uint64
	Name, Version       string
	// Began is the time of its first line that told something.
	Began time.Time
	// Commit and LastIndex are where its raft log stood at the start, if HasPosition is set.
	Commit, LastIndex uint64
	HasPosition       bool
	Fatal             *Fatal
	// Quota is that of the backend in bytes, and negative if it is turned off.
	Quota int64
	// HasLocalTimes is set if its times state no zone. East is what MoveToZone has made of that.
	HasLocalTimes bool
	East          time.Duration

	hasStart, hasStopped bool
	// isEtcd is false as long as its lines could be those of any Go program.
	isEtcd bool
	// Until it has caught up, a member applies entries long after they were committed.
	isStarting  bool
	catchesUpBy time.Time
	last        time.Time // of its lines
	// slow is the run of warnings that the next one may join.
	slow *Event
}

// Fatal is the line with which a Run died.
type Fatal struct {
	Time time.Time
	Text string
}

// EventKind is what an Event is about. JSON reports spell it like this.
type EventKind string

// The kinds.
const (
	Started  EventKind = "start"
	Stopped  EventKind = "stop"
	Crashed  EventKind = "crash" // seen at the next start, since the run logged no end
	Elected  EventKind = "election"
	SlowDisk EventKind = "slow-disk"
	Died     EventKind = "fatal"
)

// Event is something that happened to a Run.
type Event struct {
	Run  *Run
	Kind EventKind
	Time time.Time
	// Leader and Term are set for an election.
	Leader, Term uint64
	// Warnings of a slow disk that follow each other closely count as one event, which lasts Until.
	Count   int
	Until   time.Time
	Longest time.Duration
}

// Place is what the Number of a Mark is.
type Place uint8

// The places.
const (
	AtIndex      Place = iota
	AtTerm             // the term's first entry
	AtRequest          // the entry with this request ID
	AtCompaction       // the entry that compacts at this revision
	AtRevision
)

// Mark says that a member had reached a place by some time.
type Mark struct {
	Run    *Run
	Time   time.Time
	Number uint64
	// Took is how long it had been working on it.
	Took  time.Duration
	Place Place
	// IsFresh is set if the place was reached just then, and not at any earlier time.
	IsFresh bool
}

// newest is a list that drops its older half whenever it is full.
type newest[T any] struct {
	items   []T
	most    int
	order   func(a, b T) int
	dropped int
}

func (n *newest[T]) add(item T) {
	if len(n.items) == n.most {
		n.items, n.dropped = slices.Delete(n.sorted(), 0, n.most/2), n.dropped+n.most/2
	}
	n.items = append(n.items, item)
}

func (n *newest[T]) sorted() []T {
	slices.SortStableFunc(n.items, n.order)
	return n.items
}
