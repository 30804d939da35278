package query

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Election is who held the locks under a prefix, as each member saw it.
type Election struct {
	// Successions has one entry for each view. The first is that of the furthest member that is not
	// proved wrong.
	Successions []*Succession
	// Unreadable are the members that are left out because some or all of their revisions cannot be read.
	Unreadable []*incident.Member
}

// Succession is the holders that some members saw.
type Succession struct {
	Members []*incident.Member
	// Tenures are in order of their seat, and then of time.
	Tenures []Tenure
	// KnownFrom is the revision before which holders are compacted, and DepartsAt the first at which
	// they are not those of the first succession.
	KnownFrom, DepartsAt int64
	// Sealed counts the Kubernetes Leases whose holder cannot be read: encrypted, damaged or in a digest.
	Sealed int
}

// Tenure is one holder's time in one seat. etcd's own locks and elections have one seat for the whole
// prefix, which the live key with the lowest create revision holds. Each Kubernetes Lease is a seat,
// held by its holderIdentity.
type Tenure struct {
	// Record is the put with which it began.
	Record *keyspace.Record
	// Holder is a Lease's holderIdentity; empty for an etcd lock.
	Holder string
	// To is the revision at which it ended, or 0.
	From, To int64
	// BeganEarlier is set if compaction hides when it began: at or before From.
	BeganEarlier bool
}

// ElectionUnder follows the holders under a prefix on every member.
func ElectionUnder(ctx context.Context, in *incident.Incident, prefix []byte) (*Election, error) {
	histories, err := Histories(ctx, in, 0)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(histories, func(x, y *History) int {
		return cmp.Compare(y.DB.History.Head, x.DB.History.Head)
	})
	isWrong := func(h *History) bool { return in.IsWrong(h.Member) }
	sound := slices.DeleteFunc(slices.Clone(histories), isWrong)
	wrong := slices.DeleteFunc(histories, func(h *History) bool { return !isWrong(h) })
	e := &Election{Unreadable: in.Where(func(m *incident.Member) bool { return !m.HasKeys() })}
	for _, h := range append(sound, wrong...) {
		if len(h.DB.History.Lost) > 0 {
			e.Unreadable = append(e.Unreadable, h.Member)
			continue
		}
		e.add(successionOf(ctx, in, h, request.Prefix(prefix)))
	}
	return e, ctx.Err()
}

// add files one member's succession with the first that agrees with it.
func (e *Election) add(s *Succession) {
	for i, known := range e.Successions {
		departsAt := known.departureOf(s)
		if departsAt == 0 {
			known.Members = append(known.Members, s.Members...)
			return
		}
		if i == 0 {
			s.DepartsAt = departsAt
		}
	}
	e.Successions = append(e.Successions, s)
}

// follower builds one member's succession, record by record.
type follower struct {
	in   *incident.Incident
	from int64
	// queue holds the live keys that wait for an etcd lock, and lock its tenures.
	queue *lockQueue
	lock  []Tenure
	// leases holds the tenures of each Kubernetes Lease.
	leases map[keyspace.KeyID][]Tenure
	sealed map[keyspace.KeyID]bool
}

func successionOf(ctx context.Context, in *incident.Incident, h *History, span request.Span) *Succession {
	f := &follower{
		in: in, from: h.knownFrom(span), queue: newLockQueue(in.Table),
		leases: map[keyspace.KeyID][]Tenure{}, sealed: map[keyspace.KeyID]bool{},
	}
	follow := func(revision int64, records iter.Seq[*keyspace.Record]) {
		for record := range records {
			if span.Contains(in.Table.Key(record.Key)) {
				f.note(revision, record)
			}
		}
		f.passLock(revision)
	}
	first, _ := h.keysAt(f.from)
	follow(f.from, first.Live(f.from))
	for revision := h.next(f.from + 1); revision != noRevision && ctx.Err() == nil; revision = h.next(revision + 1) {
		follow(revision, h.recordsAt(revision).Between(revision, revision))
	}
	s := &Succession{Members: []*incident.Member{h.Member}, KnownFrom: f.from, Sealed: len(f.sealed)}
	keys := slices.Collect(maps.Keys(f.leases))
	in.Table.Sort(keys)
	for _, key := range keys {
		s.Tenures = append(s.Tenures, f.leases[key]...)
	}
	// Under a prefix with Leases, other keys are Kubernetes objects too, and no lock's queue.
	if len(f.leases)+len(f.sealed) == 0 {
		s.Tenures = f.lock
	}
	return s
}

