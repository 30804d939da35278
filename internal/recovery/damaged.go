package recovery

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// mostCommits is how many other commits of a db are tried. Each costs a pass over the file.
const mostCommits = 4

// withDB returns a member with another db, of which nothing is proved.
func withDB(of *incident.Member, db *member.Backend) *incident.Member {
	files, m := *of.Member, &incident.Member{}
	files.DB, files.Pairing, m.Member = db, member.Paired, &files
	return m
}

// usableLog is a member's log, even if a damaged db seemed not to belong to it; or nil.
func usableLog(m *incident.Member) *raftlog.Log {
	if !m.HasPayloads() || m.Pairing == member.NoCommonMember {
		return nil
	}
	return m.Log
}

// otherCommit starts from another commit in the base's db file, if the log bears it out and leads on from it.
// Otherwise it returns the commit that shows the most records, if any does.
func (f *finder) otherCommit(ctx context.Context) (exact *Source, fullest *member.Backend, err error) {
	if !f.base.HasValues() || f.believeBase || f.base.DB.Saved && isWhole(f.base) {
		return nil, nil, nil
	}
	commits, err := load.OtherCommits(ctx, f.base.DB)
	for _, commit := range commits[:min(len(commits), mostCommits)] {
		if err := load.ReadHistory(ctx, commit, f.in.Table); err != nil {
			return nil, nil, err
		}
		if exact, err = f.startFrom(ctx, commit); exact != nil || err != nil {
			return exact, nil, err
		}
		if commit.Break == 0 && (fullest == nil || isFuller(commit.History, fullest.History)) {
			fullest = commit
		}
	}
	return nil, fullest, err
}

// lookForLaterCommit handles a db that has lost a meta page or its position. Its file may then hold a commit
// that an exact finding does not reach. That becomes the source if it continues the db, and else a piece.
func (f *finding) lookForLaterCommit(ctx context.Context) error {
	base := f.base
	lacksMeta := func(d bolt.Damage) bool { return d.Kind == bolt.OneMeta }
	if f.target != (Target{}) || !base.HasValues() || base.HasState() && !slices.ContainsFunc(base.DB.Damage, lacksMeta) {
		return nil
	}
	commits, err := load.OtherCommits(ctx, base.DB)
	if err != nil || len(commits) == 0 || commits[0].State.ConsistentIndex <= f.reach() {
		return err
	}
	if err := load.ReadHistory(ctx, commits[0], f.in.Table); err != nil {
		return err
	}
	m := withDB(base, commits[0])
	if isWhole(base) && isWhole(m) && keyspace.Compare(base.DB.History, m.DB.History).Differs == 0 {
		f.source = &Source{Kind: OtherCommit, Member: m, Start: logcheck.CheckpointAtHead(m.Member, f.entries)}
	} else if !base.HasState() {
		f.piece, err = f.pieceOf(ctx, commits[0])
	}
	return err
}

func isFuller(a, b *keyspace.History) bool {
	return len(b.Lost) > 0 && (len(a.Lost) == 0 || a.Len() > b.Len())
}

func (f *finder) startFrom(ctx context.Context, commit *member.Backend) (*Source, error) {
	m, entries := withDB(f.base, commit), f.entries
	if log := usableLog(f.base); entries.Last == 0 && log != nil {
		entries = raftlog.Covering(log.Last(), log)
	}
	if !m.HasKeys() || commit.Break != 0 || entries.Last < max(m.Applied(), f.base.Applied()) {
		return nil, nil
	}
	check, err := logcheck.Check(ctx, m.Member, logcheck.Options{Log: entries})
	if err != nil || !check.IsClean() || !check.HasChecked() {
		return nil, err
	}
	start := logcheck.CheckpointAtHead(m.Member, entries)
	if !isWhole(m) {
		start = check.LastGood
	}
	if start == nil || !entries.Covers(start.Index, entries.Last) || f.target.isBefore(start.Index, start.Keys.Revision) {
		return nil, nil
	}
	f.entries, m.Own = entries, check
	return &Source{Kind: OtherCommit, Member: m, Start: start}, nil
}
