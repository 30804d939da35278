package crosscheck

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Entries returns the longest run of committed entries around index that m's log gives, together
// with the logs that are known to be parts of the same one.
func (c *Comparison) Entries(m *Member, index uint64) *raftlog.Contiguous {
	var logs []*raftlog.Log
	for _, holder := range c.logHolders(m) {
		logs = append(logs, holder.Log)
	}
	return raftlog.Covering(index, logs...)
}

func (c *Comparison) logHolders(m *Member) []*Member {
	var holders []*Member
	if m.OwnLog() != nil {
		holders = append(holders, m)
	}
	for peer, pair := range c.PairsOf(m) {
		if pair.Relation != SameLog || peer.OwnLog() == nil || !peer.HasPayloads() {
			continue
		}
		// Two peers can each agree with m and still contradict each other beyond its end.
		if !slices.ContainsFunc(holders, func(h *Member) bool { return c.Pair(h, peer).Relation == Forked }) {
			holders = append(holders, peer)
		}
	}
	return holders
}

// isCheckable reports whether a db can be held against a log here. A digest's was when it was made.
func isCheckable(m *Member) bool { return m.HasKeys() && m.HasValues() }

func (c *Comparison) checkFrom(
	ctx context.Context, m *Member, entries *raftlog.Contiguous, start *logcheck.Checkpoint,
) (*logcheck.Result, error) {
	return c.check(ctx, m, logcheck.Options{Log: entries, Start: start})
}

func (c *Comparison) check(ctx context.Context, m *Member, options logcheck.Options) (*logcheck.Result, error) {
	if !c.options.NoCache {
		options.Cache = &logcheck.Cache{}
	}
	return logcheck.Check(ctx, m.Member, options)
}