func (f *follower) note(revision int64, record *keyspace.Record) {
	// A key of an etcd lock is always attached to its client's etcd lease, and a Lease object never is.
	if kube.IsLeaseKey(f.in.Table.Key(record.Key)) && record.Lease == 0 {
		object := f.in.Object(record)
		if _, isSeat := f.leases[record.Key]; object.IsLease() || record.Tombstone && isSeat {
			f.passLease(revision, record, object.LeaseHolder())
			return
		}
		if !record.Tombstone && (object == nil || object.Encoding == kube.Encrypted) {
			f.sealed[record.Key] = true
			f.passLease(revision, record, "")
			return
		}
	}
	f.queue.note(record)
}

// passLease notes who holds a Lease from a revision on; "" if nobody is known to.
func (f *follower) passLease(revision int64, record *keyspace.Record, holder string) {
	tenures := f.leases[record.Key]
	if last := current(tenures); last != nil && last.Holder == holder {
		return
	} else if last != nil {
		last.To = revision
	}
	if holder != "" {
		beganEarlier := revision == f.from && record.Create < f.from
		tenures = append(tenures, Tenure{Record: record, Holder: holder, From: revision, BeganEarlier: beganEarlier})
	}
	f.leases[record.Key] = tenures
}

// passLock hands the etcd lock on if its holder's key is gone.
func (f *follower) passLock(revision int64) {
	if last := current(f.lock); last != nil {
		if waiting := f.queue.byKey[last.Record.Key]; waiting != nil && waiting.Create == last.Record.Create {
			return
		}
		last.To = revision
	}
	oldest, isWaiting := f.queue.byAge.Min()
	if !isWaiting {
		return
	}
	f.lock = append(f.lock, Tenure{
		Record: oldest, From: revision, BeganEarlier: revision == f.from && oldest.Create < f.from,
	})
}

// current returns the last tenure if it has not ended, or nil.
func current(tenures []Tenure) *Tenure {
	if len(tenures) == 0 || tenures[len(tenures)-1].To != 0 {
		return nil
	}
	return &tenures[len(tenures)-1]
}

// departureOf returns the first revision at which other names other holders than s, or 0. Only
// revisions that both hold count.
func (s *Succession) departureOf(other *Succession) int64 {
	first := max(s.KnownFrom, other.KnownFrom)
	last := min(s.Members[0].DB.History.Head, other.Members[0].DB.History.Head)
	// A handover is a tenure that begins or ends. The first that only one of the two has is the answer.
	type handover struct {
		key      keyspace.KeyID
		holder   string
		revision int64
		isEnd    bool
	}
	balance := map[handover]int{}
	for weight, tenures := range map[int][]Tenure{1: s.Tenures, -1: other.Tenures} {
		for _, t := range tenures {
			if t.To == 0 || t.To > first {
				balance[handover{t.Record.Key, t.Holder, max(t.From, first), false}] += weight
			}
			if t.To > first {
				balance[handover{t.Record.Key, t.Holder, t.To, true}] += weight
			}
		}
	}
	departure := int64(0)
	for h, count := range balance {
		if count != 0 && h.revision <= last {
			departure = min(cmp.Or(departure, h.revision), h.revision)
		}
	}
	return departure
}
