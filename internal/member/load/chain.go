package load

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/gardener"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// delta is one file, decoded.
type delta struct {
	file   string
	name   gardener.Name
	size   int
	events []gardener.Event
	// cause is why it has no events.
	cause string
}

// chainer adds deltas to a full snapshot, one revision at a time.
type chainer struct {
	*member.Chain
	table *keyspace.KeyTable
	// full is empty if the snapshot is missing or has lost its end. The deltas are then only checked.
	full *keyspace.History
	// records are those of the deltas. Their values lie in values, because a delta can only be read whole.
	records []keyspace.Record
	values  *evidence.Scratch
	source  uint16
	// head is the last revision that a delta held or was named for, and lost those before it that none gave.
	head int64
	lost []keyspace.Range
	// doubtedFrom is the revision from which nothing can be believed, or 0.
	doubtedFrom int64
	// caughtUpAt is when the last delta was cut, if the sidecar then had all events.
	caughtUpAt time.Time
}

// readChain continues the member's db with its deltas.
func (l *loader) readChain(ctx context.Context, m *member.Member) (err error) {
	m.Chain = &member.Chain{Full: m.DB}
	files := l.files.Chain.Deltas
	if len(files) == 0 {
		return nil
	}
	c := &chainer{Chain: m.Chain, table: l.table, full: keyspace.Empty(l.table)}
	if m.HasHead() {
		c.full, c.head = m.DB.History, m.DB.History.Head
	}
	if c.values, err = l.files.NewScratch(); err != nil {
		return err
	}
	c.source = valuesOf(c.values.File, l.table)
	const atOnce = 4
	for some := range slices.Chunk(files, atOnce) {
		deltas := make([]delta, len(some))
		err := parallel.For(ctx, len(some), func(ctx context.Context, i int) (err error) {
			deltas[i], err = l.readDelta(ctx, some[i])
			return err
		})
		for i := 0; i < len(deltas) && err == nil; i++ {
			err = c.add(&deltas[i])
		}
		if err != nil {
			return err
		}
	}
	if m.HasHead() && (c.head > c.full.Head || c.doubtedFrom != 0) {
		m.DB = c.backend()
	}
	return nil
}

func (l *loader) readDelta(ctx context.Context, file *evidence.File) (d delta, err error) {
	d.file = file.Name
	d.name, _ = gardener.ParseName(file.Name)
	content, cause, err := l.files.ReadDelta(ctx, file)
	if d.size, d.cause = len(content), cause; cause != "" || err != nil {
		return d, err
	}
	if d.events, err = gardener.Decode(content); err != nil {
		d.cause = err.Error()
	}
	return d, nil
}

func (c *chainer) add(d *delta) error {
	if d.cause != "" {
		c.Faults = append(c.Faults, member.ChainFault{Kind: member.BadDelta, File: d.file, Cause: d.cause})
		c.reach(d.name.First)
		if d.name.Last > c.head {
			c.lost, c.head = append(c.lost, keyspace.Range{First: c.head + 1, Last: d.name.Last}), d.name.Last
		}
		c.caughtUpAt = time.Time{}
		return nil
	}
	var values []byte
	for rest := d.events; len(rest) > 0; {
		revision := rest[0].Change.KV.Revision
		count := sort.Search(len(rest), func(i int) bool { return rest[i].Change.KV.Revision > revision })
		records, known := c.recordsOf(rest[:count], len(values)), len(c.records)
		if c.take(records, d.file); len(c.records) > known {
			for _, event := range rest[:count] {
				values = append(values, event.Change.KV.Value...)
			}
			c.noteArrival(revision, rest[0].Time, d.events[0].Time)
		}
		rest = rest[count:]
	}
	c.reach(d.name.Last + 1) // the sidecar names a delta after its last event
	if c.caughtUpAt = d.name.Created; d.size >= gardener.SizeAtCut {
		c.caughtUpAt = time.Time{}
	}
	return c.values.Append(values)
}

// recordsOf converts the events of one revision. Their values will follow so many that are yet to be stored.
func (c *chainer) recordsOf(events []gardener.Event, pending int) []keyspace.Record {
	records, offset := make([]keyspace.Record, len(events)), c.values.Size+int64(pending)
	for i, event := range events {
		kv := event.Change.KV
		records[i].Key = c.table.Intern(kv.Key)
		fill(&records[i], &bolt.Record{
			Revision: kv.Revision, Sub: int64(i), Tombstone: event.IsDeletion(), CreateRevision: kv.Create,
			Version: kv.Version, Lease: kv.Lease, Value: kv.Value, ValueOffset: offset,
		}, c.source)
		offset += int64(len(kv.Value))
	}
	return records
}

