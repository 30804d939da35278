package recovery

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// Loss is the writes of one other choice that are lost.
type Loss struct {
	incident.Loss
	From    *Choice
	Parting incident.Parting
}

// MayRevert reports whether writing a record of a loss again could undo a write that the choice holds.
func (c *Choice) MayRevert(loss *Loss, record *keyspace.Record) bool {
	return loss.Parting.MayRevert(c.Lineage, loss.From.Lineage, record)
}

// Reverting counts the lost writes for some record of which MayRevert holds.
func (c *Choice) Reverting(loss *Loss) (count int) {
	mayRevert := func(record *keyspace.Record) bool { return c.MayRevert(loss, record) }
	for _, write := range loss.Writes {
		if slices.ContainsFunc(loss.From.Lineage.History.Revision(write.Revision), mayRevert) {
			count++
		}
	}
	return count
}

func (p *Plan) weighLosses(in *incident.Incident) {
	for _, choice := range p.Choices {
		for _, other := range p.Choices {
			if other == choice {
				continue
			}
			parting := partingOf(in, choice, other)
			loss := Loss{parting.Lost(choice.Lineage, other.Lineage), other, parting}
			locks := contestedLocks(choice.Lineage, loss)
			for i := range choice.Losses {
				loss.leaveOut(in, &choice.Losses[i])
			}
			choice.Losses = append(choice.Losses, loss)
			choice.Locks, other.Locks = append(choice.Locks, locks...), append(other.Locks, locks...)
		}
	}
	for _, choice := range p.Choices {
		slices.SortFunc(choice.Locks, bytes.Compare)
		choice.Locks = slices.CompactFunc(choice.Locks, bytes.Equal)
	}
}

func partingOf(in *incident.Incident, a, b *Choice) incident.Parting {
	// Logs can conflict while one side's revisions are still a prefix of the other's.
	parting := incident.Parting{Split: *cmp.Or(in.First, new(proof.AtOrBefore(a.Lineage.History.Head+1)))}
	pair := in.Pair(a.holder, b.holder)
	if pair == nil {
		return parting
	}
	parting.ForkedBy, parting.CountApart = pair.ForkedBy(), pair.CountsApart()
	if parting.CountApart {
		// A fault of one side may come first, and what follows it is still common to both.
		parting.Split = *cmp.Or(pair.Split, new(proof.AtOrBefore(a.Lineage.History.Head+1)))
	}
	return parting
}

// leaveOut drops the writes that an earlier loss may hold too, so that none counts twice.
func (l *Loss) leaveOut(in *incident.Incident, earlier *Loss) {
	type content struct {
		key   keyspace.KeyID
		value keyspace.Fingerprint
	}
	indexes, contents := map[uint64]bool{}, map[content]uint64{}
	for _, write := range earlier.Writes {
		indexes[write.Index] = true
		for record := range earlier.From.Lineage.History.Between(write.Revision, write.Revision) {
			contents[content{record.Key, record.Value}] = write.Index
		}
	}
	between, keys := partingOf(in, l.From, earlier.From), l.From.Lineage.History
	dropped := map[int64]bool{}
	for _, write := range l.Writes {
		isBeforeFork := between.ForkedBy == 0 || write.Index < between.ForkedBy
		isOnOneLog := write.Index != 0 && !between.CountApart && isBeforeFork
		dropped[write.Revision] = isOnOneLog && indexes[write.Index]
		for record := range keys.Between(write.Revision, write.Revision) {
			index, isHeld := contents[content{record.Key, record.Value}]
			if isHeld && !dropped[write.Revision] && (index == 0 || write.Index == 0 || between.CountApart) {
				dropped[write.Revision], l.AtLeast = true, true
			}
		}
	}
	l.Writes = slices.DeleteFunc(l.Writes, func(write incident.Write) bool { return dropped[write.Revision] })
	l.Current = slices.DeleteFunc(l.Current, func(key keyspace.KeyID) bool {
		return dropped[keys.Last(key, keys.Head).Revision]
	})
}

// BothSidesWrote reports whether members stand against members, and every choice loses some write.
func (p *Plan) BothSidesWrote() bool {
	losesNothing := func(choice *Choice) bool {
		return !slices.ContainsFunc(choice.Losses, func(loss Loss) bool { return len(loss.Writes) > 0 })
	}
	return len(p.Choices) > 1 && len(p.Choices[0].Members) > 0 && !slices.ContainsFunc(p.Choices, losesNothing)
}
