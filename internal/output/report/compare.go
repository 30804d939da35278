package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Verification is the document of verify, and the core of compare's.
type Verification struct {
	SchemaVersion int                `json:"schema_version"`
	Verdict       diagnose.Verdict   `json:"verdict"`
	Summary       string             `json:"summary"`
	Suspects      []string           `json:"suspects"`
	Members       []Member           `json:"members"`
	Findings      []diagnose.Finding `json:"findings"`
	Checked       []string           `json:"checked"`
	NotChecked    []string           `json:"not_checked"`
}

// Comparison is the document of compare.
type Comparison struct {
	Verification
	Advice          string      `json:"advice"`
	FirstDivergence *Divergence `json:"first_divergence"`
	// Groups holds the members that agree with each other.
	Groups     [][]string `json:"groups"`
	LastLeader *string    `json:"last_leader"`
	Keys       Keys       `json:"keys"`
	// Around holds the entries near the first divergence.
	Around []AroundRow `json:"around"`
	// CrossCheck says how to confirm the divergence with etcd's own tools.
	CrossCheck *string `json:"cross_check"`
}

// Divergence is where the histories first part.
type Divergence struct {
	Revision  int64   `json:"revision"`
	Exact     bool    `json:"exact"`
	RaftIndex *uint64 `json:"raft_index"`
	Key       *Key    `json:"key"`
	Object    *string `json:"object"`
	// EstimatedTime comes from a Kubernetes object's own timestamps.
	EstimatedTime *string `json:"estimated_time"`
}

// AroundRow is one entry and what each member did with it.
type AroundRow struct {
	RaftIndex uint64   `json:"raft_index"`
	Term      uint64   `json:"term"`
	Request   string   `json:"request"`
	Outcomes  []string `json:"outcomes"` // in the order of Members
}

// Verify judges each member on its own.
func (b *Builder) Verify() (*Verification, error) {
	b.Conclude()
	facts, err := b.facts(true)
	if err != nil {
		return nil, err
	}
	v := b.verification(diagnose.Diagnose(facts, b.Policy))
	for i, m := range b.Members {
		v.Members[i].Startup = new(diagnose.PredictStartup(m))
	}
	return &v, nil
}

// Diagnosis returns the findings of a compared case, and what they rest on.
func (b *Builder) Diagnosis() (diagnose.Result, error) {
	facts, err := b.facts(false)
	if err != nil {
		return diagnose.Result{}, err
	}
	return diagnose.Diagnose(facts, b.Policy), nil
}

// Comparison reports a compared case.
func (b *Builder) Comparison() (*Comparison, error) {
	result, err := b.Diagnosis()
	if err != nil {
		return nil, err
	}
	c := &Comparison{Verification: b.verification(result), Advice: result.Advice, Groups: [][]string{}, Around: []AroundRow{}}
	for _, group := range b.Groups {
		c.Groups = append(c.Groups, crosscheck.Names(group))
	}
	if leader := b.LastLeader(); leader != 0 && result.Verdict != diagnose.Unrelated {
		c.LastLeader = new(b.nameOf(leader))
	}
	if b.First != nil {
		c.FirstDivergence, c.Around, c.CrossCheck = b.divergence(), b.around(), b.crossCheck()
	}
	atOneIndex := b.AtOneIndex()
	if result.Verdict == diagnose.Unrelated {
		atOneIndex = &crosscheck.KeyComparison{}
	}
	heads := b.AtHeads()
	var headCount *int
	err = parallel.Both(b.Ctx, func(context.Context) (err error) {
		c.Keys, err = b.keys(atOneIndex, Filter{}, false)
		return err
	}, func(ctx context.Context) error {
		if len(heads.Members) < 2 {
			return nil
		}
		_, err := b.CompareKeys(ctx, heads, nil)
		headCount = new(len(heads.InContent))
		return err
	})
	if err != nil {
		return nil, err
	}
	c.Keys.HeadAgainstHead = headCount
	return c, nil
}

func (b *Builder) facts(alone bool) (diagnose.Facts, error) {
	facts := diagnose.Facts{Case: b.Case, Alone: alone, Departures: map[*member.Member]diagnose.Departure{}, Subject: map[string]string{}}
	for _, m := range b.Where(func(m *member.Member) bool { return b.Blame[m] != nil }) {
		blame := b.Blame[m]
		dictated, peers, err := b.Expected(b.Ctx, m)
		if err != nil {
			return facts, err
		}
		if dictated == nil {
			continue
		}
		split, taken := crosscheck.Split{Revision: blame.Revision, Exact: blame.Exact}, crosscheck.LineageOf(m)
		departure := diagnose.Departure{Peers: peers}
		var extra parallel.Task
		extra.Start(func() { departure.Extra = crosscheck.Lost(*dictated, taken, split) })
		departure.Missed = crosscheck.Lost(taken, *dictated, split)
		extra.Wait()
		facts.Departures[m] = departure
		if key, known := b.Table.Find(blame.Key); known {
			facts.Subject[string(blame.Key)] = b.describeObject(b.object(nearest(dictated.History, key, blame.Revision)))
		}
	}
	return facts, nil
}

