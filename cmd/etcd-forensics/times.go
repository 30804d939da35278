package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

func spanFlags() []cli.Flag {
	return []cli.Flag{
		valued("since", "only what happened at `TIME` or later, such as \"2026-03-09 14:03\""),
		valued("until", "only what happened at `TIME` or earlier"),
	}
}

// readTimes checks the zone and the times before the long work.
func (s *invocation) readTimes() {
	var err error
	if text := s.flags.String("timezone"); s.flags.IsSet("timezone") {
		if s.zone, err = clock.ParseZone(text); err != nil {
			s.reject("--timezone does not take %q: %v", text, err)
		}
	}
	s.times = map[string]clock.Typed{}
	for _, flag := range []string{"since", "until", "at", "to-time"} {
		if !s.flags.IsSet(flag) {
			continue
		}
		if s.times[flag], err = clock.ParseTime(s.flags.String(flag), cmp.Or(s.zone, time.UTC)); err != nil {
			s.reject("--%s does not take %q: %v", flag, s.flags.String(flag), err)
		}
	}
}

// timeOf returns the time that a flag gives, or zero, and notes how it was read.
func (s *invocation) timeOf(in *incident.Incident, flag string) (time.Time, error) {
	typed, isGiven := s.times[flag]
	if !isGiven {
		return time.Time{}, nil
	}
	if !in.Clock.HasTimes() {
		return time.Time{}, fmt.Errorf("--%s cannot be used: nothing in this evidence has a time. "+
			"Add etcd's logs with --logs, or choose by revision", flag)
	}
	end, how := in.Clock.End(), ""
	at := typed.Near(end)
	if !typed.HasZone && s.zone == nil {
		how = " It has no zone, and --timezone is not given."
	} else if !typed.HasZone {
		how = " Its zone was taken to be " + s.zone.String() + "."
	}
	if !typed.IsWhole() {
		how += " Its date is the nearest to the end of the evidence."
	}
	if at.Sub(end) > time.Minute {
		how += " The last known write was at about " + prose.Time(end) + "."
	}
	s.notes = append(s.notes, fmt.Sprintf("--%s was read as %s.%s", flag, prose.Time(at), how))
	return at, nil
}

// readSpan sets the times by which rows are chosen.
func (s *invocation) readSpan(in *incident.Incident) (err error) {
	if s.span.Since, err = s.timeOf(in, "since"); err != nil {
		return err
	}
	s.span.Until, err = s.timeOf(in, "until")
	if !s.span.Until.IsZero() && s.span.Until.Before(s.span.Since) {
		return fmt.Errorf("--until (%s) lies before --since (%s)", prose.Time(s.span.Until), prose.Time(s.span.Since))
	}
	return err
}

// revisionAt returns where a member stood at the time of --at.
func (s *invocation) revisionAt(in *incident.Incident, m *incident.Member) (clock.Moment, error) {
	at, err := s.timeOf(in, "at")
	if err != nil {
		return clock.Moment{}, err
	} else if !m.HasKeys() {
		return clock.Moment{}, fmt.Errorf("%s has no readable db", m.Name)
	}
	moment := in.Clock.RevisionAt(m, at)
	if moment.Likely <= 1 {
		return moment, fmt.Errorf("no revision of %s is known to have been written by %s", m.Name, prose.Time(at))
	}
	text := fmt.Sprintf("Then %s was at revision %d.", m.Name, moment.Likely)
	if moment.Earliest != moment.Latest {
		text = fmt.Sprintf("Then %s was at about revision %d; it may have been any from %d to %d.",
			m.Name, moment.Likely, moment.Earliest, moment.Latest)
	}
	s.notes[len(s.notes)-1] += " " + text
	return moment, nil
}
