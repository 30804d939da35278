package crosscheck

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Relation is what two members' logs have to do with each other.
type Relation int

// The relations.
const (
	// Unknown means that they seem to be of one cluster, and nothing ties their indexes together.
	Unknown Relation = iota
	// SameLog means that both count their indexes along one log.
	SameLog
	// Forked means that their logs hold different committed entries at one index, or did: see Removal.
	Forked
	// SharedPast means that they are of different clusters that may have a common history: see Kinship.
	SharedPast
	// Unrelated means that they are of different clusters and share no history.
	Unrelated
)

// IsOtherCluster reports whether the two are of different clusters.
func (r Relation) IsOtherCluster() bool { return r == SharedPast || r == Unrelated }

// Pair is two members held against each other.
type Pair struct {
	A, B     *Member
	Relation Relation
	// Keys is nil unless both dbs are readable.
	Keys    *keyspace.Overlap
	Logs    raftlog.Agreement
	Control ControlComparison
	// Kinship is set if they are of different clusters.
	Kinship Kinship
	// Removal is set if their members show a fork, or may, and no conflicting entry does.
	Removal *Removal
	// Split is nil if no revision differs.
	Split *proof.Location
	// CountMismatch is set if the Split shows only in how many revisions each has.
	CountMismatch *RevisionCountMismatch
	Link          Link
	// IsGarbled is set in place of a Split that damage to a db explains.
	IsGarbled bool
	// IsPassedOver is set for two of many backups that were not compared, because others lie between them.
	IsPassedOver bool

	// gapReplay is the check of the later db from the earlier, if one stops before the other's
	// compaction point and a log leads from one to the other.
	gapReplay *logcheck.Result
	// hasEscaped is set if one is wrong, and the log leads from before its fault to the other.
	hasEscaped bool
	// isMisfit is set if one has no log, and is not what the other's log dictates.
	isMisfit bool
	// isUncounted is set if there may be a CountMismatch that the evidence cannot settle.
	isUncounted bool
}

// Other returns the member that is not m.
func (p *Pair) Other(m *Member) *Member {
	if p.A == m {
		return p.B
	}
	return p.A
}

// Has reports whether m is one of the two.
func (p *Pair) Has(m *Member) bool { return p.A == m || p.B == m }

// Disagrees reports whether the two hold different histories.
func (p *Pair) Disagrees() bool {
	return p.Relation == Unrelated || p.Relation == Forked || p.Split != nil
}

// byProgress orders the two by their applied index. On a tie, one that has a log is ahead.
func (p *Pair) byProgress() (behind, ahead *Member) {
	if p.A.Applied() > p.B.Applied() || p.A.Applied() == p.B.Applied() && p.B.OwnLog() == nil {
		return p.B, p.A
	}
	return p.A, p.B
}

func (c *Comparison) comparePairs(ctx context.Context) error {
	if err := c.compareEach(ctx, c.Pairs); err != nil {
		return err
	}
	return c.compareWithSides(ctx)
}

func (c *Comparison) compareEach(ctx context.Context, pairs []*Pair) error {
	return parallel.For(ctx, len(pairs), func(ctx context.Context, i int) error {
		p := pairs[i]
		if p.IsPassedOver || c.isSettled(p.A, p.B) {
			return nil
		}
		compare := keyspace.Compare
		if p.A.Chain != nil || p.B.Chain != nil {
			compare = keyspace.CompareButLeases // Gardener restores and compacts by such a replay
		}
		if p.A.HasKeys() && p.B.HasKeys() {
			p.Keys = new(compare(p.A.DB.History, p.B.DB.History))
		}
		// Indexes of different clusters have nothing to do with each other.
		if p.A.ID() != 0 && p.B.ID() != 0 && !p.isOtherCluster() {
			p.Logs = raftlog.Agree(p.A.Log, p.B.Log)
		}
		if p.isOtherCluster() {
			p.Kinship = p.findKinship()
		} else if p.Logs.Conflicts == 0 {
			p.Removal = p.findRemoval()
		}
		p.Relation = p.relate()
		return ctx.Err()
	})
}

func (p *Pair) relate() Relation {
	switch {
	case p.isOtherCluster() && p.Kinship.Basis != NoKin:
		return SharedPast
	case p.isOtherCluster():
		return Unrelated
	case p.Logs.Conflicts > 0 || p.Removal != nil && p.Removal.Doubt == NoDoubt:
		return Forked
	case p.Logs.Joined || p.Keys != nil && p.haveAppliedOneEntry():
		return SameLog
	}
	return Unknown
}

// haveAppliedOneEntry goes by index and term. A restore counts both anew, so they can be equal by chance;
// a backup's history is then a prefix of the restored cluster's.
func (p *Pair) haveAppliedOneEntry() bool {
	isLevel := p.A.Applied() != 0 && p.A.Applied() == p.B.Applied() && p.A.DB.State.Term == p.B.DB.State.Term
	lower, higher := p.byHead()
	isPrefix := p.Keys.Differs == 0 && lower.DB.History.Head < higher.DB.History.Head
	mayBeRestored := lower.Log == nil || higher.RestoredAt() != 0 || hasInherited(higher)
	return isLevel && (!isPrefix || !mayBeRestored)
}

// isOtherCluster goes by the cluster IDs in the logs. A db has none, so there it goes by the members.
func (p *Pair) isOtherCluster() bool {
	if p.A.ID() != 0 && p.B.ID() != 0 {
		return p.A.Log.ClusterID != p.B.Log.ClusterID
	}
	ids, others := p.A.KnownIDs(), p.B.KnownIDs()
	hasCommon := slices.ContainsFunc(ids, func(id uint64) bool { return slices.Contains(others, id) })
	return len(ids) > 0 && len(others) > 0 && !hasCommon
}

// CountsApart reports whether the same index is known to mean different things to the two.
func (p *Pair) CountsApart() bool {
	haveLogs := p.A.ID() != 0 && p.B.ID() != 0
	return p.Relation.IsOtherCluster() || p.Relation != SameLog && haveLogs && p.A.RestoredAt() != p.B.RestoredAt()
}

// IsAtOddsWithLog reports whether the log does not lead to the db of one, or from it to that of the other.
func (p *Pair) IsAtOddsWithLog() bool { return p.isMisfit || p.gapReplay.First() != nil }

// FaultBetween returns the one fault with which the log leads from the earlier db to the later, and
// that later member; or nil. It is not proved: the two may have parted before the log instead.
func (p *Pair) FaultBetween() (*logcheck.Fault, *Member) {
	if fault := p.gapReplay.First(); fault != nil && fault.Reproduced {
		return fault, p.later()
	}
	return nil, nil
}
