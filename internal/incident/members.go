package incident

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// readAll loads the members and digests, and holds each db against its own log.
func readAll(
	ctx context.Context, files []*evidence.Files, table *keyspace.KeyTable, options Options,
) ([]crosscheck.Checked, error) {
	digests := slices.DeleteFunc(slices.Clone(files), func(f *evidence.Files) bool { return f.Digest == nil })
	volumes := slices.DeleteFunc(slices.Clone(files), func(f *evidence.Files) bool { return f.Digest != nil })
	reader, err := newDigestReader(ctx, digests, len(volumes) > 0, options.Policy, table)
	if err != nil {
		return nil, err
	}
	var fromDigests, fromVolumes []crosscheck.Checked
	err = parallel.Both(ctx, func(ctx context.Context) (err error) {
		fromDigests, err = reader.readAll(ctx, digests)
		return err
	}, func(ctx context.Context) (err error) {
		if !reader.isAnonymized {
			fromVolumes, err = readVolumes(ctx, volumes, table, options)
		} else if fromVolumes, err = readVolumes(ctx, volumes, keyspace.NewKeyTable(), options); err == nil {
			fromVolumes, err = reader.anonymize(ctx, fromVolumes)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	checked := make([]crosscheck.Checked, len(files))
	for i, f := range files {
		from := &fromVolumes
		if f.Digest != nil {
			from = &fromDigests
		}
		named := *(*from)[0].Member
		named.Name, named.Files = options.Policy.Name(redact.Member, f.Name), f
		checked[i], *from = crosscheck.Checked{Member: &named, Own: (*from)[0].Own}, (*from)[1:]
	}
	return checked, nil
}

// ownCheck is one member's check against its own log, on which later members can draw.
type ownCheck struct {
	done    chan struct{} // closed once the rest is set
	checked crosscheck.Checked
	cache   *logcheck.Cache // nil if there was no check
}

// readVolumes checks each member as soon as it is loaded, while later ones still load.
func readVolumes(
	ctx context.Context, files []*evidence.Files, table *keyspace.KeyTable, options Options,
) ([]crosscheck.Checked, error) {
	checks := make([]ownCheck, len(files))
	for i := range checks {
		checks[i].done = make(chan struct{})
	}
	options.Load.NoSharing = options.NoShortcuts
	check := func(ctx context.Context, i int, m *member.Member, shared *load.Prefix) error {
		defer close(checks[i].done)
		checks[i].checked.Member = m
		lacksLog := m.Log == nil || m.Log.Last() == 0 && m.Applied() > 0
		if options.Depth == FilesOnly || !m.HasKeys() || lacksLog {
			return nil
		}
		var cache *logcheck.Cache
		if !options.NoShortcuts {
			cache = &logcheck.Cache{}
		}
		if shared != nil {
			cache = checks[shared.Owner].cacheFor(ctx, m, shared.Revision)
		}
		return checks[i].run(ctx, m, cache)
	}
	err := load.Members(ctx, files, table, options.Load, check)
	checked := make([]crosscheck.Checked, len(files))
	for i := range checks {
		checked[i] = checks[i].checked
	}
	return checked, err
}

func (c *ownCheck) run(ctx context.Context, m *member.Member, cache *logcheck.Cache) error {
	if m.Pairing != member.Paired {
		c.checked.Own = &logcheck.Result{Pairing: m.Pairing}
		return nil
	}
	result, err := logcheck.Check(ctx, m, logcheck.Options{Cache: cache})
	if err != nil {
		return err
	}
	c.checked.Own = result
	if result.Pairing != member.Paired {
		c.checked.Member = load.Unpaired(m, result.Pairing)
	} else if !m.DB.Received {
		// Later members share records with the db on disk, so a check of a received db is of no use to them.
		c.cache = cache
	}
	return nil
}

// cacheFor waits for the check, and returns a cache for a member that has the same records up to a revision.
func (c *ownCheck) cacheFor(ctx context.Context, m *member.Member, revision int64) *logcheck.Cache {
	select {
	case <-ctx.Done():
		return nil
	case <-c.done:
	}
	if c.cache == nil {
		return &logcheck.Cache{}
	}
	lastSame := cmp.Or(raftlog.Agree(c.checked.Log, m.Log).FirstConflict, math.MaxUint64) - 1
	return c.cache.Inherit(lastSame, revision)
}
