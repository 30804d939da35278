package clock

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// Clock dates what the members of one comparison hold. It reads anchors as they are needed, and is not safe
// for concurrent use.
type Clock struct {
	members      *crosscheck.Comparison
	marks        []testimony.Mark
	zone         *time.Location
	isKubernetes func() bool
	axes         map[*crosscheck.Member]*axes
}

type axes struct {
	entries, revisions *axis
	// files is the entries as the times of files date them, which counts last.
	files *axis
}

// New reads nothing yet. zone is that of the members' hosts, or nil if it is not known.
func New(members *crosscheck.Comparison, table *keyspace.KeyTable, marks []testimony.Mark, zone *time.Location) *Clock {
	// Only Kubernetes' values have times in them, and other values need not be read at all.
	isKubernetes := sync.OnceValue(func() bool {
		_, found := table.Find([]byte(kube.CompactorKey))
		for key := 0; key < table.Len() && !found; key++ {
			found = kube.Resource(table.Key(keyspace.KeyID(key))) != ""
		}
		return found || !slices.ContainsFunc(members.Members, (*crosscheck.Member).HasKeys)
	})
	return &Clock{members: members, marks: marks, zone: zone, isKubernetes: isKubernetes, axes: map[*crosscheck.Member]*axes{}}
}

func (c *Clock) axesOf(m *crosscheck.Member) *axes {
	if c.axes[m] != nil {
		return c.axes[m]
	}
	atEntries, atRevisions := markAnchors(m.Member, c.marks)
	starts := startAnchors(m.Member)
	c.axes[m] = &axes{
		entries:   c.entryAxis(m.Member, append(atEntries, starts...)),
		revisions: c.revisionAxis(m.Member, append(atRevisions, nameAnchors(m.Member, c.zone)...)),
		files:     givenAxis(fileAnchors(m.Member)),
	}
	return c.axes[m]
}

// Entry returns when the entry at an index of a member's log was written.
func (c *Clock) Entry(m *crosscheck.Member, index uint64) Bounds {
	// It came no sooner than the revision that it left the member at, and no later than the next.
	after := m.RevisionAt(index)
	if m.Alignment().Index(after) == index {
		return c.date(m, index, after, after)
	} else if after == 0 {
		return c.date(m, index, 0, 0)
	}
	return c.date(m, index, after, after+1)
}

// Revision returns when a member's revision was written.
func (c *Clock) Revision(m *crosscheck.Member, revision int64) Bounds {
	a := m.Alignment()
	b := c.date(m, a.Index(revision), revision, revision)
	switch run := a.CandidatesFor(revision); {
	case a.IsEmpty() || a.Index(revision) != 0:
		return b
	case revision <= a.FirstRevision():
		// Each revision takes an entry, so it came no later than if there had been no others.
		latest := a.Start() - min(uint64(a.FirstRevision()-revision), a.Start())
		atLatest := c.date(m, latest, 0, 0)
		if b = b.narrowed(Between(Bounds{}, atLatest)); atLatest.IsKnown() && m.OwnLog() != nil && latest >= m.Log.First() {
			b.likely = atLatest.Time() // most entries write
		}
		return b
	case run.First != 0:
		return b.narrowed(Between(c.date(m, run.First, 0, 0), c.date(m, run.Last, 0, 0)))
	}
	return b.narrowed(Between(c.date(m, a.End(), 0, 0), c.date(m, m.Applied(), 0, 0)))
}

