package crosscheck

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Blame is the proof that a member's keys are wrong.
type Blame struct {
	logcheck.Fault
	// CopiedAt is the index of the leader's snapshot with which the fault arrived, or 0 if the
	// member was there to make it. Such a member is no second witness.
	CopiedAt uint64
	// InBase is set if the member was restored from a backup that already held the repeated entries.
	InBase bool
}

// blame gives each member the first fault of its check, or one that only a peer shows.
func (c *Comparison) blame() {
	for _, m := range c.Members {
		if fault := m.Best().First(); fault != nil {
			m.Blame = &Blame{Fault: *fault}
		}
	}
	for _, pair := range c.Pairs {
		pair.blameDriftedAuth()
		pair.blameReplayOverBase(pair.A)
		pair.blameReplayOverBase(pair.B)
	}
	for _, pair := range c.Pairs {
		c.blameCopy(pair, pair.A)
		c.blameCopy(pair, pair.B)
		pair.blameForebear()
	}
	for _, pair := range c.Pairs {
		pair.blameDeltas(pair.A)
		pair.blameDeltas(pair.B)
	}
	for _, m := range c.Members {
		if m.Blame != nil {
			m.Blame.CopiedAt = receivedWith(m, cmp.Or(m.Blame.Entry.Index, m.Blame.Among.Last))
		}
	}
}

// blameDriftedAuth catches a refusal that a purged log cannot: judged by its own drifted auth
// revision, the member was right to refuse.
func (p *Pair) blameDriftedAuth() {
	m := p.Refuser()
	if m == nil || p.A.Blame != nil || p.B.Blame != nil {
		return
	}
	peer := p.Other(m)
	if p.Control.AuthCompared && m.DB.State.Auth.Revision > peer.DB.State.Auth.Revision {
		entry := describeFrom(peer, p.Split.Index)
		entry.AuthRevision = peer.DB.State.Auth.Revision
		m.Blame = &Blame{Fault: logcheck.Fault{Kind: logcheck.Skipped, At: *p.Split, Entry: entry, Count: 1}}
	}
}

// blameReplayOverBase catches a member that was restored from a later state and then fed the
// entries which that state already held.
func (p *Pair) blameReplayOverBase(m *Member) {
	peer, own := p.Other(m), m.Alignment()
	if p.Split == nil || !p.Split.IsExact() || p.Relation != SameLog || own.IsEmpty() {
		return
	}
	if peer.Blame != nil || m.Blame != nil && m.Blame.Kind != logcheck.OtherBase {
		return
	}
	base := own.FirstRevision()
	repeated := own.Index(base + 1)
	before := peer.Alignment().Revision(repeated - 1)
	if repeated == 0 || before == 0 || before >= base || p.Split.Revision <= base {
		return
	}
	// Without a start, one write too many on m looks like one of two equal ones that the peer skipped.
	isBeyondChance := (base-before > 1 || m.RestoredAt() != 0) && !repeatsItself(peer.DB.History, before+1)
	if peer.Best().HasKnownStart() || p.Split.Revision == base+1 && isBeyondChance {
		at := proof.At(p.Split.Revision, repeated)
		fault := logcheck.Fault{Kind: logcheck.Repeated, At: at, Entry: describeFrom(m, repeated), Count: base - before}
		m.Blame = &Blame{Fault: fault, InBase: true}
	}
}

// blameDeltas catches a chain that parts from a peer at a revision which the peer's log has made. Deltas have
// no index, so it takes the full snapshot to rule out a restore between the two.
func (p *Pair) blameDeltas(m *Member) {
	peer := p.Other(m)
	if !m.HasDeltas() || m.Blame != nil || p.Split == nil || !p.Split.IsExact() || peer.OwnLog() == nil || peer.Blame != nil {
		return
	}
	full, index := m.Chain.Full, peer.Alignment().Index(p.Split.Revision)
	isOnLog := peer.Alignment().Revision(full.State.ConsistentIndex) == full.History.Head
	if index != 0 && (isOnLog || !p.MaySpanRestore()) {
		m.Blame = &Blame{Fault: logcheck.Fault{Kind: logcheck.Departed, At: proof.At(p.Split.Revision, index)}}
	}
}