// nearest returns the key's value at a revision, or else just before it, or else today.
func nearest(h *keyspace.History, key keyspace.KeyID, revision int64) *keyspace.Record {
	for _, at := range []int64{revision, revision - 1, h.Head} {
		if record := h.Get(key, at); record != nil {
			return record
		}
	}
	return nil
}

func (b *Builder) verification(result diagnose.Result) Verification {
	v := Verification{
		SchemaVersion: SchemaVersion, Verdict: result.Verdict, Summary: result.Summary,
		Suspects: result.Suspects, Findings: result.Findings, Members: []Member{},
	}
	for _, m := range b.Members {
		v.Members = append(v.Members, b.member(m))
	}
	v.Checked, v.NotChecked = b.coverage(v.Members)
	return v
}

func (b *Builder) divergence() *Divergence {
	first := b.First
	d := &Divergence{Revision: first.Revision, Exact: first.Exact, RaftIndex: prose.Known(first.Index)}
	if !first.Exact {
		return d
	}
	var key []byte
	for _, m := range b.Members {
		if blame := b.Blame[m]; key == nil && blame != nil && blame.Revision == first.Revision {
			key = blame.Key
		}
	}
	for _, m := range b.Where(func(m *member.Member) bool { return m.HasKeys() && !b.IsWrong(m) }) {
		records := m.DB.History.Revision(first.Revision)
		if index := m.Best().Alignment.Index(first.Revision); len(records) == 0 || index != first.Index && first.Index != 0 {
			continue
		}
		if key == nil {
			key = b.Table.Key(records[0].Key)
		}
		if object := b.object(records[0]); object != nil && slices.Equal(key, b.Table.Key(records[0].Key)) {
			if d.Object = new(b.describeObject(object)); !object.WrittenAt().IsZero() {
				d.EstimatedTime = new(object.WrittenAt().Format(time.RFC3339))
			}
		}
		break
	}
	if len(key) > 0 {
		d.Key = new(b.key(key))
	}
	return d
}

func (b *Builder) around() []AroundRow {
	const before, after = 2, 3
	rows := []AroundRow{}
	holders := b.Where(func(m *member.Member) bool { return m.OwnLog() != nil && m.Log.Find(b.First.Index) != nil })
	if len(holders) == 0 {
		return rows
	}
	holder := holders[0]
	var describer entryDescriber
	for entry := range holder.Log.Between(max(b.First.Index, before+1)-before, min(b.First.Index+after, holder.Log.CommittedTo)) {
		row := AroundRow{RaftIndex: entry.Index, Term: entry.Term, Request: describer.describe(b, holder, &entry).Brief()}
		for _, m := range b.Members {
			outcome := outcomeText(m, entry.Index)
			if m.OwnLog() != nil {
				if _, differs := m.Log.ConflictsAt(holder.Log, entry.Index); differs {
					outcome = "other entry: " + outcome
				}
			}
			row.Outcomes = append(row.Outcomes, outcome)
		}
		rows = append(rows, row)
	}
	return rows
}

func (b *Builder) crossCheck() *string {
	for _, pair := range b.Pairs {
		split := pair.Split
		if split == nil || !pair.Keys.HasWindow() || split.Revision != b.First.Revision && b.First.Revision > pair.Keys.From ||
			pair.A.DB.History.Compacted != pair.B.DB.History.Compacted || pair.Keys.Differs == 0 {
			continue
		}
		text := fmt.Sprintf("On scratch copies of the dbs of %s and %s (it changes its input), etcdutl hashkv --rev %d differs",
			pair.A.Name, pair.B.Name, min(max(pair.Keys.Differs, pair.Keys.From+1), pair.Keys.To))
		if pair.Keys.Differs > pair.Keys.From+1 {
			text += fmt.Sprintf(", and --rev %d is equal", pair.Keys.Differs-1)
		}
		return new(text + ".")
	}
	return nil
}

func isReceived(snapshot wal.Snapshot) bool { return snapshot.Received }
