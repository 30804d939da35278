package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Target is the point to recover to. The zero value means the last committed entry.
type Target struct {
	Index    uint64
	Revision int64
}

// State is everything that a snapshot holds.
type State struct {
	Keys        *keyspace.History
	Compacted   int64 // 0 if never
	Index, Term uint64
	Leases      []bolt.Lease
	Alarms      []bolt.Alarm
	Auth        *model.Auth
	// Source says in words what it was made from, and Losses in which ways it is not exact.
	Source string
	Losses []string
	// Uncommitted counts entries after Index that a cluster might yet have committed.
	Uncommitted int

	credentials *credentials
	version     release.Line
}

type rebuild struct {
	*finder
	*source
	*State
	ctx      context.Context
	replayed *logcheck.Replayed
}

// Rebuild works out the state that the plan keeps.
func Rebuild(ctx context.Context, c *crosscheck.Case, plan *Plan, target Target) (*State, error) {
	base := plan.Base
	if base.FromDigest {
		return nil, errors.New("a snapshot cannot be made from digests, which hold no values")
	}
	believeBase := plan.Kept != nil && plan.Kept.IsWrong
	r := &rebuild{ctx: ctx, finder: &finder{Case: c, base: base, entries: latestChain(c, base), target: target, believeBase: believeBase}}
	var err error
	if r.source, err = r.find(); err != nil {
		return nil, err
	}
	r.State = &State{Source: r.words, Losses: r.losses}
	if r.credentials, err = credentialsOf(ctx, r.buckets); err != nil {
		return nil, err
	}
	for _, stage := range []func() error{r.replay, r.settleAuth, r.settleLeases} {
		if err := stage(); err != nil {
			return nil, err
		}
	}
	return r.State, nil
}

// latestChain is the run of entries that ends with the last committed one, from whichever logs are
// known or very likely to be the member's.
func latestChain(c *crosscheck.Case, m *member.Member) *raftlog.Contiguous {
	const end = 1 << 62
	entries := c.Chain(m, end)
	for _, pair := range c.Pairs {
		if other := pair.Other(m); entries.Last == 0 && pair.Has(m) && !pair.Disagrees() && !pair.OtherCluster && other.OwnLog() != nil &&
			!other.HasKeys() && other.Log.RestoredAt == 0 && slices.Contains(m.KnownIDs(), other.ID()) {
			entries = c.Chain(other, end)
		}
	}
	return entries
}

func (r *rebuild) replay() error {
	seed, check := r.start, r.base.Best()
	goal := logcheck.Goal{Index: cmp.Or(r.target.Index, r.entries.Last), Revision: r.target.Revision, OlderBehaviour: check.OlderBehaviour, Member: r.base.ID()}
	if !r.entries.Covers(seed.Index, r.entries.Last) {
		r.lose("%s are in no log, so nothing committed after entry %d is included", prose.Span("entry", seed.Index+1, r.entries.First-1), seed.Index)
		goal.Index = seed.Index
	} else if r.target == (Target{}) && r.base.HasLogDamage() && r.base.Log.Damage[len(r.base.Log.Damage)-1].Before == 0 && r.entries.Last <= r.base.Log.Last() {
		r.lose("the log cannot be read after entry %d, and later entries may have been committed", r.base.Log.Last())
	}
	if followed := check.Alignment; !followed.IsEmpty() {
		// From a fault on, the member's outcomes are no guide.
		if fault := check.First(); fault != nil && !r.believeBase {
			followed.Outcomes = followed.Outcomes[:min(max(fault.Index, followed.Start)-followed.Start, uint64(len(followed.Outcomes)))]
		}
		goal.Follow = &followed
	}
	var failure error
	goal.OnAuthChange = func(step *raftlog.Step) { failure = cmp.Or(failure, r.credentials.apply(r.entries, step)) }
	var err error
	if r.replayed, err = logcheck.Replay(r.ctx, r.entries, seed, goal); cmp.Or(err, failure) != nil {
		return cmp.Or(err, failure)
	}
	r.Keys, r.Index, r.version = r.replayed.History, r.replayed.Alignment.End(), cmp.Or(r.replayed.Control.Version, r.base.Release())
	if r.Compacted = min(max(r.Keys.Compacted, r.replayed.Control.Compacted()), r.Keys.Head); r.Compacted == 1 {
		r.Compacted = 0
	}
	if r.Index > seed.Index {
		r.Source += ", plus " + prose.Span("entry", seed.Index+1, r.Index) + " of the log"
	}
	if entry, log := r.entries.Entry(r.Index); entry != nil {
		if r.Term = entry.Term; r.target == (Target{}) {
			r.Uncommitted = int(log.Count(r.Index, log.Last()))
		}
	} else if r.buckets != nil {
		r.Term = r.buckets.DB.State.Term
	}
	return r.checkReplay(check)
}

