package report

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/procedure"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// Verification is the document of verify, and the core of compare's.
type Verification struct {
	SchemaVersion int              `json:"schema_version"`
	Verdict       diagnose.Verdict `json:"verdict"`
	Summary       string           `json:"summary"`
	// Reach says how much of the members' logs was checked.
	Reach      string             `json:"reach"`
	Suspects   []string           `json:"suspects"`
	Members    []Member           `json:"members"`
	Findings   []diagnose.Finding `json:"findings"`
	Checked    []string           `json:"checked"`
	NotChecked []string           `json:"not_checked"`
	Notes      []string           `json:"notes"`
}

// ReachIfUnfaulted is Reach, for the verdicts that rest on it.
func (v *Verification) ReachIfUnfaulted() string {
	if v.Verdict != diagnose.Consistent && v.Verdict != diagnose.Inconclusive {
		return ""
	}
	return v.Reach
}

// Comparison is the document of compare.
type Comparison struct {
	Verification
	Advice          string      `json:"advice"`
	FirstDivergence *Divergence `json:"first_divergence"`
	// BetweenBackups names two backups, the older first, between which it went wrong. It is empty if there are none.
	BetweenBackups []string `json:"between_backups"`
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
	// Basis is proved if Exact is set. Otherwise the revision lies from EarliestRevision, if that is
	// known, to Revision; and SearchLimit names the search that ended early, if one did.
	Basis            proof.Basis  `json:"basis"`
	EarliestRevision *int64       `json:"earliest_revision"`
	SearchLimit      *proof.Limit `json:"search_limit"`
	Key              *Key         `json:"key"`
	Object           *string      `json:"object"`
	Estimate
}

// AroundRow is one entry and what each member did with it.
type AroundRow struct {
	RaftIndex uint64   `json:"raft_index"`
	Term      uint64   `json:"term"`
	Request   string   `json:"request"`
	Outcomes  []string `json:"outcomes"` // in the order of Members
}

// NewVerification reports members that were judged alone.
func NewVerification(in *incident.Incident, diagnosis diagnose.Result, options Options) *Verification {
	doc := newView(in, options).verification(diagnosis)
	for i, m := range in.Members {
		doc.Members[i].Startup = new(diagnosis.Starts[m])
	}
	return &doc
}

// NewComparison reports members that were analysed together.
func NewComparison(in *incident.Incident, diagnosis diagnose.Result, keys query.Overview, options Options) *Comparison {
	v := newView(in, options)
	c := &Comparison{
		Verification: v.verification(diagnosis), Advice: diagnosis.Advice, Groups: [][]string{}, Around: []AroundRow{},
		BetweenBackups: []string{},
	}
	// compare does not look closely enough to promise a start, so it tells only what stands in the way.
	for i, m := range in.Members {
		if start := diagnosis.Starts[m]; start.Remedy != "" || start.Logged != nil && start.Logged.IsLastRun {
			c.Members[i].Startup = &start
		}
	}
	for _, group := range in.Groups {
		c.Groups = append(c.Groups, crosscheck.Names(group))
	}
	if leader := in.LastLeader(); leader != 0 && diagnosis.Verdict != diagnose.Unrelated {
		c.LastLeader = new(v.nameOf(leader))
	}
	if in.First != nil {
		c.FirstDivergence, c.Around, c.CrossCheck = v.divergence(), v.around(), crossCheck(query.FindHashCheck(in))
	}
	if step := in.FirstBadStep(); step != nil && in.First != nil {
		c.BetweenBackups = []string{step.Before.Name, step.After.Name}
	}
	c.Keys = v.keys(keys.AtOneIndex, false)
	c.Notes = v.allNotes()
	if keys.AtHeads != nil {
		c.Keys.HeadAgainstHead = new(len(keys.AtHeads.InContent))
	}
	return c
}

func (v *view) verification(diagnosis diagnose.Result) Verification {
	doc := Verification{
		SchemaVersion: SchemaVersion, Verdict: diagnosis.Verdict, Summary: diagnosis.Summary,
		Suspects: crosscheck.Names(diagnosis.Suspects), Findings: diagnosis.Findings, Members: []Member{},
	}
	for _, m := range v.Members {
		doc.Members = append(doc.Members, v.member(m))
	}
	doc.Checked, doc.NotChecked = v.coverage(doc.Members)
	doc.Reach, doc.Notes = reachOf(doc.Members), v.allNotes()
	if len(v.Problems) > 0 {
		doc.Reach = "Only what could be read was checked."
	}
	return doc
}

func (v *view) divergence() *Divergence {
	first := v.First
	d := &Divergence{
		Revision: first.Revision, Exact: first.IsExact(), RaftIndex: prose.Known(first.Index),
		Basis: first.Basis, EarliestRevision: prose.Known(first.Earliest), Estimate: estimateOf(v.divergenceTime()),
	}
	if first.Limit != "" {
		d.SearchLimit = &first.Limit
	}
	if !d.Exact {
		return d
	}
	var key []byte
	for _, m := range v.Members {
		if key == nil && m.Blame != nil && m.Blame.At.Revision == first.Revision {
			key = m.Blame.Entry.Key
		}
	}
	if record := v.soundRecordAt(first); record != nil && (key == nil || slices.Equal(key, v.Table.Key(record.Key))) {
		key = v.Table.Key(record.Key)
		if object := v.Object(record); object != nil {
			d.Object = new(diagnose.ObjectText(object, v.policy))
		}
	}
	if len(key) > 0 {
		d.Key = new(v.key(key))
	}
	return d
}

// soundRecordAt returns the first record that a sound member holds of the write at a place, or nil.
func (v *view) soundRecordAt(at *proof.Location) *keyspace.Record {
	for _, m := range v.Where(func(m *incident.Member) bool { return m.HasKeys() && !v.IsWrong(m) }) {
		records := m.DB.History.Revision(at.Revision)
		if len(records) > 0 && (at.Index == 0 || m.Alignment().Index(at.Revision) == at.Index) {
			return records[0]
		}
	}
	return nil
}

func (v *view) around() []AroundRow {
	const before, after = 2, 3
	rows := []AroundRow{}
	holders := v.Where(func(m *incident.Member) bool { return m.OwnLog() != nil && m.Log.Find(v.First.Index) != nil })
	if len(holders) == 0 {
		return rows
	}
	holder := holders[0]
	first, last := max(v.First.Index, before+1)-before, min(v.First.Index+after, holder.Log.CommittedTo)
	for entry := range holder.Log.Between(first, last) {
		row := AroundRow{RaftIndex: entry.Index, Term: entry.Term, Request: v.describe(holder, &entry).Brief()}
		for _, m := range v.Members {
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

func crossCheck(check *query.HashCheck) *string {
	if check == nil {
		return nil
	}
	who := check.A.Name + " and " + check.B.Name
	text := fmt.Sprintf(
		"On scratch copies of the dbs of %s (it changes its input), etcdutl hashkv --rev %d FILE differs",
		who, check.Revision)
	if !check.IsOffline {
		text = fmt.Sprintf(
			"While %s run, and until they compact again, %s endpoint hashkv --rev %d differs between them",
			who, procedure.Etcdctl(check.A.Release()), check.Revision)
	}
	if check.EqualAt != 0 {
		text += fmt.Sprintf(", and --rev %d is equal", check.EqualAt)
	}
	if check.NeedsNewerTool {
		text += ". Use the etcdutl of etcd 3.7"
	}
	return new(text + ".")
}
