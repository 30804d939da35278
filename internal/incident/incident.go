package incident

import (
	"cmp"
	"context"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/startup"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// Member is a member with all that is proved about it.
type Member = crosscheck.Member

// Incident is the members of one command and what is proved about them.
type Incident struct {
	*crosscheck.Comparison
	Depth Depth
	// Table holds the keys of all members, and reads their values.
	Table *keyspace.KeyTable
	// Problems are the parts of the evidence that could not be read.
	Problems []evidence.Problem
	// Departures says what came of each member's fault, where that is known and was asked for.
	Departures map[*Member]Departure
	// Starts says whether etcd would start on each member, if that was asked for.
	Starts map[*Member]startup.Outlook
	// Logs is what etcd's logs and audit logs say. It is empty if none were given.
	Logs *testimony.Testimony
	// Clock dates entries and revisions.
	Clock *clock.Clock

	zone *time.Location
}

// Depth is how far to analyse.
type Depth int

// The depths.
const (
	// Together holds each db against its log, and the members against each other.
	Together Depth = iota
	// Alone holds each db against its own log only.
	Alone
	// FilesOnly reads the members and concludes nothing.
	FilesOnly
)

// Options adjust Analyze.
type Options struct {
	Depth Depth
	Load  load.Options
	// Policy names the members, and has the key of the digests among them.
	Policy *redact.Policy
	// Departures asks for Incident.Departures, which can take a replay.
	Departures bool
	// Start, if set, asks for Incident.Starts. Members that are held Together get a quick answer unasked.
	Start *startup.Question
	// Logs, if set, date and explain. They change no conclusion.
	Logs *testimony.Testimony
	// Zone is that of the members' hosts, if it is known.
	Zone *time.Location
	// NoShortcuts turns off every speed-up. That changes no result, and is there for tests to prove it.
	NoShortcuts bool
}

// Analyze reads the evidence and draws the conclusions. Broken files are facts about a member; an
// error means that the work could not be done.
func Analyze(ctx context.Context, set *evidence.Set, options Options) (*Incident, error) {
	in := &Incident{Depth: options.Depth, Table: keyspace.NewKeyTable(), Problems: set.Problems, zone: options.Zone}
	checked, err := readAll(ctx, set.Members, in.Table, options)
	if err != nil {
		return nil, err
	}
	if options.Depth != Together {
		in.Comparison = crosscheck.Alone(checked)
	} else {
		in.Comparison, err = crosscheck.Compare(ctx, checked, crosscheck.Options{NoCache: options.NoShortcuts})
	}
	if err != nil {
		return nil, err
	}
	in.Logs = cmp.Or(options.Logs, &testimony.Testimony{})
	in.Clock = clock.New(in.Comparison, in.Table, in.Logs.Marks, options.Zone)
	if options.Start == nil && options.Depth == Together {
		options.Start = &startup.Question{IsQuick: true}
	}
	if options.Start != nil {
		if in.Starts, err = in.starts(ctx, *options.Start); err != nil {
			return nil, err
		}
	}
	if options.Departures {
		in.Departures, err = in.departures(ctx)
	}
	return in, err
}

// With returns the incident with one more member, which has no log, as its last. It is safe for concurrent use.
func (in *Incident) With(ctx context.Context, m *member.Member) (_ *Incident, err error) {
	wider := &Incident{Depth: in.Depth, Table: in.Table, Logs: in.Logs, zone: in.zone}
	if wider.Comparison, err = in.Comparison.With(ctx, crosscheck.Checked{Member: m}); err != nil {
		return nil, err
	}
	wider.Clock = clock.New(wider.Comparison, in.Table, in.Logs.Marks, in.zone)
	guest := wider.Members[len(in.Members)]
	wider.Starts = map[*Member]startup.Outlook{guest: startup.Foresee(ctx, m, startup.Standing{}, startup.Question{IsQuick: true})}
	return wider, ctx.Err()
}
