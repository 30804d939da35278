package load

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Options adjust Members.
type Options struct {
	// MaxEntry is the size of the largest WAL entry or .snap file to accept; 0 for the default.
	MaxEntry int64
	// Only, if set, drops the records of all other keys. Such a history cannot be checked.
	Only *request.Span
	// SkipLog leaves the WAL unread unless it decides which db counts.
	SkipLog bool
	// AskEtcd runs etcd's own decoder over each log, for the question whether etcd would start.
	AskEtcd bool
	// SkipChecksum takes a saved snapshot's SHA-256 on trust, for one that has been checked before.
	SkipChecksum bool
	// InOnePass reads a saved snapshot once, for both its checksum and its records. That is less work, but all on
	// one core, and shares nothing with other members. It does not go with Only or WithManagers.
	InOnePass bool
	// WithManagers fills in Backend.Managers.
	WithManagers bool
	// NoSharing makes every member decode all of its records.
	NoSharing bool
}

// Prefix says that a member's records, up to a revision, are those of an earlier member.
type Prefix struct {
	Owner    int // a position among the files
	Revision int64
}

// Loaded receives the member at a position, and what it shares, or nil. Calls overlap, and one may
// wait for those of earlier positions.
type Loaded func(ctx context.Context, position int, m *member.Member, shared *Prefix) error

// Members reads members side by side into one table, and passes each on as soon as it is read.
func Members(
	ctx context.Context, files []*evidence.Files, table *keyspace.KeyTable, options Options, loaded Loaded,
) error {
	turns := newTurns(len(files))
	return parallel.For(ctx, len(files), func(ctx context.Context, i int) error {
		l := &loader{Options: options, files: files[i], table: table, turn: turns[i]}
		if options.NoSharing || options.WithManagers {
			l.turn = alone()
		}
		defer l.turn.end()
		m, err := l.load(ctx)
		if err != nil {
			return err
		}
		return loaded(ctx, i, m, l.turn.prefixOf(m.DB))
	})
}