// take adds the records of a revision, or holds them against those that an earlier file gave.
func (c *chainer) take(records []keyspace.Record, file string) {
	revision, isSame := records[0].Revision, true
	at := sort.Search(len(c.records), func(i int) bool { return c.records[i].Revision >= revision })
	end := sort.Search(len(c.records), func(i int) bool { return c.records[i].Revision > revision })
	switch {
	case revision <= c.full.Head:
		isSame = revision <= c.full.Compacted || c.full.LostIn(revision, revision) || c.full.HasRevision(records)
	case at < end:
		isSame = slices.EqualFunc(c.records[at:end], records, func(a, b keyspace.Record) bool { return a.Same(&b) })
	default:
		if c.reach(revision); revision <= c.head {
			c.lost = keyspace.Without(c.lost, []keyspace.Range{{First: revision, Last: revision}})
		}
		c.records, c.head = slices.Insert(c.records, at, records...), max(c.head, revision)
	}
	if !isSame && c.doubtedFrom == 0 {
		c.doubt(member.ChainFault{Kind: member.DeltasDiffer, File: file}, revision)
	}
}

// reach notes a gap if a revision is not the next.
func (c *chainer) reach(revision int64) {
	if c.head != 0 && revision > c.head+1 {
		gap := keyspace.Range{First: c.head + 1, Last: revision - 1}
		c.lost, c.caughtUpAt = append(c.lost, gap), time.Time{}
		c.Faults = append(c.Faults, member.ChainFault{Kind: member.DeltaGap, Revisions: gap})
	}
	c.head = max(c.head, revision-1)
}

func (c *chainer) doubt(fault member.ChainFault, revision int64) {
	fault.Revisions = keyspace.Range{First: revision, Last: bolt.Unbounded}
	c.Faults, c.doubtedFrom = append(c.Faults, fault), max(revision, c.full.Head+1)
}

// noteArrival takes a watch to have caught up a second after the first event of a delta. It gets a
// thousand revisions every tenth of a second, and fills a delta with less.
func (c *chainer) noteArrival(revision int64, at, first time.Time) {
	if at.Year() >= 2014 && at.Year() <= 2200 {
		c.Arrivals = append(c.Arrivals, member.Arrival{
			Revision: revision, At: at.UTC(), IsFresh: at.Sub(first) >= time.Second, NotBefore: c.caughtUpAt,
		})
	}
}

// backend is the full snapshot with all that can be believed of the deltas.
func (c *chainer) backend() *member.Backend {
	// A longer delta may have filled a gap after it was noted.
	c.Faults = slices.DeleteFunc(c.Faults, func(f member.ChainFault) bool {
		return f.Kind == member.DeltaGap && len(keyspace.Within(c.lost, f.Revisions)) == 0
	})
	slices.SortFunc(c.Arrivals, func(a, b member.Arrival) int { return cmp.Compare(a.Revision, b.Revision) })
	db, state := *c.Full, *c.Full.State
	db.History = c.history()
	if at := db.History.FirstBreak(nil); at != 0 && c.Full.Break == 0 {
		c.doubt(member.ChainFault{Kind: member.DeltaAstray}, at)
		db.History = c.history()
	}
	db.State, state.ConsistentIndex, state.Term = &state, 0, 0
	state.Leases = c.LeasesAt(db.History, db.History.Head)
	return &db
}

func (c *chainer) history() *keyspace.History {
	builder, bounds := keyspace.Fork(c.full, c.full.Len()), c.full.Bounds
	for i := 0; i < len(c.records) && (c.doubtedFrom == 0 || c.records[i].Revision < c.doubtedFrom); i++ {
		builder.AddInterned(&c.records[i])
	}
	if bounds.Lost = slices.Concat(bounds.Lost, c.lost); c.doubtedFrom != 0 {
		bounds.Lost = append(bounds.Lost, keyspace.Range{First: c.doubtedFrom, Last: bolt.Unbounded})
	}
	return builder.Finish(bounds)
}
