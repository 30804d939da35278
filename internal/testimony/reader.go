package testimony

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"
)

// The limits, which together keep a Reader under 100 MB.
const (
	longestLine = 4 << 20 // an audit event can hold an object twice
	mostStreams = 1000    // in one file
	mostRuns    = 20_000
	mostEvents  = 20_000
	mostMarks   = 60_000
)

// mostBackwardSteps is how many more steps back in time than forward show that a file is upside down.
const mostBackwardSteps = 8

var errNewestFirst = errors.New("its newest lines come first, as with journalctl -r; turn it round with tac")

// Reader collects a Testimony from any number of files.
type Reader struct {
	zone   *time.Location
	result Testimony
	runs   newest[*Run]
	events newest[*Event]
	marks  newest[Mark]
	audit  *auditReader
	lines  *bufio.Reader

	// The rest concerns the current file.
	path          string
	modified      time.Time
	streams       map[string]*Run
	fragment      []byte
	backwardSteps int
	// isLocalTime is set if the last time that was read states no zone.
	isLocalTime bool
}

// NewReader starts with nothing. zone is that of times that state none.
func NewReader(zone *time.Location) *Reader {
	return &Reader{
		zone: zone, audit: newAuditReader(), lines: bufio.NewReaderSize(nil, longestLine),
		runs:   newest[*Run]{most: mostRuns, order: func(a, b *Run) int { return a.Began.Compare(b.Began) }},
		events: newest[*Event]{most: mostEvents, order: func(a, b *Event) int { return a.Time.Compare(b.Time) }},
		marks:  newest[Mark]{most: mostMarks, order: func(a, b Mark) int { return a.Time.Compare(b.Time) }},
	}
}

// Read takes one file. modified supplies the year that syslog leaves out. What was read before an error is kept.
func (r *Reader) Read(path string, modified time.Time, text io.Reader) error {
	r.path, r.modified, r.streams, r.fragment = path, modified, map[string]*Run{}, nil
	r.result.Files, r.backwardSteps = r.result.Files+1, 0
	r.lines.Reset(text)
	for {
		raw, err := r.lines.ReadSlice('\n')
		isTooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = r.lines.ReadSlice('\n')
		}
		if raw = bytes.TrimRight(raw, "\r\n"); len(raw) > 0 {
			if r.result.Lines++; isTooLong || !r.take(raw) {
				r.result.Skipped++
			}
		}
		if r.backwardSteps > mostBackwardSteps {
			r.forgetFile()
			return errNewestFirst
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *Reader) forgetFile() {
	r.runs.items = slices.DeleteFunc(r.runs.items, func(run *Run) bool { return run.Path == r.path })
	r.events.items = slices.DeleteFunc(r.events.items, func(e *Event) bool { return e.Run.Path == r.path })
	r.marks.items = slices.DeleteFunc(r.marks.items, func(m Mark) bool { return m.Run.Path == r.path })
}

// take reports whether the line told anything.
func (r *Reader) take(raw []byte) bool {
	l := unwrap(raw)
	if l.isFragment || len(r.fragment) > 0 {
		r.fragment = append(r.fragment, l.text[:min(len(l.text), longestLine-len(r.fragment))]...)
		if l.isFragment {
			return true
		}
		l.text, r.fragment = r.fragment, r.fragment[:0]
	}
	switch l.text = bytes.TrimSpace(l.text); {
	case !bytes.HasPrefix(l.text, []byte("{")):
		return r.takeText(l)
	case isAuditEvent(l.text):
		return r.audit.take(l.text)
	}
	return r.takeZap(l)
}

// run returns the current one of a line's stream.
func (r *Reader) run(l line, at time.Time) *Run {
	run := r.streams[string(l.stream)]
	if run == nil {
		run = &Run{Path: r.path, Began: at}
		if len(r.streams) < mostStreams {
			r.streams[string(l.stream)] = run
			r.runs.add(run)
		}
	}
	return run
}

// Finish returns what was read. The Reader must not be used again.
func (r *Reader) Finish() *Testimony {
	t := &r.result
	t.Runs = slices.DeleteFunc(r.runs.sorted(), func(run *Run) bool { return !run.isEtcd })
	t.Marks, t.Audit = r.marks.sorted(), r.audit.finish()
	for _, event := range r.events.sorted() {
		if event.Run.isEtcd {
			t.Events = append(t.Events, *event)
		}
	}
	t.Dropped = r.events.dropped + r.marks.dropped + r.audit.dropped()
	identify(t.Runs)
	return t
}

// identify gives a run that logged no ID that of the others in its file, or else in its folder, if they
// have only one. A member that dies early never says who it is, and nor need a rotated file.
func identify(runs []*Run) {
	for _, groupOf := range []func(*Run) string{
		func(r *Run) string { return r.Name },
		func(r *Run) string { return r.Path },
		func(r *Run) string { return filepath.Dir(r.Path) },
	} {
		known, isMixed := map[string]*Run{}, map[string]bool{"": true}
		for _, run := range runs {
			if group := groupOf(run); run.MemberID != 0 {
				known[group] = cmp.Or(known[group], run)
				isMixed[group] = isMixed[group] || known[group].MemberID != run.MemberID
			}
		}
		for _, run := range runs {
			other := known[groupOf(run)]
			if run.MemberID == 0 && other != nil && !isMixed[groupOf(run)] && run.mayBe(other) {
				run.MemberID, run.ClusterID = other.MemberID, other.ClusterID
			}
		}
	}
}

func (r *Run) mayBe(other *Run) bool { return r.Name == "" || other.Name == "" || r.Name == other.Name }