// repeatsItself reports whether a revision writes the same as the one before. Among such writes, one
// too many on a member cannot be told from one too few on its peer.
func repeatsItself(h *keyspace.History, revision int64) bool {
	return slices.EqualFunc(h.Revision(revision-1), h.Revision(revision), (*keyspace.Record).SameContent)
}

// describeFrom describes an entry by what it wrote on a member.
func describeFrom(m *Member, index uint64) logcheck.Entry {
	described := logcheck.Entry{Index: index}
	if records := m.DB.History.Revision(m.Alignment().Revision(index)); len(records) > 0 {
		described.Key, described.IsDelete = bytes.Clone(m.DB.History.Table.Key(records[0].Key)), records[0].Tombstone
	}
	if m.Log != nil {
		if entry := m.Log.Find(index); entry != nil {
			described.Request, described.Term = entry.Kind, entry.Term
		}
	}
	return described
}

// blameCopy extends the proof against a peer to m, if m holds the same wrong records.
func (c *Comparison) blameCopy(pair *Pair, m *Member) {
	theirs := pair.Other(m).Blame
	if theirs == nil || m.Blame != nil || pair.Keys == nil || pair.Disagrees() || pair.IsGarbled {
		return
	}
	holdsTheFault := pair.Keys.HasWindow() && pair.Keys.To >= theirs.At.Revision && len(m.DB.History.Lost) == 0
	// Where m's own check covers the place and finds no fault, it has those records by right.
	isCleared := m.Alignment().Outcome(theirs.Entry.Index) == model.Wrote ||
		theirs.At.IsExact() && m.Alignment().Index(theirs.At.Revision) != 0
	// It is not cleared by a refusal that its check has only assumed, and the peer's has ruled out.
	isAlsoSkipped := theirs.Kind == logcheck.Skipped && m.Alignment().Outcome(theirs.At.Index) == model.Refused
	// If the peer's last revision is the fault, a later entry may have made the same one on m.
	endsInRepeat := theirs.Kind == logcheck.Repeated && pair.Keys.To == theirs.At.Revision
	mayBeLater := endsInRepeat && m.Applied() > pair.Other(m).Applied()
	if !holdsTheFault || isCleared && !isAlsoSkipped || mayBeLater {
		return
	}
	// Compaction may have erased all trace of the fault, and then equal records prove nothing.
	differsFromSome := len(c.PeersWhere(m, func(_ *Member, p *Pair) bool { return p.Split != nil })) > 0
	if differsFromSome || isAlsoSkipped || theirs.At.Earliest > pair.Keys.From {
		m.Blame = new(*theirs)
	}
}

// receivedWith returns the index of the leader's snapshot that brought m the effect of an entry, or 0.
func receivedWith(m *Member, index uint64) uint64 {
	log := m.OwnLog()
	if log == nil || index == 0 || log.Find(index) != nil {
		return 0
	}
	for _, snapshot := range log.Snapshots {
		if snapshot.Received && snapshot.Index >= index {
			return snapshot.Index
		}
	}
	return 0
}

// IsWrong reports whether the evidence proves a member's keys or leases wrong.
func (c *Comparison) IsWrong(m *Member) bool {
	if m.Blame != nil || !m.Best().IsClean() {
		return true
	}
	// Keys on a lease that the db lacks, while a peer has it, are a broken invariant.
	hasKeys := func(lease int64) bool { return m.DB.History.CountLeased(lease) > 0 }
	for _, pair := range c.PairsOf(m) {
		if !pair.Disagrees() && slices.ContainsFunc(pair.Control.Lacking[m], hasKeys) {
			return true
		}
	}
	return false
}
