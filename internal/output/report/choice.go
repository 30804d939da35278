package report

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// Choice is one history that could be kept, and what keeping it costs.
type Choice struct {
	Members []string `json:"members"` // empty for the state that only the log holds
	// Older names those of them that are backups from before Revision.
	Older    []string `json:"-"`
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
	LostAtLeast bool        `json:"lost_at_least"`
	Lost        []LostWrite `json:"lost"`
	// Impact counts the lost writes to Kubernetes objects.
	Impact       []Impact `json:"impact"`
	StillCurrent int      `json:"still_current"`
	CurrentKeys  []Key    `json:"current_keys"`
	Locks        []Key    `json:"contested_locks"`
}

// LostWrite is a committed write that took effect only on some members.
type LostWrite struct {
	Members    []string `json:"members"`
	RaftIndex  *uint64  `json:"raft_index"`
	Revision   int64    `json:"revision"`
	Request    string   `json:"request"`
	ReceivedBy *string  `json:"received_by"`
}

func (v *view) choice(choice *recovery.Choice, isKept bool) Choice {
	c := Choice{
		Members: crosscheck.Names(choice.Members), IsKept: isKept,
		Revision: choice.Lineage.History.Head, Standing: "not shown wrong",
		Lost: []LostWrite{}, CurrentKeys: []Key{}, Locks: []Key{},
	}
	slices.Sort(c.Members)
	for _, m := range choice.Members {
		if m.IsBackup() && m.HasHead() && m.DB.History.Head < c.Revision {
			c.Older = append(c.Older, m.Name)
		}
	}
	switch {
	case choice.IsWrong:
		c.Standing = "proved wrong"
	case len(choice.Members) == 0:
		c.Standing = "what the log dictates"
	case slices.ContainsFunc(choice.Members, func(m *incident.Member) bool { return m.Best().HasKnownStart() }):
		c.Standing = "follows its log"
	}
	counts := impacts{}
	for _, loss := range choice.Losses {
		c.LostWrites, c.StillCurrent = c.LostWrites+len(loss.Writes), c.StillCurrent+len(loss.Current)
		c.LostAtLeast = c.LostAtLeast || loss.AtLeast
		c.UndecidedWrites, c.MayRevert = c.UndecidedWrites+loss.Undecided, c.MayRevert+choice.Reverting(&loss)
		// A few lost objects must not be buried under heartbeats.
		var objects, churn []incident.Write
		for _, write := range loss.Writes {
			key := v.keyOf(loss.From, write)
			if counts.add(key); kube.IsChurn(key) {
				churn = append(churn, write)
			} else {
				objects = append(objects, write)
			}
		}
		for _, write := range limited(append(objects, churn...), v.limit) {
			c.Lost = append(c.Lost, v.lostWrite(loss.From, write))
		}
		current := slices.Clone(loss.Current)
		slices.SortStableFunc(current, func(a, b keyspace.KeyID) int {
			return falseFirst(kube.IsChurn(v.Table.Key(a)), kube.IsChurn(v.Table.Key(b)))
		})
		for _, key := range limited(current, v.limit) {
			c.CurrentKeys = append(c.CurrentKeys, v.key(v.Table.Key(key)))
		}
	}
	c.Impact = v.impact(counts)
	for _, lock := range limited(choice.Locks, v.limit) {
		c.Locks = append(c.Locks, v.key(lock))
	}
	return c
}

// keyOf returns the first key that a write changed, or nil. It lasts until the next entry is decoded.
func (v *view) keyOf(from *recovery.Choice, write incident.Write) []byte {
	if records := from.Lineage.History.Revision(write.Revision); len(records) > 0 {
		return v.Table.Key(records[0].Key)
	}
	if log := from.Lineage.Log; log != nil && log.HasPayloads() && log.Find(write.Index) != nil {
		if writes := v.cursor.Step(log.Find(write.Index), log).Op.Writes(); len(writes) > 0 {
			return writes[0].Key
		}
	}
	return nil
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
