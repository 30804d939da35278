package report

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// Recovery is the document of recover.
type Recovery struct {
	SchemaVersion int              `json:"schema_version"`
	Verdict       diagnose.Verdict `json:"verdict"`
	Summary       string           `json:"summary"`
	// Keep is empty if only the log is right, or if a choice is needed.
	Keep           []string  `json:"keep"`
	Rebuild        []string  `json:"rebuild"`
	NeedsChoice    bool      `json:"needs_choice"`
	BothSidesWrote bool      `json:"both_sides_wrote"`
	Choices        []Choice  `json:"choices"`
	Quorum         *Quorum   `json:"quorum"`
	Snapshot       *Snapshot `json:"snapshot"`
	Steps          []Step    `json:"steps"`
}

// Choice is one history that could be kept, and what keeping it costs.
type Choice struct {
	Members  []string `json:"members"` // empty for the state that only the log holds
	Standing string   `json:"standing"`
	IsKept   bool     `json:"is_kept"`
	Revision int64    `json:"revision"`
	// LostWrites counts committed writes that are proved to have taken effect only on other sides.
	LostWrites int `json:"lost_writes"`
	// UndecidedWrites counts further writes of other sides, of which the evidence does not show that.
	UndecidedWrites int `json:"undecided_writes"`
	// MayRevert counts the lost writes that, if written again, could undo a write of this side.
	MayRevert int `json:"may_revert"`
	// LostAtLeast is set if there may be more than LostWrites.
	LostAtLeast  bool        `json:"lost_at_least"`
	Lost         []LostWrite `json:"lost"`
	StillCurrent int         `json:"still_current"`
	CurrentKeys  []Key       `json:"current_keys"`
	Locks        []Key       `json:"contested_locks"`
}

// LostWrite is a committed write that took effect only on some members.
type LostWrite struct {
	Members    []string `json:"members"`
	RaftIndex  *uint64  `json:"raft_index"`
	Revision   int64    `json:"revision"`
	Request    string   `json:"request"`
	ReceivedBy *string  `json:"received_by"`
}

// Quorum is whether the good members that were examined can carry the cluster.
type Quorum struct {
	Voters int  `json:"voters"`
	Good   int  `json:"good"`
	Holds  bool `json:"holds"`
	// MayHold is set if it does not, but would if the voters that were not examined are good.
	MayHold bool `json:"may_hold"`
}

// NewRecovery words a plan. snapshot is nil if none was written.
func NewRecovery(
	in *incident.Incident, verdict diagnose.Verdict, plan *recovery.Plan, snapshot *Snapshot, options Options,
) *Recovery {
	v := newView(in, options)
	r := &Recovery{
		SchemaVersion: SchemaVersion, Verdict: verdict,
		NeedsChoice: plan.Base == nil, BothSidesWrote: plan.BothSidesWrote(),
		Keep: []string{}, Rebuild: []string{}, Choices: []Choice{}, Snapshot: snapshot, Steps: []Step{},
	}
	for _, choice := range plan.Choices {
		r.Choices = append(r.Choices, v.choice(choice, choice == plan.Kept))
	}
	if r.NeedsChoice {
		r.Summary = "the evidence cannot say which side is right. Weigh the losses below, " +
			"then run again with --keep NAME."
		return r
	}
	r.Keep, r.Rebuild = crosscheck.Names(plan.Good), crosscheck.Names(plan.Bad)
	if len(r.Keep) == 0 && plan.Kept != nil {
		r.Keep = crosscheck.Names(slices.DeleteFunc(slices.Clone(plan.Kept.Members), func(m *incident.Member) bool {
			return slices.Contains(plan.Bad, m)
		}))
	}
	slices.Sort(r.Keep)
	if q := plan.Quorum(); q != nil {
		r.Quorum = &Quorum{Voters: q.Voters, Good: q.Good, Holds: q.Holds, MayHold: q.MayHold}
	}
	switch {
	case len(r.Keep) == 0:
		r.Summary = "none of these dbs can be kept as it is."
	case len(r.Rebuild) == 0:
		r.Summary = "keep " + prose.And(r.Keep) + ". Nothing that was examined needs rebuilding."
	default:
		r.Summary = fmt.Sprintf("keep %s. Rebuild %s.", prose.And(r.Keep), prose.And(r.Rebuild))
	}
	r.Steps = v.steps(plan, r)
	return r
}

func (v *view) choice(choice *recovery.Choice, isKept bool) Choice {
	c := Choice{
		Members: crosscheck.Names(choice.Members), IsKept: isKept,
		Revision: choice.Lineage.History.Head, Standing: "not shown wrong",
		Lost: []LostWrite{}, CurrentKeys: []Key{}, Locks: []Key{},
	}
	slices.Sort(c.Members)
	switch {
	case choice.IsWrong:
		c.Standing = "proved wrong"
	case len(choice.Members) == 0:
		c.Standing = "what the log dictates"
	case slices.ContainsFunc(choice.Members, func(m *incident.Member) bool { return m.Best().HasKnownStart() }):
		c.Standing = "follows its log"
	}
	for _, loss := range choice.Losses {
		c.LostWrites, c.StillCurrent = c.LostWrites+len(loss.Writes), c.StillCurrent+len(loss.Current)
		c.LostAtLeast = c.LostAtLeast || loss.AtLeast
		c.UndecidedWrites, c.MayRevert = c.UndecidedWrites+loss.Undecided, c.MayRevert+choice.Reverting(&loss)
		for _, write := range limited(loss.Writes, v.limit) {
			c.Lost = append(c.Lost, v.lostWrite(loss.From, write))
		}
		for _, key := range limited(loss.Current, v.limit) {
			c.CurrentKeys = append(c.CurrentKeys, v.key(v.Table.Key(key)))
		}
	}
	for _, lock := range limited(choice.Locks, v.limit) {
		c.Locks = append(c.Locks, v.key(lock))
	}
	return c
}

// lostWrite words a write by its record if it has just one, and else by its request.
func (v *view) lostWrite(from *recovery.Choice, write incident.Write) LostWrite {
	row := LostWrite{
		Members: crosscheck.Names(from.Members), RaftIndex: prose.Known(write.Index), Revision: write.Revision,
	}
	for _, m := range v.Where(func(m *incident.Member) bool { return m.Log != nil && m.Log == from.Lineage.Log }) {
		if entry := m.Log.Find(write.Index); entry != nil {
			request := v.describe(m, entry)
			row.Request, row.ReceivedBy = request.Brief(), request.ReceivedBy
		}
	}
	records := from.Lineage.History.Revision(write.Revision)
	if len(records) == 1 || len(records) > 0 && row.Request == "" {
		verb := "put "
		if records[0].Tombstone {
			verb = "delete "
		}
		row.Request = verb + v.policy.KeyText(v.Table.Key(records[0].Key))
	}
	return row
}

func (v *view) highestRevision() int64 {
	highest := int64(0)
	for _, m := range v.Where((*incident.Member).HasKeys) {
		highest = max(highest, m.DB.History.Head)
	}
	return highest
}
