package report

import (
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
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
	// LostWrites counts committed writes that took effect only on other sides.
	LostWrites int `json:"lost_writes"`
	// LostAtLeast is set if the evidence no longer shows the earliest of them.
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

// Snapshot describes the file that was written.
type Snapshot struct {
	File      string `json:"file"`
	Trailer   string `json:"sha256_trailer"`
	MadeFrom  string `json:"made_from"`
	Revision  int64  `json:"revision"`
	RaftIndex uint64 `json:"raft_index"`
	Compacted int64  `json:"compact_revision"`
	LiveKeys  int    `json:"live_keys"`
	Leases    int    `json:"leases"`
	Users     int    `json:"users"`
	// RevisionDrop is how far it lies below the highest revision that any member served.
	RevisionDrop int64 `json:"revision_drop"`
	// Uncommitted counts logged entries after it that are not known to be committed.
	Uncommitted int      `json:"uncommitted_entries"`
	Losses      []string `json:"losses"`
}

// Recovery words a plan. snapshot is nil if none was written.
func (b *Builder) Recovery(verdict diagnose.Verdict, plan *recovery.Plan, snapshot *Snapshot) *Recovery {
	r := &Recovery{
		SchemaVersion: SchemaVersion, Verdict: verdict, NeedsChoice: plan.Base == nil, BothSidesWrote: plan.BothSidesWrote(),
		Keep: []string{}, Rebuild: []string{}, Choices: []Choice{}, Snapshot: snapshot, Steps: []Step{},
	}
	for _, choice := range plan.Choices {
		r.Choices = append(r.Choices, b.choice(choice, choice == plan.Kept))
	}
	if r.NeedsChoice {
		r.Summary = "the evidence cannot say which side is right. Weigh the losses below, then run again with --keep NAME."
		return r
	}
	r.Keep, r.Rebuild = crosscheck.Names(plan.Good), crosscheck.Names(plan.Bad)
	if len(r.Keep) == 0 && plan.Kept != nil {
		r.Keep = crosscheck.Names(slices.DeleteFunc(slices.Clone(plan.Kept.Members), func(m *member.Member) bool { return slices.Contains(plan.Bad, m) }))
	}
	slices.Sort(r.Keep)
	if voters := plan.Base.Voters(); len(voters) > 0 {
		r.Quorum = &Quorum{Voters: len(voters)}
		for _, voter := range voters {
			if slices.ContainsFunc(plan.Good, func(m *member.Member) bool { return m.ID() == voter.ID }) {
				r.Quorum.Good++
			}
		}
		r.Quorum.Holds = r.Quorum.Good > len(voters)/2
		r.Quorum.MayHold = !r.Quorum.Holds && len(voters)-len(plan.Bad) > len(voters)/2
	}
	switch {
	case len(r.Keep) == 0:
		r.Summary = "none of these dbs can be kept as it is."
	case len(r.Rebuild) == 0:
		r.Summary = "keep " + prose.And(r.Keep) + ". Nothing that was examined needs rebuilding."
	default:
		r.Summary = fmt.Sprintf("keep %s. Rebuild %s.", prose.And(r.Keep), prose.And(r.Rebuild))
	}
	r.Steps = b.steps(plan, r)
	return r
}

func (b *Builder) choice(choice *recovery.Choice, isKept bool) Choice {
	c := Choice{
		Members: crosscheck.Names(choice.Members), IsKept: isKept, Revision: choice.Lineage.History.Head, Standing: "not shown wrong",
		Lost: []LostWrite{}, CurrentKeys: []Key{}, Locks: []Key{},
	}
	slices.Sort(c.Members)
	switch {
	case choice.IsWrong:
		c.Standing = "proved wrong"
	case len(choice.Members) == 0:
		c.Standing = "what the log dictates"
	case slices.ContainsFunc(choice.Members, func(m *member.Member) bool { return m.Best().Seeded }):
		c.Standing = "follows its log"
	}
	var describer entryDescriber
	for _, loss := range choice.Losses {
		c.LostWrites, c.StillCurrent, c.LostAtLeast = c.LostWrites+len(loss.Writes), c.StillCurrent+len(loss.Current), c.LostAtLeast || loss.AtLeast
		for _, write := range limited(loss.Writes, b.Limit) {
			row := LostWrite{Members: crosscheck.Names(loss.From.Members), RaftIndex: prose.Known(write.Index), Revision: write.Revision}
			for _, m := range b.Where(func(m *member.Member) bool { return m.Log != nil && m.Log == loss.From.Lineage.Log }) {
				if entry := m.Log.Find(write.Index); entry != nil {
					request := describer.describe(b, m, entry)
					row.Request, row.ReceivedBy = request.Brief(), request.ReceivedBy
				}
			}
			if records := loss.From.Lineage.History.Revision(write.Revision); len(records) > 0 && (row.Request == "" || len(records) == 1) {
				if row.Request = "put "; records[0].Tombstone {
					row.Request = "delete "
				}
				row.Request += b.Policy.KeyText(b.Table.Key(records[0].Key))
			}
			c.Lost = append(c.Lost, row)
		}
		for _, key := range limited(loss.Current, b.Limit) {
			c.CurrentKeys = append(c.CurrentKeys, b.key(b.Table.Key(key)))
		}
	}
	for _, lock := range limited(choice.Locks, b.Limit) {
		c.Locks = append(c.Locks, b.key(lock))
	}
	return c
}

// Snapshot describes a state that has been written to path.
func (b *Builder) Snapshot(state *recovery.State, path string, trailer []byte) *Snapshot {
	return &Snapshot{
		File: b.Policy.Name(redact.Path, path), Trailer: hex.EncodeToString(trailer), MadeFrom: state.Source,
		Revision: state.Keys.Head, RaftIndex: state.Index, Compacted: state.Compacted, LiveKeys: state.Keys.CountLive(state.Keys.Head),
		Leases: len(state.Leases), Users: len(state.Auth.Users), RevisionDrop: max(0, b.highestRevision()-state.Keys.Head),
		Uncommitted: state.Uncommitted, Losses: append([]string{}, state.Losses...),
	}
}

func (b *Builder) highestRevision() int64 {
	highest := int64(0)
	for _, m := range b.Where((*member.Member).HasKeys) {
		highest = max(highest, m.DB.History.Head)
	}
	return highest
}