func (r *rebuild) checkReplay(check *logcheck.Result) error {
	switch {
	case r.replayed.Unknown != 0:
		r.lose("entry %d is a request that this release does not know, so the snapshot stops before it", r.replayed.Unknown)
	case r.target.Index > r.Index:
		return fmt.Errorf("the committed log ends at entry %d, before entry %d", r.Index, r.target.Index)
	case r.target.Revision > r.Keys.Head:
		return fmt.Errorf("the committed log ends at revision %d, before revision %d", r.Keys.Head, r.target.Revision)
	}
	// A refusal that a restart might have retried stays a refusal: the client was told so.
	if open := r.replayed.Variants &^ check.Variants &^ model.Retry; open != 0 {
		r.lose("the outcome of some writes is a guess, because no db or log shows %s", open)
	}
	return nil
}

func (r *rebuild) lose(format string, arguments ...any) {
	r.Losses = append(r.Losses, fmt.Sprintf(format, arguments...))
}

func (r *rebuild) settleAuth() error {
	if r.buckets != nil && r.start.Index < r.buckets.Applied() && hasKind(r.entries, wal.AuthChange, r.Index, r.buckets.Applied()) {
		r.lose("users and roles are those of entry %d, because their earlier state is in no backup", r.buckets.Applied())
	}
	if r.Auth = r.replayed.Control.Auth; r.buckets != nil && (r.Auth == nil || r.start.Index < r.buckets.Applied()) {
		if hasKind(r.entries, wal.AuthChange, r.buckets.Applied(), r.Index) {
			r.lose("changes to users and roles after entry %d are left out", r.buckets.Applied())
		}
		r.Auth = model.NewAuth(r.buckets.DB.State.Auth)
	}
	if r.Auth == nil {
		return errors.New("the log holds a change of permissions whose outcome depends on the etcd release; add a member with a readable db")
	}
	for alarm, raised := range r.replayed.Control.Alarms {
		if raised == model.Yes {
			r.Alarms = append(r.Alarms, alarm)
		}
	}
	return nil
}

func (r *rebuild) settleLeases() error {
	const fallbackTTL = 60
	ttl, stored, used := map[int64]int64{}, map[int64]bool{}, map[int64]bool{}
	if r.buckets != nil {
		for _, lease := range r.buckets.DB.State.Leases {
			ttl[lease.ID], stored[lease.ID] = lease.TTL, true
		}
	}
	var cursor raftlog.Cursor
	for index := r.entries.First; index <= min(r.Index, r.entries.Last); index++ {
		if entry, log := r.entries.Entry(index); entry.Kind == wal.LeaseGrant {
			if step := cursor.Step(entry, log); !stored[step.Lease] {
				ttl[step.Lease] = step.TTL
			}
		}
	}
	for record := range r.Keys.Live(r.Keys.Head) {
		used[record.Lease] = true
	}
	delete(used, 0)
	guessed := 0
	for id := range used {
		if _, known := ttl[id]; !known && r.replayed.Control.Lease(id) != model.No {
			ttl[id], guessed = fallbackTTL, guessed+1
		}
	}
	if guessed > 0 {
		r.lose("the TTL of %s is in no db or log, and was set to %d seconds", prose.Count(guessed, "lease"), fallbackTTL)
	}
	for id, seconds := range ttl {
		if exists := r.replayed.Control.Lease(id); exists == model.Yes || exists == model.Maybe && (used[id] || stored[id]) {
			r.Leases = append(r.Leases, bolt.Lease{ID: id, TTL: seconds})
		}
	}
	slices.SortFunc(r.Leases, byLeaseID)
	return cursor.Err
}

func byLeaseID(a, b bolt.Lease) int { return cmp.Compare(a.ID, b.ID) }
