package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

// indexedRows merges the rows that several members' logs have in common.
type indexedRows struct {
	rows []*TimelineRow
	seen map[string]*TimelineRow
}

func (r *indexedRows) add(m *incident.Member, row *TimelineRow) {
	id := fmt.Sprint(*row.RaftIndex, row.Text)
	if r.seen == nil {
		r.seen = map[string]*TimelineRow{}
	}
	if r.seen[id] == nil {
		row.Changes, r.seen[id], r.rows = []Change{}, row, append(r.rows, row)
	}
	r.seen[id].Members = append(r.seen[id].Members, m.Name)
}

func (r *indexedRows) sorted() []*TimelineRow {
	slices.SortStableFunc(r.rows, func(a, b *TimelineRow) int { return cmp.Compare(*a.RaftIndex, *b.RaftIndex) })
	return r.rows
}

// events lists what happened to the cluster, as opposed to its keys, between two revisions; 0 for no bound.
func (v *view) events(from, to int64) []*TimelineRow {
	var rows indexedRows
	for _, m := range v.Where(func(m *incident.Member) bool { return m.OwnLog() != nil }) {
		add := func(index uint64, kind, text string) {
			row := &TimelineRow{
				Kind: "event", RaftIndex: &index, Revision: prose.Known(m.RevisionAt(index)), Event: kind, Text: text,
			}
			when := v.Clock.Entry(m, index)
			if row.When = whenOf(when); !v.span.Holds(when) {
				return
			}
			row.bounds = when
			if entry := m.Log.Find(index); entry != nil {
				row.Term = &entry.Term
			}
			at := m.RevisionAt(index)
			if from+to == 0 || at >= max(from, 1) && at <= cmp.Or(to, math.MaxInt64) {
				rows.add(m, row)
			}
		}
		for all := m.Log.Stretches; len(all) > 1 && all[1].First <= m.Log.CommittedTo; all = all[1:] {
			if all[1].Term != all[0].Term && all[1].First == all[0].Last+1 {
				add(all[1].First, "leader-change", fmt.Sprintf("a leader was elected for term %d", all[1].Term))
			}
		}
		// Each write that the quota refuses raises the alarm again.
		type alarm struct {
			member uint64
			kind   int
		}
		isRaised := map[alarm]bool{}
		for _, event := range m.Events {
			if own := (alarm{event.Member.ID, event.Alarm}); event.Kind == member.AlarmRaised && isRaised[own] {
				continue
			} else if event.Alarm != 0 {
				isRaised[own] = event.Kind == member.AlarmRaised
			}
			add(event.Index, string(event.Kind), v.eventText(event))
		}
		for _, snapshot := range m.Log.Snapshots {
			switch {
			case snapshot.Index == 0:
			case snapshot.Index == m.Log.RestoredAt:
				add(snapshot.Index, "restore", "restored from a backup")
			case snapshot.Received:
				add(snapshot.Index, "snapshot-received", "received the leader's db in a snapshot")
			default:
				add(snapshot.Index, "snapshot", "took a raft snapshot")
			}
		}
	}
	return rows.sorted()
}
