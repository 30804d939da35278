package recovery

import (
	"cmp"
	"context"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// compactedPast starts from a revision that the base has compacted and its purged log proves whole: the
// one that is asked for, or else the last before its first fault. If there is none, lacking may say why.
func (f *finder) compactedPast(ctx context.Context) (source *Source, lacking string, err error) {
	m, check := f.base, f.base.Best()
	if check.Proposal == nil || !isWhole(m) {
		return nil, "", nil
	}
	revision := cmp.Or(f.target.Revision, check.Alignment.Revision(f.target.Index))
	if fault := check.First(); fault != nil && (revision == 0 || fault.At.Earliest <= revision) {
		if f.believeBase {
			return nil, "", nil
		}
		revision = fault.At.Earliest - 1
	}
	keys := logcheck.PastOf(m.DB.History, check).KeysAt(revision)
	switch {
	case keys == nil || f.target.isBefore(keys.Index, revision) || !f.entries.Covers(check.Proposal.Start.Index, keys.Index):
		return nil, "", nil
	case keys.CountUnknown() > 0:
		return nil, fmt.Sprintf("its log does not show %s as of then", prose.Count(keys.CountUnknown(), "key")), nil
	case len(keys.Sweeps) > 0:
		return nil, fmt.Sprintf("entry %d may have deleted keys that are older than its log", keys.Sweeps[0].Index), nil
	}
	start, err := keys.Checkpoint(ctx, f.entries, check.Proposal)
	return &Source{Kind: EarlierDB, Member: m, Start: start}, "", err
}

// dictated applies a purged log again without the base's fault, from the start that its check has proposed. It
// returns nil if the outcome of an entry would rest on what the proposal has made up.
func (f *finder) dictated(ctx context.Context) (*Source, error) {
	m, check := f.base, f.base.Best()
	if f.target != (Target{}) || f.believeBase || !isWhole(m) || !m.HasValues() {
		return nil, nil
	}
	goal := logcheck.Goal{Index: m.Applied(), OlderBehaviour: check.OlderBehaviour, Member: m.ID()}
	replayed, err := logcheck.Dictated(ctx, f.entries, m.DB.History, check, goal)
	if replayed == nil || err != nil {
		return nil, err
	}
	source := &Source{Kind: Dictated, Member: m, Start: logcheck.CheckpointAtHead(m.Member, f.entries)}
	made, doubts, keys := replayed.History, check.Proposal.Doubts(), keyspace.NewBuilder(f.in.Table)
	for record := range made.Live(made.Head) {
		stored := m.DB.History.Get(record.Key, m.DB.History.Head)
		switch isOld := record.Revision < check.First().At.Revision; {
		case isOld && stored != nil && stored.Revision == record.Revision:
			record = stored
		case record.Source == 0:
			source.Valueless++
			continue
		case isOld && !doubts.HasState(record.Key, check.First().At.Index-1):
			source.Doubtful = append(source.Doubtful, record.Key)
		}
		keys.AddInterned(record)
	}
	source.Start.Keys = keyspace.AtRevision{History: keys.Finish(keyspace.Bounds{Compacted: made.Head}), Revision: made.Head}
	return source, nil
}
