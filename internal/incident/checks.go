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
)

// ownCheck is one member's check against its own log, on which other members can draw.
type ownCheck struct {
	done    chan struct{} // closed once the rest is set, unless it isPutOff
	checked crosscheck.Checked
	cache   *logcheck.Cache // nil if there was no check
	// isPutOff is set if it waits until all members are loaded.
	isPutOff bool
}

// readVolumes loads the members, and holds each db against its own log.
func readVolumes(
	ctx context.Context, files []*evidence.Files, table *keyspace.KeyTable, options Options,
) ([]crosscheck.Checked, error) {
	checks := make([]*ownCheck, len(files))
	for i := range checks {
		checks[i] = &ownCheck{done: make(chan struct{})}
	}
	options.Load.NoSharing = options.NoShortcuts
	// A member is checked while later ones still load, unless one of those may turn out to be its twin.
	check := func(ctx context.Context, i int, m *member.Member, shared *load.Prefix) error {
		defer close(checks[i].done)
		checks[i].checked.Member = m
		lacksLog := m.Log == nil || m.Log.Last() == 0 && m.Applied() > 0
		if options.Depth == FilesOnly || !m.HasKeys() || lacksLog {
			return nil
		}
		if checks[i].isPutOff = hasCompactedEntries(m); checks[i].isPutOff {
			return nil
		}
		cache := options.newCache()
		if shared != nil {
			cache = checks[shared.Owner].cacheFor(ctx, m, shared.Revision)
		}
		return checks[i].run(ctx, logcheck.Options{Cache: cache})
	}
	if err := load.Members(ctx, files, table, options.Load, check); err != nil {
		return nil, err
	}
	err := runPutOff(ctx, slices.DeleteFunc(slices.Clone(checks), func(c *ownCheck) bool { return !c.isPutOff }), options)
	checked := make([]crosscheck.Checked, len(files))
	for i := range checks {
		checked[i] = checks[i].checked
	}
	return checked, err
}

// hasCompactedEntries reports whether a purged log may reach back beyond the db's compaction point.
func hasCompactedEntries(m *member.Member) bool {
	h := m.DB.History
	mayReachBack := m.Applied()+1 > m.Log.First()+uint64(h.Head-h.Compacted)
	return m.Pairing == member.Paired && m.Log.First() > 1 && h.Compacted > 1 && mayReachBack
}

func (o Options) newCache() *logcheck.Cache {
	if o.NoShortcuts {
		return nil
	}
	return &logcheck.Cache{}
}

// runPutOff checks first, of members that are twins, the one whose log reaches back furthest.
func runPutOff(ctx context.Context, checks []*ownCheck, options Options) error {
	slices.SortStableFunc(checks, func(a, b *ownCheck) int {
		return cmp.Or(cmp.Compare(a.checked.Log.First(), b.checked.Log.First()), cmp.Compare(a.checked.ID(), b.checked.ID()))
	})
	var leaders []*ownCheck
	lenders, twins := make([]*ownCheck, len(checks)), make([]*logcheck.Twin, len(checks))
	for i, c := range checks {
		c.done = make(chan struct{})
		for at := 0; at < len(leaders) && twins[i] == nil; at++ {
			lenders[i], twins[i] = leaders[at], logcheck.TwinOf(c.checked.Member, leaders[at].checked.Member)
		}
		if twins[i] == nil {
			leaders = append(leaders, c)
		}
	}
	return parallel.For(ctx, len(checks), func(ctx context.Context, i int) error {
		defer close(checks[i].done)
		shared, twin := logcheck.Options{Cache: options.newCache()}, twins[i]
		if twin != nil && lenders[i].await(ctx) {
			if cache := lenders[i].cache; cache != nil {
				shared.Cache = cache.Inherit(twin.Index, twin.Revision)
			}
			if options.Depth == Together {
				twin.Result, shared.Twin = lenders[i].checked.Own, twin
			}
		}
		return checks[i].run(ctx, shared)
	})
}

func (c *ownCheck) run(ctx context.Context, options logcheck.Options) error {
	m := c.checked.Member
	if m.Pairing != member.Paired {
		c.checked.Own = &logcheck.Result{Pairing: m.Pairing}
		return nil
	}
	// A restore counts entries anew, so a backup's index may count along the log before it. A purged log
	// no longer shows whether it began with one.
	options.MayBeOtherLog = m.DB.Saved && m.Log != nil && (m.RestoredAt() != 0 || m.Log.First() > 1)
	result, err := logcheck.Check(ctx, m, options)
	if err != nil {
		return err
	}
	if first := result.First(); first != nil && first.Kind == logcheck.AheadOfIndex {
		if c.checked.Member, err = load.Mixed(ctx, m, true); err != nil || c.checked.Member != m {
			return err
		}
	}
	c.checked.Own = result
	if result.Pairing != member.Paired {
		c.checked.Member = load.Unpaired(m, result.Pairing)
	} else if !m.DB.Received {
		// Later members share records with the db on disk, so a check of a received db is of no use to them.
		c.cache = options.Cache
	}
	return nil
}

// await returns false if the context ends before the check.
func (c *ownCheck) await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-c.done:
		return true
	}
}

// cacheFor waits for the check, and returns a cache for a member that has the same records up to a revision.
func (c *ownCheck) cacheFor(ctx context.Context, m *member.Member, revision int64) *logcheck.Cache {
	if !c.await(ctx) || c.cache == nil {
		return &logcheck.Cache{}
	}
	lastSame := cmp.Or(raftlog.Agree(c.checked.Log, m.Log).FirstConflict, math.MaxUint64) - 1
	return c.cache.Inherit(lastSame, revision)
}