// checkWithPeerLogs checks again, with its peers' logs, each db that its own log leaves partly unchecked.
func (c *Comparison) checkWithPeerLogs(ctx context.Context) error {
	for _, m := range c.Where(func(m *Member) bool { return isCheckable(m) && !c.isSettled(m, m) }) {
		check := c.extendLogOf
		if m.OwnLog() == nil || m.Log.Last() == 0 {
			check = c.findLogFor
		}
		if err := check(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (c *Comparison) extendLogOf(ctx context.Context, m *Member) error {
	own, entries, known := raftlog.Covering(m.Applied(), m.Log), c.Entries(m, m.Applied()), m.Alignment()
	reachesBack := !known.IsEmpty() && known.FirstRevision() <= m.DB.History.Compacted &&
		!c.needsEarlierEntries(m, entries.First)
	endsLater := own.Last < m.Applied() && entries.Last > own.Last
	startsEarlier := entries.First < own.First && (entries.FromGenesis() || !reachesBack)
	if !endsLater && !startsEarlier {
		return nil
	}
	result, err := c.checkFrom(ctx, m, entries, nil)
	if err != nil {
		return err
	}
	keepsProof := m.Best().IsClean() || !result.IsClean() && !isVaguer(result, m.Best()) ||
		result.IsClean() && result.HasKnownStart()
	if result.Pairing == member.Paired && result.Matched >= m.Best().Matched && keepsProof {
		m.WithPeers, m.Peers = result, Names(c.logHolders(m)[1:])
	}
	return nil
}

// needsEarlierEntries reports whether the entries from first up to m's own log may show where it, or a
// peer, went wrong.
func (c *Comparison) needsEarlierEntries(m *Member, first uint64) bool {
	if proposal := m.Best().Proposal; proposal != nil && proposal.Start.Index < first {
		return false // a twin has lent them
	}
	if fault := m.Best().First(); fault != nil && fault.At.Index == 0 {
		return !fault.IsShownByLaterEntries
	}
	for peer, pair := range c.PairsOf(m) {
		differs := pair.Keys != nil && pair.Keys.Differs != 0
		if differs && !isLocatedBy(m.Best(), pair.Keys.Differs) && !isLocatedBy(peer.Best(), pair.Keys.Differs) {
			return true
		}
	}
	return false
}

// findLogFor checks a db that came without a log. Its index may count along a log that is not
// here, such as the one before a restore, so a log counts only if it explains some of its revisions.
func (c *Comparison) findLogFor(ctx context.Context, m *Member) error {
	var lender *Member
	for peer, pair := range c.PairsOf(m) {
		isTried := lender != nil && c.Pair(lender, peer).Logs.Joined
		if peer.OwnLog() == nil || !peer.HasPayloads() || pair.Relation.IsOtherCluster() || isTried {
			continue
		}
		entries := c.Entries(peer, m.Applied())
		if entry, _ := entries.Entry(m.Applied()); entry == nil || cmp.Or(m.DB.State.Term, entry.Term) != entry.Term {
			continue
		}
		result, err := c.checkAgainstBorrowed(ctx, pair, m, entries)
		if err != nil {
			return err
		}
		explainsSome := result.Matched > 0 && (result.IsClean() || !result.Alignment.IsEmpty())
		if explainsSome && (lender == nil || result.FaultCount < m.WithPeers.FaultCount) {
			lender, m.WithPeers, m.Peers = peer, result, []string{peer.Name}
		}
	}
	for peer, pair := range c.PairsOf(m) {
		if lender != nil && (peer == lender || c.Pair(peer, lender).Relation == SameLog) {
			pair.Relation = SameLog
		}
	}
	return nil
}

// checkAgainstBorrowed convicts a db only by a log that is tied to it. A few writes of another log can
// fit by chance.
func (c *Comparison) checkAgainstBorrowed(
	ctx context.Context, pair *Pair, m *Member, entries *raftlog.Contiguous,
) (*logcheck.Result, error) {
	result, err := c.checkFrom(ctx, m, entries, nil)
	if err != nil || result.IsClean() || result.HasKnownStart() {
		return result, err
	}
	pair.isMisfit = true
	return c.check(ctx, m, logcheck.Options{Log: entries, MayBeOtherLog: true})
}

// checkFromPeerDBs uses a peer's db as the start that a purged log lacks. The earliest covers the most.
func (c *Comparison) checkFromPeerDBs(ctx context.Context) error {
	peers := c.Where(isCheckable)
	slices.SortStableFunc(peers, func(a, b *Member) int { return cmp.Compare(a.Applied(), b.Applied()) })
	for _, m := range peers {
		for _, peer := range peers {
			if err := c.checkFromPeerDB(ctx, m, peer); err != nil {
				return err
			}
		}
	}
	for _, pair := range c.Pairs {
		c.convictOfLostRecord(pair)
	}
	return nil
}

func (c *Comparison) checkFromPeerDB(ctx context.Context, m, peer *Member) error {
	switch pair := c.Pair(m, peer); {
	case pair == nil || pair.Keys == nil || c.isSettled(m, peer) || m.Best().HasKnownStart() || !isSound(peer) || m.HasDeltas():
	case pair.mayBeBaseOf(m):
		return c.replayFromBase(ctx, pair, m)
	case pair.Relation != SameLog && pair.Relation != Unknown || peer.HasDeltas():
	case peer.DB.History.Head < m.DB.History.Compacted:
		return c.replayAcrossGap(ctx, pair, m)
	case pair.Keys.Differs != 0 && pair.Relation == SameLog && !isLocatedBy(m.Best(), pair.Keys.Differs):
		return c.replayFromPeerPast(ctx, m, peer)
	}
	return nil
}

// isVaguer reports whether a check has only a range or a bound for the fault that another has located.
func isVaguer(r, other *logcheck.Result) bool {
	ours, theirs := r.First(), other.First()
	return ours != nil && theirs != nil && ours.At.Index == 0 && theirs.At.Index != 0 &&
		other.Proposal != nil && ours.At.Earliest <= theirs.At.Revision && theirs.At.Revision <= ours.At.Revision
}

// isLocatedBy reports whether a check has found where a fault begins, by a revision.
func isLocatedBy(r *logcheck.Result, revision int64) bool {
	return r.First() != nil && r.First().At.Earliest != 0 && r.First().At.Revision <= revision
}

// replayAcrossGap replays from a db that stops before m's compaction point, where nothing else
// compares the two.
func (c *Comparison) replayAcrossGap(ctx context.Context, pair *Pair, m *Member) error {
	peer, entries := pair.Other(m), c.Entries(m, m.Applied())
	if peer.Applied() >= m.Applied() || !entries.Covers(peer.Applied(), m.Applied()) {
		return nil
	}
	start := logcheck.CheckpointAtHead(peer.Member, entries)
	result, err := c.checkFrom(ctx, m, entries, start)
	if err != nil {
		return err
	}
	first := result.First()
	isConvicted := first != nil && first.Reproduced && (peer.Best().HasKnownStart() || isShownByLog(first, m, start))
	if isProof(result) && m.Best().IsClean() || isConvicted && !isVaguer(result, m.Best()) {
		m.WithPeers, m.Peers, pair.Relation = result, []string{peer.Name}, SameLog
	}
	if !isConvicted {
		pair.gapReplay = result
	}
	return nil
}

// mayBeBaseOf reports whether m was restored, and the other may be the backup that it was restored from.
func (p *Pair) mayBeBaseOf(m *Member) bool {
	backup := p.Other(m)
	isOpen := p.Relation == Unknown || p.Relation == SharedPast
	return isOpen && m.RestoredAt() != 0 && backup.Log == nil && backup.DB.History.Head < m.DB.History.Compacted
}

// replayFromBase takes a backup for the start of a restored cluster's log. If that fails, it may just be
// another backup, so nothing follows.
func (c *Comparison) replayFromBase(ctx context.Context, pair *Pair, m *Member) error {
	backup, entries := pair.Other(m), c.Entries(m, m.Applied())
	if !m.Best().IsClean() || !entries.Covers(m.RestoredAt(), m.Applied()) {
		return nil
	}
	start := logcheck.CheckpointAtRestore(backup.Member, m.RestoredAt())
	// A bump can make up for any number of revisions, so only the db's old records can refute a wrong backup.
	if len(m.DB.History.Lost) == 0 {
		start = logcheck.AfterBump(ctx, entries, start, m.Applied(), m.DB.History.Head)
	}
	result, err := c.checkFrom(ctx, m, entries, start)
	if err == nil && isProof(result) {
		m.WithPeers, m.Peers, pair.gapReplay = result, []string{backup.Name}, result
		pair.Kinship = Kinship{Basis: KinByRecords}
	}
	return err
}

// convictOfLostRecord handles a member that lacks a record of an earlier db, and is otherwise what the log
// makes of that db. If the log leads from it to two other members, the record is taken for lost, and not
// for one that came back on all three.
func (c *Comparison) convictOfLostRecord(pair *Pair) {
	fault := pair.gapReplay.First()
	if fault == nil || fault.Kind != logcheck.Absent || !pair.later().Best().IsClean() {
		return
	}
	m, ids := pair.later(), map[uint64]bool{}
	for other, theirs := range c.PairsOf(pair.Other(m)) {
		if other.ID() != 0 && theirs.gapReplay != nil && isProof(theirs.gapReplay) {
			ids[other.ID()] = true
		}
	}
	if len(ids) > 1 {
		m.WithPeers, m.Peers = pair.gapReplay, []string{pair.Other(m).Name}
		pair.Relation, pair.gapReplay = SameLog, nil
	}
}

// replayFromPeerPast looks for the entry at which m left the course that the peer's db has taken. The
// peer's earlier state is no proof of anything, so only a fault that the log itself shows is accepted.
func (c *Comparison) replayFromPeerPast(ctx context.Context, m, peer *Member) error {
	if m.RestoredAt() != 0 && peer.RestoredAt() == 0 {
		return nil // m started from a backup, not from the peer's past
	}
	start, entries, own := peer.Best().FirstKnown, c.Entries(m, m.Applied()), m.Best().FirstKnown
	if start == nil || start.Index >= m.Applied() || !entries.Covers(start.Index, m.Applied()) {
		return nil
	}
	if start.Keys.Revision >= m.DB.History.Compacted || own != nil && start.Index > own.Index {
		return nil // m's own check began earlier
	}
	unproved := *start
	unproved.Origin = logcheck.Inferred
	result, err := c.checkFrom(ctx, m, entries, &unproved)
	if err != nil {
		return err
	}
	// In retained history m's own check needs no start, and knows better.
	if first := result.First(); isShownByLog(first, m, &unproved) && first.At.Earliest <= m.DB.History.Compacted {
		m.WithPeers, m.Peers = result, []string{peer.Name}
	}
	return err
}

// isShownByLog reports whether a fault of m, found by a replay from a peer's state, cannot as well be
// an earlier fault of that peer. One write too many on the peer looks like one too few on m.
func isShownByLog(fault *logcheck.Fault, m *Member, start *logcheck.Checkpoint) bool {
	if fault == nil || fault.At.Earliest == 0 || fault.Kind == logcheck.Unexplained || fault.Kind == logcheck.Departed {
		return false
	}
	// The peer may hold another version of that record's key for a fault of its own, but no other value.
	if fault.Kind == logcheck.Altered {
		return fault.At.Index != 0 && !fault.HasLoggedValue
	}
	// A record from between the start and the fault shows that the two were level until then.
	// An inferred start may itself be off by that write, so there it must be one that the replay has made.
	first := start.Keys.Revision
	if start.Origin == logcheck.Inferred {
		first++
	}
	for range m.DB.History.Between(first, fault.At.Earliest-1) {
		return true
	}
	return false
}

// doubtPasts handles two members that each fit the log, with other revisions at some entry. One of them
// has a fault, which may lie within the log, so what their compacted entries did is not proved on either.
func (c *Comparison) doubtPasts() {
	var doubted []*Member
	for _, pair := range c.Pairs {
		if pair.Relation != SameLog || !pair.A.Best().IsClean() || !pair.B.Best().IsClean() {
			continue
		}
		a, b := pair.A.Alignment(), pair.B.Alignment()
		for index := max(a.Start(), b.Start()); index <= min(a.End(), b.End()); index++ {
			if x, y := a.Revision(index), b.Revision(index); x != 0 && y != 0 && x != y {
				doubted = append(doubted, pair.A, pair.B)
				break
			}
		}
	}
	for _, m := range doubted {
		m.isPastInDoubt = true
	}
}
