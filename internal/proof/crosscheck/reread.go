package crosscheck

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// Hashes returns each member's hashes at a revision; 0 means its head.
func (c *Case) Hashes(ctx context.Context, revision int64) ([]member.Hashes, error) {
	hashes := make([]member.Hashes, len(c.Members))
	return hashes, parallel.For(ctx, len(hashes), func(ctx context.Context, i int) (err error) {
		hashes[i], err = c.Members[i].Hashes(ctx, revision)
		return err
	})
}

// SumFiles returns the SHA-256 of every file of every member.
func (c *Case) SumFiles(ctx context.Context) (map[*evidence.File]string, error) {
	var files []*evidence.File
	for _, m := range c.Members {
		files = append(files, m.Files.All()...)
	}
	sums := make([]string, len(files))
	err := parallel.For(ctx, len(files), func(ctx context.Context, i int) (err error) {
		if sums[i], err = files[i].SHA256(ctx); err != nil {
			sums[i] = "unreadable"
		}
		return ctx.Err()
	})
	byFile := map[*evidence.File]string{}
	for i, file := range files {
		byFile[file] = sums[i]
	}
	return byFile, err
}

// CompactedHistory replays the revisions that m's db has compacted, as far as m is known to have
// followed the log. It returns them and the last one, or nil if no log reaches back to the start.
func (c *Case) CompactedHistory(ctx context.Context, m *member.Member) (*keyspace.History, int64, error) {
	check, last := m.Best(), m.DB.History.Compacted
	if fault := check.First(); fault != nil && fault.Exact {
		last = min(last, fault.Revision-1)
	} else if fault != nil {
		return nil, 0, nil
	}
	entries := c.Chain(m, m.Applied())
	if last <= 1 || m.FromDigest || !check.Seeded || !entries.FromGenesis() {
		return nil, 0, nil
	}
	replayed, err := logcheck.Replay(ctx, entries, logcheck.Genesis(c.Table), logcheck.Goal{Index: m.Applied(), Revision: last, Follow: &check.Alignment})
	if err != nil {
		return nil, 0, err
	}
	return replayed.History, replayed.History.Head, nil
}
