package member

import (
	"context"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// CheckOwnLog holds the db against the member's own log and sets Check. turn is the one that it
// was loaded with.
func (m *Member) CheckOwnLog(ctx context.Context, turn *Turn) error {
	defer turn.checked.pass()
	if m.FromDigest || !m.HasKeys() || m.Log == nil || m.Log.Last() == 0 && m.Applied() > 0 {
		return nil
	}
	if m.ForeignWAL {
		m.Check = &logcheck.Result{Unrelated: true}
		return nil
	}
	ledger, err := turn.ledgerFor(ctx, m)
	if err != nil {
		return err
	}
	if m.Check, err = m.checkWith(ctx, raftlog.Covering(m.Applied(), m.Log), nil, ledger); err != nil {
		return err
	}
	if m.DB == turn.backend {
		turn.ledger, turn.log = ledger, m.Log
	}
	// With a gap, the db can still be held against the entries before it.
	if runs := m.Log.Runs(m.Log.CommittedTo); m.Check.Matched == 0 && m.Check.IsClean() && m.HasLogDamage() && len(runs) > 1 {
		m.Check, err = m.CheckAgainst(ctx, raftlog.Covering(runs[0].First, m.Log), nil)
	}
	return err
}

// AskEtcdDecoder sets WALError.
func (m *Member) AskEtcdDecoder(ctx context.Context) error {
	if m.FromDigest || m.Log == nil {
		return nil
	}
	m.WALError = new("")
	if err := m.Log.EtcdError(ctx); err != nil {
		// The rest names the file, which the findings locate already.
		*m.WALError, _, _ = strings.Cut(evidence.Cause(err), ": in file")
		*m.WALError, _, _ = strings.Cut(*m.WALError, " when reading")
	}
	return ctx.Err()
}

// CheckAgainst holds the db against any chain, from seed if one is given.
func (m *Member) CheckAgainst(ctx context.Context, entries *raftlog.Contiguous, seed *logcheck.Checkpoint) (*logcheck.Result, error) {
	return m.checkWith(ctx, entries, seed, nil)
}

func (m *Member) checkWith(ctx context.Context, entries *raftlog.Contiguous, seed *logcheck.Checkpoint, ledger *logcheck.Ledger) (*logcheck.Result, error) {
	in := logcheck.Input{DB: m.DB.History, State: m.DB.State, Member: m.ID(), Log: entries, Start: seed, SkipCompacted: m.skipCompacted, Ledger: ledger}
	if seed == nil && entries.FromGenesis() {
		in.Start = logcheck.Genesis(m.DB.History.Table)
	}
	result, err := logcheck.Check(ctx, in)
	if err != nil || result.FaultCount == 0 {
		return result, err
	}
	// Old releases' --force-new-cluster cuts entries from the log that the db has already applied.
	const mostCut = 64
	cut := m.cutByForce()
	for count := 1; count <= min(len(cut), mostCut) && cut[count-1].Index <= entries.Last; count++ {
		in.Log, in.Ledger = entries.With(m.Log, cut[:count]), nil
		if other, err := logcheck.Check(ctx, in); err != nil || other.IsClean() {
			other.AfterForcedCluster = true
			return other, err
		}
	}
	return result, nil
}

func (m *Member) cutByForce() []wal.Entry {
	forced := m.FirstEvent(0, func(e *Event) bool { return e.Kind == ForcedRemoval })
	if forced == nil || m.Log == nil {
		return nil
	}
	from := slices.IndexFunc(m.Log.Overwritten, func(e wal.Entry) bool { return e.Index == forced.Index })
	if from < 0 {
		return nil
	}
	cut := m.Log.Overwritten[from:]
	for i := range cut {
		if cut[i].Index != forced.Index+uint64(i) {
			return cut[:i]
		}
	}
	return cut
}
