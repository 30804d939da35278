package testimony

import (
	"cmp"
	"regexp"
	"strconv"
	"time"
)

// statement is one line of etcd's, in whatever format, and the Run that it belongs to.
type statement struct {
	reader *Reader
	line   line
	run    *Run
	at     time.Time
}

func (r *Reader) statement(l line, ownTime string) *statement {
	at := r.timeOf(l, ownTime)
	run := r.run(l, at)
	// Raft's own logger writes whole seconds, which would put its lines before earlier ones.
	if at.Before(run.last) && at.Equal(run.last.Truncate(time.Second)) {
		at = run.last
	}
	if !at.IsZero() && !run.last.IsZero() {
		r.backwardSteps = max(r.backwardSteps+run.last.Compare(at), -mostBackwardSteps)
	}
	run.last, run.HasLocalTimes = at, run.HasLocalTimes || r.isLocalTime
	return &statement{reader: r, line: l, run: run, at: at}
}

func (s *statement) note(event Event) *Event {
	if event.Run, event.Time = s.run, s.at; !s.at.IsZero() {
		s.reader.events.add(&event)
	}
	return &event
}

var releaseName = regexp.MustCompile(`^v?(\d\.\d{1,2}\.\d{1,3})`)

func (s *statement) start(version, name string) {
	if previous := s.run; previous.isEtcd && (previous.hasStart || previous.MemberID != 0) {
		if !previous.hasStopped && previous.Fatal == nil && !s.at.Before(previous.Began) {
			s.note(Event{Kind: Crashed})
		}
		delete(s.reader.streams, string(s.line.stream))
		s.run = s.reader.run(s.line, s.at)
		s.run.last, s.run.HasLocalTimes = s.at, s.reader.isLocalTime
	}
	s.run.Began, s.run.Fatal, s.run.hasStopped = s.at, nil, false
	s.run.Name, s.run.hasStart, s.run.isStarting = shortened(name), true, true
	if parts := releaseName.FindStringSubmatch(version); parts != nil {
		s.run.Version = parts[1]
	}
	s.note(Event{Kind: Started})
}

// shortened also copies, so that a long line is not kept alive.
func shortened(text string) string {
	const longest = 400
	return string([]byte(text[:min(len(text), longest)]))
}

func (s *statement) identify(member, cluster string) {
	s.run.MemberID, s.run.ClusterID = cmp.Or(s.run.MemberID, hexID(member)), cmp.Or(s.run.ClusterID, hexID(cluster))
}

func hexID(text string) uint64 {
	id, err := strconv.ParseUint(text, 16, 64)
	if err != nil {
		return 0
	}
	return id
}

func decimal(text string) uint64 {
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0
	}
	return number
}

func (s *statement) stop() {
	if !s.run.hasStopped {
		s.run.hasStopped = true
		s.note(Event{Kind: Stopped})
	}
}

// die keeps a run's first fatal line. Later ones follow from it.
func (s *statement) die(text string) {
	if s.run.Fatal == nil {
		s.run.Fatal = &Fatal{Time: cmp.Or(s.at, s.run.Began), Text: shortened(text)}
		s.at = s.run.Fatal.Time
		s.note(Event{Kind: Died})
	}
}

func (s *statement) slowDisk(took string) {
	const closely = time.Minute
	if last := s.run.slow; last == nil || s.at.Sub(last.Until) > closely {
		s.run.slow = s.note(Event{Kind: SlowDisk})
	}
	duration, _ := time.ParseDuration(took)
	s.run.slow.Count, s.run.slow.Until, s.run.slow.Longest = s.run.slow.Count+1, s.at, max(s.run.slow.Longest, duration)
}

// catchUp allows for the entries that a member gets at once when it finds a leader again.
func (s *statement) catchUp() { s.run.catchesUpBy = s.at.Add(10 * time.Second) }

// reach notes that the member is at a place. If isAtOnce, it logs that as soon as it gets there.
func (s *statement) reach(place Place, number uint64, took string, isAtOnce bool) {
	duration, _ := time.ParseDuration(took)
	isCaughtUp := place == AtTerm || !s.run.isStarting && s.at.After(s.run.catchesUpBy)
	if number != 0 && !s.at.IsZero() {
		s.reader.marks.add(Mark{
			Run: s.run, Time: s.at, Place: place, Number: number, Took: min(max(duration, 0), time.Hour),
			IsFresh: isAtOnce && isCaughtUp,
		})
	}
}

var (
	requestID   = regexp.MustCompile(`^(?:header: ?[<{] ?)?ID: ?(\d+)`)
	segmentName = regexp.MustCompile(`[0-9a-f]{16}-([0-9a-f]{16})\.wal`)
)

// applied takes the request of a slow entry. A read has no ID.
func (s *statement) applied(request, took string) {
	if parts := requestID.FindStringSubmatch(request); parts != nil {
		s.reach(AtRequest, decimal(parts[1]), took, true)
	}
}

// cutSegment takes the path of a new segment, which is named after the entry that it will begin with.
func (s *statement) cutSegment(path string) {
	if parts := segmentName.FindStringSubmatch(path); parts != nil {
		s.reach(AtIndex, max(hexID(parts[1]), 1)-1, "", true)
	}
}

func (s *statement) restart(commit uint64) {
	s.run.Commit = commit
	s.reach(AtIndex, commit, "", false)
}
