package recovery

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/rescue"
)

// mostCommits is how many other commits of a db are tried. Each costs a pass over the file.
const mostCommits = 4

// withDB returns the base with another db, of which nothing is proved.
func (f *finder) withDB(db *member.Backend) *incident.Member {
	files, m := *f.base.Member, &incident.Member{}
	files.DB, files.Pairing, m.Member = db, member.Paired, &files
	return m
}

// usableLog is the base's log, even if a damaged db seemed not to belong to it.
func (f *finder) usableLog() *raftlog.Log {
	if !f.base.HasPayloads() || f.base.Pairing == member.NoCommonMember {
		return nil
	}
	return f.base.Log
}

// otherCommit starts from another commit in the base's db file, if the log bears it out and leads on from it.
// Otherwise it returns the commit that shows the most records, if any does.
func (f *finder) otherCommit(ctx context.Context) (exact *Source, fullest *member.Backend, err error) {
	if !f.base.HasValues() || f.believeBase {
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
		if commit.Break == 0 && (fullest == nil || commit.History.Len() > fullest.History.Len()) {
			fullest = commit
		}
	}
	return nil, fullest, err
}

func (f *finder) startFrom(ctx context.Context, commit *member.Backend) (*Source, error) {
	m, entries := f.withDB(commit), f.entries
	if log := f.usableLog(); entries.Last == 0 && log != nil {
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

// rescued puts together what is left of the base, with the fullest other commit of its db, or nil. It
// returns nil if there is no key.
func (f *finder) rescued(ctx context.Context, commit *member.Backend) (source *Source, err error) {
	db := f.base.DB
	switch {
	case db == nil || db.History.Len() > 0:
	case commit != nil && commit.History.Len() > 0:
		db, err = load.WithLostFrom(ctx, commit, commit.History.Head+1)
	case len(db.History.Lost) == 0: // an empty tree, which the log contradicts
		db, err = load.WithLostFrom(ctx, db, 1)
	}
	if err != nil {
		return nil, err
	}
	found, err := rescue.Keys(ctx, rescue.Remains{Table: f.in.Table, DB: db, Log: f.usableLog()})
	if err != nil || found.Keys.Len() == 0 {
		return nil, err
	}
	keys := keyspace.AtRevision{History: found.Keys, Revision: found.Keys.Head}
	source = &Source{Kind: Rescued, Doubtful: found.Doubtful}
	source.Start = &logcheck.Checkpoint{Index: found.Index, Keys: keys, Control: found.Control}
	if db != nil {
		source.Member = f.withDB(db)
	}
	return source, nil
}