// date asks ever further sources until the bounds are sharp. The write is that of the entry at index, and lies
// from one revision to another. Either may be 0, for not known.
func (c *Clock) date(m *crosscheck.Member, index uint64, from, to int64) (b Bounds) {
	byEntry := c.members.PeersWhere(m, func(_ *crosscheck.Member, p *crosscheck.Pair) bool {
		return p.Relation == crosscheck.SameLog
	})
	byRevision := c.members.PeersWhere(m, func(_ *crosscheck.Member, p *crosscheck.Pair) bool { return to <= p.SharedTo() })
	for _, witnesses := range [][2][]*crosscheck.Member{{{m}, {m}}, {byEntry, byRevision}} {
		for _, witness := range witnesses[0] {
			if index != 0 && !b.isSharp() {
				b = b.narrowed(c.axesOf(witness).entries.at(int64(index)))
			}
		}
		for _, witness := range witnesses[1] {
			if x := c.axesOf(witness).revisions; from == to && to != 0 && !b.isSharp() {
				b = b.narrowed(x.at(to))
			} else if to != 0 && !b.isSharp() {
				b = b.narrowed(Between(x.at(from), x.at(to)))
			}
		}
	}
	if index != 0 && !b.isSharp() {
		b = b.narrowed(c.axesOf(m).files.at(int64(index)))
	}
	return b
}

// Head returns when a member's newest revision was written.
func (c *Clock) Head(m *crosscheck.Member) Bounds {
	if !m.HasHead() {
		return Bounds{}
	}
	return c.Revision(m, m.DB.History.Head)
}

// End is the latest time that the evidence is known to reach, or zero.
func (c *Clock) End() (end time.Time) {
	for _, m := range c.members.Members {
		bounds := []Bounds{c.Head(m)}
		if m.OwnLog() != nil {
			bounds = append(bounds, c.Entry(m, m.Log.Last()))
		}
		for _, b := range bounds {
			if end = later(end, b.Earliest); b.IsKnown() {
				end = later(end, b.Time())
			}
		}
	}
	return end
}

// HasTimes reports whether it is worth making room for times in a listing.
func (c *Clock) HasTimes() bool {
	return len(c.marks) > 0 || slices.ContainsFunc(c.members.Members, func(m *crosscheck.Member) bool {
		hasLog := m.OwnLog() != nil
		return c.Head(m).IsKnown() || hasLog && c.Entry(m, m.Log.First()+(m.Log.Last()-m.Log.First())/2).IsKnown()
	})
}

// Moment is where a member stood at some time: at a place from Earliest to Latest, and likely at Likely.
type Moment struct {
	Earliest, Likely, Latest int64
	// IsSure is false if not even Earliest is known to have been reached by then.
	IsSure bool
}

// RevisionAt returns the revision that a member, which must have keys, had at a time.
func (c *Clock) RevisionAt(m *crosscheck.Member, at time.Time) Moment {
	return search(1, m.DB.History.Head, at, func(revision int64) Bounds { return c.Revision(m, revision) })
}

// EntryAt returns the last committed entry that a member, which must have a log, had at a time.
func (c *Clock) EntryAt(m *crosscheck.Member, at time.Time) Moment {
	first, last := int64(max(m.Log.First(), 1)-1), int64(m.Log.CommittedTo)
	return search(first, last, at, func(index int64) Bounds { return c.Entry(m, uint64(index)) })
}

// search looks among the places after first, up to last.
func search(first, last int64, at time.Time, date func(place int64) Bounds) (moment Moment) {
	lastFor := func(from, to int64, holds func(Bounds) bool) int64 {
		count := int(min(to-from, math.MaxInt))
		return from + int64(sort.Search(count, func(i int) bool { return !holds(date(from + int64(i) + 1)) }))
	}
	moment.Latest = lastFor(first, last, func(b Bounds) bool { return !b.IsAfter(at) })
	moment.Earliest = lastFor(first, moment.Latest, func(b Bounds) bool { return b.IsBefore(at) })
	moment.Likely = lastFor(moment.Earliest, moment.Latest, func(b Bounds) bool { return b.IsKnown() && !b.Time().After(at) })
	moment.IsSure = moment.Earliest > first
	return moment
}

// Skews returns the clocks that disagree with most others at the end of the evidence.
func (c *Clock) Skews() (skews []Skew) {
	// Members hold the same writes, so one is enough.
	m := c.members.Furthest()
	if m == nil {
		return nil
	}
	x := c.axesOf(m).entries
	if x.blocks == 0 {
		x = c.axesOf(m).revisions
	}
	skews = x.newWindow(max(x.blocks-1, 0), farthest*blockSize).skews
	slices.SortFunc(skews, func(a, b Skew) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Member, b.Member))
	})
	return skews
}
