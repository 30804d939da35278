package incident

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Departure is how a wrong member's writes differ from what the log dictates.
type Departure struct {
	// Missed are the writes that should have taken effect on it, and Extra those that should not.
	Missed, Extra Loss
	// Peers are the sound members that hold what the log dictates.
	Peers []*Member
	// Subject is the Kubernetes object that the fault concerns, or nil.
	Subject *kube.Object
}

func (in *Incident) departures(ctx context.Context) (map[*Member]Departure, error) {
	departures := map[*Member]Departure{}
	for _, m := range in.Where(func(m *Member) bool { return m.Blame != nil }) {
		expected, peers, err := in.Expected(ctx, m)
		if err != nil {
			return nil, err
		}
		if expected == nil {
			continue
		}
		departure, taken := Departure{Peers: peers}, LineageOf(m)
		var extra parallel.Task
		extra.Start(func() { departure.Extra = Lost(*expected, taken, m.Blame.At) })
		departure.Missed = Lost(taken, *expected, m.Blame.At)
		extra.Wait()
		if key, known := in.Table.Find(m.Blame.Entry.Key); known {
			departure.Subject = in.Object(nearest(expected.History, key, m.Blame.At.Revision))
		}
		departures[m] = departure
	}
	return departures, nil
}

// Expected returns the lineage that the log dictates for a member that is proved wrong, or nil, and
// the sound peers that hold it. It replays the log unless a peer's alignment reaches back to the fault.
func (in *Incident) Expected(ctx context.Context, m *Member) (*Lineage, []*Member, error) {
	peers := in.PeersWhere(m, func(peer *Member, pair *crosscheck.Pair) bool {
		isOtherSide := pair.Relation == crosscheck.SameLog && pair.Split != nil
		return isOtherSide && !in.IsWrong(peer) && peer.HasHead()
	})
	check := m.Best()
	goal := logcheck.Goal{Index: m.Applied(), OlderBehaviour: check.OlderBehaviour, Member: m.ID()}
	var held *Lineage
	if len(peers) > 0 {
		furthest := slices.MaxFunc(peers, func(a, b *Member) int { return cmp.Compare(a.Applied(), b.Applied()) })
		if held = new(LineageOf(furthest)); !held.MissesFaultOf(m) {
			return held, peers, nil
		}
		goal.Index, goal.Follow = max(goal.Index, furthest.Applied()), furthest.Alignment()
	}
	var replayed *logcheck.Replayed
	var err error
	if entries := in.Entries(m, m.Applied()); check.LastGood != nil {
		replayed, err = logcheck.Replay(ctx, entries, check.LastGood, goal)
	} else {
		replayed, err = logcheck.Dictated(ctx, entries, m.DB.History, check, goal)
	}
	if replayed == nil || err != nil {
		return held, peers, err
	}
	return &Lineage{History: replayed.History, Alignment: &replayed.Alignment, Log: m.OwnLog()}, peers, nil
}

// nearest returns the key's value at a revision, or else just before it, or else today.
func nearest(h *keyspace.History, key keyspace.KeyID, revision int64) *keyspace.Record {
	return cmp.Or(h.Get(key, revision), h.Get(key, revision-1), h.Get(key, h.Head))
}

// Object decodes a record as a Kubernetes object. It returns nil if it is none, or cannot be read.
func (in *Incident) Object(record *keyspace.Record) *kube.Object {
	if record == nil || record.Tombstone {
		return nil
	}
	value, err := in.Table.Value(record)
	if err != nil {
		return nil
	}
	return kube.Decode(in.Table.Key(record.Key), value)
}
