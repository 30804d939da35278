package crosscheck

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Chain returns the longest run of committed entries around index that m's log gives, together
// with the logs that are known to be parts of the same one.
func (c *Case) Chain(m *member.Member, index uint64) *raftlog.Contiguous {
	var logs []*raftlog.Log
	for _, holder := range c.logHolders(m) {
		logs = append(logs, holder.Log)
	}
	return raftlog.Covering(index, logs...)
}

func (c *Case) logHolders(m *member.Member) []*member.Member {
	var holders []*member.Member
	if m.OwnLog() != nil {
		holders = append(holders, m)
	}
	for _, pair := range c.Pairs {
		other := pair.Other(m)
		if !pair.Has(m) || !pair.OneLog || other.OwnLog() == nil {
			continue
		}
		// Two peers can each agree with m and still contradict each other beyond its end.
		if !slices.ContainsFunc(holders, func(h *member.Member) bool { return c.Pair(h, other).Logs.Conflicts > 0 }) {
			holders = append(holders, other)
		}
	}
	return holders
}

func canBorrow(m *member.Member) bool { return m.HasKeys() && !m.FromDigest }

// borrowLogs checks again, with its peers' logs, each db that its own log leaves partly unchecked.
func (c *Case) borrowLogs(ctx context.Context) error {
	for _, m := range c.Members {
		var err error
		switch {
		case !canBorrow(m):
		case m.OwnLog() == nil || m.Log.Last() == 0:
			err = c.findLogFor(ctx, m)
		default:
			err = c.extendLogOf(ctx, m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Case) extendLogOf(ctx context.Context, m *member.Member) error {
	own, entries := raftlog.Covering(m.Applied(), m.Log), c.Chain(m, m.Applied())
	timeline := &m.Best().Alignment
	reachesBack := !timeline.IsEmpty() && timeline.Revisions[0] <= m.DB.History.Compacted
	goesFurther := own.Last < m.Applied() && entries.Last > own.Last ||
		entries.First < own.First && (entries.FromGenesis() || !reachesBack)
	if !goesFurther {
		return nil
	}
	result, err := m.CheckAgainst(ctx, entries, nil)
	if err == nil && !result.Unrelated && result.Matched >= m.Best().Matched {
		m.Aided, m.AidedBy = result, Names(c.logHolders(m)[1:])
	}
	return err
}

// findLogFor checks a db that came without a log. Its index may count along a log that is not
// here, such as the one before a restore, so a log counts only if it explains some of its revisions.
func (c *Case) findLogFor(ctx context.Context, m *member.Member) error {
	var lender *member.Member
	for _, peer := range c.Members {
		if peer == m || peer.OwnLog() == nil || peer.FromDigest || c.Pair(m, peer).OtherCluster || lender != nil && c.Pair(lender, peer).Logs.Joined {
			continue
		}
		entries := c.Chain(peer, m.Applied())
		if entry, _ := entries.Entry(m.Applied()); entry == nil || m.DB.State.Term != 0 && entry.Term != m.DB.State.Term {
			continue
		}
		result, err := m.CheckAgainst(ctx, entries, nil)
		if err != nil {
			return err
		}
		if !result.Unrelated && result.Matched > 0 && (lender == nil || result.FaultCount < m.Aided.FaultCount) {
			lender, m.Aided, m.AidedBy = peer, result, []string{peer.Name}
		}
	}
	for _, pair := range c.Pairs {
		if other := pair.Other(m); lender != nil && pair.Has(m) && (other == lender || c.Pair(other, lender).OneLog) {
			pair.OneLog = true
		}
	}
	return nil
}

// borrowStates uses a peer's db as the start that a purged log lacks.
func (c *Case) borrowStates(ctx context.Context) error {
	for _, pair := range c.Pairs {
		for _, m := range []*member.Member{pair.A, pair.B} {
			peer := pair.Other(m)
			if pair.Keys == nil || pair.OtherCluster || pair.Logs.Conflicts > 0 || !canBorrow(m) || !canBorrow(peer) ||
				m.Best().Seeded && !pair.Keys.HasWindow() || !m.Best().IsClean() || !isSound(peer) {
				continue
			}
			var err error
			if peer.DB.History.Head < m.DB.History.Compacted {
				err = c.bridge(ctx, pair, m)
			} else if pair.Keys.Differs != 0 && pair.OneLog && !m.Best().Seeded {
				err = c.replayFromPeer(ctx, m, peer)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// bridge replays from a db that stops before m's compaction point, where nothing else compares the two.
func (c *Case) bridge(ctx context.Context, pair *Pair, m *member.Member) error {
	peer, entries := pair.Other(m), c.Chain(m, m.Applied())
	if peer.Applied() >= m.Applied() || !entries.Covers(peer.Applied(), m.Applied()) {
		return nil
	}
	result, err := m.CheckAgainst(ctx, entries, CheckpointAtHead(peer, entries))
	if err != nil {
		return err
	}
	first := result.First()
	if pair.Bridged = result.Seeded && result.IsClean(); pair.Bridged || first != nil && first.Reproduced {
		m.Aided, m.AidedBy, pair.OneLog = result, []string{peer.Name}, true
	} else if first != nil && pair.OneLog && pair.Keys.Differs == 0 {
		pair.Keys.Differs, pair.Keys.Exact = first.Revision, false
	}
	return nil
}

// CheckpointAtHead returns a member's db as a start for the entries after it.
func CheckpointAtHead(m *member.Member, entries *raftlog.Contiguous) *logcheck.Checkpoint {
	seed := &logcheck.Checkpoint{Index: m.Applied(), Control: model.ControlStateOf(m.DB.State)}
	seed.Keys.History, seed.Keys.Revision = m.DB.History, m.DB.History.Head
	if !m.Release().MayHave(release.IndexTrailsBuckets) {
		return seed
	}
	// Up to 3.4 the buckets may already hold any entry before the next one that writes keys.
	var cursor raftlog.Cursor
	for index := m.Applied() + 1; index <= entries.Last; index++ {
		entry, log := entries.Entry(index)
		if entry == nil || entry.Kind == wal.Put {
			break
		}
		if entry.Kind == wal.AuthChange {
			seed.Control.Forget(&cursor.Step(entry, log).Request)
		}
	}
	return seed
}

// replayFromPeer looks for the entry at which m left the course that the peer's db is known to
// have taken. The peer's earlier state is not proof of anything, so only a fault that the log
// itself shows is accepted.
func (c *Case) replayFromPeer(ctx context.Context, m, peer *member.Member) error {
	if m.Log != nil && m.Log.RestoredAt != 0 && (peer.Log == nil || peer.Log.RestoredAt == 0) {
		return nil // m started from a backup, not from the peer's past
	}
	seed, entries := peer.Best().FirstKnown, c.Chain(m, m.Applied())
	if seed == nil || seed.Keys.Revision > m.DB.History.Compacted || seed.Index >= m.Applied() || !entries.Covers(seed.Index, m.Applied()) ||
		!m.Best().Alignment.IsEmpty() && seed.Index > m.Best().Alignment.Start {
		return nil
	}
	result, err := m.CheckAgainst(ctx, entries, seed)
	if first := result.First(); err == nil && first != nil && first.Exact && first.Kind != logcheck.Unexplained &&
		(first.Reproduced || first.Revision > seed.Keys.Revision) {
		result.Seeded, m.Aided, m.AidedBy = false, result, []string{peer.Name}
	}
	return err
}
