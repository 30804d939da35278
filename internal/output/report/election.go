package report

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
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

// Leader is one holder: the key at the front of an etcd lock's queue, or a Kubernetes Lease and its holder.
type Leader struct {
	Key
	// Holder is a Lease's holderIdentity; nil for an etcd lock.
	Holder       *string `json:"holder"`
	FromRevision int64   `json:"from_revision"`
	// ToRevision is the revision at which it stopped being the holder; nil if it still is.
	ToRevision *int64  `json:"to_revision"`
	Lease      *string `json:"lease"`
	// HeldEarlier is set if compaction hides when it took over: at or before FromRevision.
	HeldEarlier bool   `json:"held_earlier"`
	Value       *Value `json:"value,omitempty"`
}

// NewElection reports who held the locks under a prefix.
func NewElection(in *incident.Incident, election *query.Election, options Options) *Election {
	v := newView(in, options)
	e := &Election{
		SchemaVersion: SchemaVersion, Leaders: []Leader{},
		Members: []string{}, Disagreements: []Succession{}, Notes: []string{},
	}
	for i, s := range election.Successions {
		if i > 0 {
			e.Disagreements = append(e.Disagreements,
				Succession{crosscheck.Names(s.Members), s.DepartsAt, v.leaders(s.Tenures)})
			continue
		}
		e.Members, e.Leaders = crosscheck.Names(s.Members), v.leaders(s.Tenures)
		if s.KnownFrom > 1 {
			e.Notes = append(e.Notes, fmt.Sprintf("Holders before revision %d are compacted.", s.KnownFrom))
		}
		if s.Sealed > 0 {
			e.Notes = append(e.Notes, "The holders of "+prose.Count(s.Sealed, "Lease")+
				" cannot be read: they are encrypted, damaged or in a digest.")
		}
	}
	for _, m := range election.Unreadable {
		e.Notes = append(e.Notes, m.Name+" is left out: it has no db, or some of its revisions cannot be read.")
	}
	return e
}

func (v *view) leaders(tenures []query.Tenure) []Leader {
	leaders := []Leader{}
	for _, t := range tenures {
		leader := Leader{
			Key: v.key(v.Table.Key(t.Record.Key)), FromRevision: t.From, ToRevision: prose.Known(t.To),
			Lease: leaseID(t.Record.Lease), HeldEarlier: t.BeganEarlier,
		}
		if t.Holder == "" {
			leader.Value = v.storedValue(t.Record, true)
		} else {
			leader.Holder = new(v.policy.Name(redact.User, t.Holder))
		}
		leaders = append(leaders, leader)
	}
	return leaders
}
