package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/order"
)

// Election is the document of timeline --election.
type Election struct {
	SchemaVersion int `json:"schema_version"`
	// Leaders is the succession on the members in Members: the furthest of those not proved wrong.
	Leaders []Leader `json:"leaders"`
	Members []string `json:"members"`
	// Disagreements holds the successions of members that saw other holders.
	Disagreements []Succession `json:"disagreements"`
	Notes         []string     `json:"notes"`
}

// Succession is the holders that some members saw.
type Succession struct {
	Members []string `json:"members"`
	// FromRevision is where it first departs from the main succession.
	FromRevision int64    `json:"from_revision"`
	Leaders      []Leader `json:"leaders"`
}

// Leader is one holder of an election or lock: the live key with the lowest create revision.
type Leader struct {
	Key
	FromRevision int64 `json:"from_revision"`
	// ToRevision is the revision at which it stopped being the holder; nil if it still is.
	ToRevision *int64  `json:"to_revision"`
	Lease      *string `json:"lease"`
	// HeldEarlier is set if compaction hides when it took over: at or before FromRevision.
	HeldEarlier bool   `json:"held_earlier"`
	Value       *Value `json:"value,omitempty"`
}

// Election follows the holders under a prefix on every member.
func (b *Builder) Election(prefix []byte) (*Election, error) {
	lanes, err := b.lanes(0)
	if err != nil {
		return nil, err
	}
	e := &Election{SchemaVersion: SchemaVersion, Leaders: []Leader{}, Members: []string{}, Disagreements: []Succession{}, Notes: []string{}}
	slices.SortStableFunc(lanes, func(x, y *lane) int {
		if byHealth := cmp.Or(order.FalseFirst(b.IsWrong(x.Member), b.IsWrong(y.Member)), len(x.DB.History.Lost)-len(y.DB.History.Lost)); byHealth != 0 {
			return byHealth
		}
		return int(y.DB.History.Head - x.DB.History.Head)
	})
	start := int64(0)
	for i, l := range lanes {
		if len(l.DB.History.Lost) > 0 {
			e.Notes = append(e.Notes, l.Name+" is left out: some of its revisions cannot be read.")
			continue
		}
		leaders, from := b.succession(l, request.Prefix(prefix))
		if i == 0 {
			if e.Leaders, start = leaders, from; from > 1 {
				e.Notes = append(e.Notes, fmt.Sprintf("Holders before revision %d are compacted.", from))
			}
		}
		departs := departure(e.Leaders, leaders, max(start, from), min(l.DB.History.Head, lanes[0].DB.History.Head))
		same := slices.IndexFunc(e.Disagreements, func(s Succession) bool { return departure(s.Leaders, leaders, from, l.DB.History.Head) == 0 })
		switch {
		case departs == 0:
			e.Members = append(e.Members, l.Name)
		case same >= 0:
			e.Disagreements[same].Members = append(e.Disagreements[same].Members, l.Name)
		default:
			e.Disagreements = append(e.Disagreements, Succession{Members: []string{l.Name}, FromRevision: departs, Leaders: leaders})
		}
	}
	return e, b.Ctx.Err()
}

// succession returns the holders, and the revision from which they are known.
func (b *Builder) succession(l *lane, span request.Span) ([]Leader, int64) {
	from := l.DB.History.Compacted
	if l.replayedTo >= from {
		from = 1
	}
	leaders, candidates := []Leader{}, map[keyspace.KeyID]*keyspace.Record{}
	var holder *keyspace.Record
	note := func(record *keyspace.Record) {
		if !span.Contains(b.Table.Key(record.Key)) {
			return
		}
		if candidates[record.Key] = record; record.Tombstone {
			delete(candidates, record.Key)
		}
	}
	for record := range l.historyAt(from).Live(from) {
		note(record)
	}
	for revision := from; revision <= l.DB.History.Head && b.Ctx.Err() == nil; revision = l.nextRevision(revision + 1) {
		for record := range l.historyAt(revision).Between(max(revision, from+1), revision) {
			note(record)
		}
		if holder != nil {
			if current := candidates[holder.Key]; current != nil && current.Create == holder.Create {
				continue
			}
			leaders[len(leaders)-1].ToRevision = new(revision)
		}
		if holder = b.oldest(candidates); holder != nil {
			leaders = append(leaders, Leader{
				Key: b.key(b.Table.Key(holder.Key)), FromRevision: revision, Lease: leaseID(holder.Lease),
				HeldEarlier: revision == from && holder.Create < from, Value: b.storedValue(holder, true),
			})
		}
	}
	return leaders, from
}

func (b *Builder) oldest(candidates map[keyspace.KeyID]*keyspace.Record) *keyspace.Record {
	var oldest *keyspace.Record
	for _, record := range candidates {
		if oldest == nil || record.Create < oldest.Create ||
			record.Create == oldest.Create && string(b.Table.Key(record.Key)) < string(b.Table.Key(oldest.Key)) {
			oldest = record
		}
	}
	return oldest
}

// departure returns the first revision from first to last at which two successions name other holders, or 0.
func departure(a, b []Leader, first, last int64) int64 {
	holderAt := func(leaders []Leader, revision int64) string {
		at, exact := slices.BinarySearchFunc(leaders, revision, func(l Leader, revision int64) int { return int(l.FromRevision - revision) })
		if !exact {
			at--
		}
		if at < 0 || leaders[at].ToRevision != nil && *leaders[at].ToRevision <= revision {
			return ""
		}
		return leaders[at].Key.Key
	}
	changes := []int64{first}
	for _, leader := range slices.Concat(a, b) {
		if changes = append(changes, leader.FromRevision); leader.ToRevision != nil {
			changes = append(changes, *leader.ToRevision)
		}
	}
	slices.Sort(changes)
	for _, revision := range changes {
		if revision >= first && revision <= last && holderAt(a, revision) != holderAt(b, revision) {
			return revision
		}
	}
	return 0
}
