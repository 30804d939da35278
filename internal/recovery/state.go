package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/dbfile"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Target is the point to recover to. The zero value means the last committed entry.
type Target struct {
	Index    uint64
	Revision int64
}

// isBefore reports whether a state at an index and revision has gone past the target.
func (t Target) isBefore(index uint64, revision int64) bool {
	isPastIndex := t.Index != 0 && t.Index < index
	isPastRevision := t.Revision != 0 && t.Revision < revision
	return isPastIndex || isPastRevision
}

// State is what a snapshot holds, and how it was arrived at.
type State struct {
	dbfile.Contents
	Source     *Source
	Shortfalls []Shortfall
	// Doubtful lists, in key order, the live keys whose value, or being live, is not proved.
	Doubtful []keyspace.KeyID
	// Uncommitted counts entries after Index that a cluster might yet have committed.
	Uncommitted int
	// UncommittedKeys are those that such entries name as written, in key order.
	UncommittedKeys []keyspace.KeyID
	// IsUnvouched is set if it rests on a db whose files show damage, and that no log or peer has checked whole.
	IsUnvouched bool
	// EndsWithDB is set if it is a server's db, and no log shows whether later entries were committed.
	EndsWithDB bool
	// UnrecordedLeases counts those that only deltas name, whose TTL is a guess.
	UnrecordedLeases int
	// V2 is nil if no member has any.
	V2 *V2Data
}

// rebuild fills in a State, step by step.
type rebuild struct {
	finder
	state    *State
	replayed *logcheck.Replayed
	// contested are the keys of a ContestedKeys shortfall.
	contested []keyspace.KeyID
}

// Rebuild works out the state that the plan keeps.
func Rebuild(ctx context.Context, in *incident.Incident, plan *Plan, target Target) (*State, error) {
	base := plan.Base
	switch {
	case base.DB == nil && base.Log == nil:
		return nil, errors.New(base.Name + " has neither a db nor a WAL to make a snapshot from")
	case !base.HasValues() && !base.HasPayloads():
		return nil, errors.New("a snapshot cannot be made from digests, which hold no values")
	}
	if err := requireFit(in, base); err != nil {
		return nil, err
	}
	believeBase := plan.Kept != nil && plan.Kept.IsWrong
	found, err := finder{
		in: in, base: base, entries: latestEntries(in, base), target: target,
		believeBase: believeBase, isChosen: plan.isChosen,
	}.find(ctx)
	if err != nil {
		return nil, err
	}
	r, source := &rebuild{finder: found.finder}, found.source
	r.state = &State{Source: source}
	r.state.Credentials = &dbfile.Credentials{}
	if source.Member != nil {
		if r.state.Credentials, err = dbfile.CredentialsOf(ctx, source.Member.DB.Store); err != nil {
			return nil, err
		}
	}
	r.noteRemains()
	if err := r.replay(ctx); err != nil {
		return nil, err
	}
	r.noteLaterWrites()
	r.noteUntiedLog()
	r.noteContestedKeys()
	r.listDoubts()
	r.state.IsUnvouched = r.isUnvouched()
	if err := cmp.Or(r.settleAuth(), r.noteV2Data()); err != nil {
		return nil, err
	}
	rows, err := r.salvageRows(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.mendAuth(ctx, rows); err != nil {
		return nil, err
	}
	return r.state, r.settleLeases(rows.TTLs)
}

// logEnd lies beyond every entry.
const logEnd = 1 << 62

// latestEntries is the run of entries that ends with the last committed one, from whichever logs are
// known or very likely to be the member's.
func latestEntries(in *incident.Incident, m *incident.Member) *raftlog.Contiguous {
	entries := raftlog.Covering(logEnd, in.DurableLogs(m)...)
	for other, pair := range in.PairsOf(m) {
		isLoneWAL := other.OwnLog() != nil && !other.HasKeys() && other.RestoredAt() == 0
		isOfCluster := !pair.Disagrees() && !pair.Relation.IsOtherCluster() && slices.Contains(m.KnownIDs(), other.ID())
		if entries.Last == 0 && isLoneWAL && isOfCluster {
			entries = raftlog.Covering(logEnd, in.DurableLogs(other)...)
		}
	}
	return entries
}

func (r *rebuild) replay(ctx context.Context) error {
	s, start, check := r.state, r.state.Source.Start, r.base.Best()
	if s.Source.Kind == OtherCommit {
		check = s.Source.Member.Best()
	}
	goal := logcheck.Goal{
		Index: cmp.Or(r.target.Index, r.entries.Last), Revision: r.target.Revision,
		OlderBehaviour: check.OlderBehaviour, Member: r.base.ID(), Follow: &check.Alignment,
	}
	if s.Source.Kind == HeldRevision || r.isAtTarget(s.Source) {
		goal.Index = start.Index
	} else if !r.entries.Covers(start.Index, r.entries.Last) {
		r.fallShort(Shortfall{
			Kind: EntriesMissing, Entries: raftlog.Run{First: start.Index + 1, Last: r.entries.First - 1},
		})
		goal.Index = start.Index
	} else if r.target == (Target{}) && r.logEndsInDamage() {
		r.fallShort(Shortfall{Kind: LogEndUnreadable, Index: r.base.Log.Last()})
	}
	// From a fault on, the member's outcomes are no guide.
	if fault := check.First(); fault != nil && !r.believeBase {
		goal.Follow = check.Alignment.Before(cmp.Or(fault.At.Index, fault.Among.First))
	}
	var failure error
	goal.OnAuthChange = func(step *raftlog.Step) { failure = cmp.Or(failure, s.Credentials.Apply(r.entries, step)) }
	var err error
	if r.replayed, err = logcheck.Replay(ctx, r.entries, start, goal); cmp.Or(err, failure) != nil {
		return cmp.Or(err, failure)
	}
	control := r.replayed.Control
	s.Keys, s.Index = r.replayed.History, r.replayed.Alignment.End()
	s.Release = cmp.Or(control.Version, r.base.Release())
	if compacted := min(max(s.Keys.Compacted, control.Compacted()), s.Keys.Head); compacted > 1 {
		s.Compacted = compacted
	}
	if entry, log := r.entries.Entry(s.Index); entry != nil {
		s.Term = entry.Term
		if r.target == (Target{}) {
			r.noteUncommitted(log)
		}
	} else if s.Source.Member != nil {
		s.Term = s.Source.Member.DB.State.Term
	}
	return r.checkReplay(check)
}

func (r *rebuild) checkReplay(check *logcheck.Result) error {
	switch s := r.state; {
	case r.replayed.Unknown != 0:
		r.fallShort(Shortfall{Kind: UnknownRequest, Index: r.replayed.Unknown})
	case r.target.Index > s.Index:
		return fmt.Errorf("the committed log ends at entry %d, before entry %d", s.Index, r.target.Index)
	case r.target.Revision > s.Keys.Head:
		return fmt.Errorf("the committed log ends at revision %d, before revision %d", s.Keys.Head, r.target.Revision)
	}
	// A refusal that a restart might have retried stays a refusal: the client was told so.
	if open := r.replayed.Variants &^ check.Variants &^ model.Retry; open != 0 {
		r.fallShort(Shortfall{Kind: GuessedOutcomes, Variants: open})
	}
	return nil
}

// settleAuth takes auth from the replay if that knows it, and else from the source's db.
func (r *rebuild) settleAuth() error {
	s, stored := r.state, r.state.Source.Member
	if replayed := r.replayed.Control.Auth; replayed != nil && !replayed.IsPartial() {
		s.Auth = replayed
	}
	if stored != nil && (s.Auth == nil || s.Source.Start.Index < stored.Applied()) {
		auth := stored.DB.State.Auth
		hasChanged := hasKind(r.entries, wal.AuthChange, s.Index, stored.Applied())
		if s.Source.Kind == HeldRevision { // no log shows when
			hasChanged = auth.Revision > 1 || len(auth.Users) > 0
		}
		if hasChanged {
			r.fallShort(Shortfall{Kind: LaterAuth, Index: stored.Applied()})
		}
		if hasKind(r.entries, wal.AuthChange, stored.Applied(), s.Index) {
			r.fallShort(Shortfall{Kind: AuthChangesLeftOut, Index: stored.Applied()})
		}
		s.Auth = model.NewAuth(auth)
	}
	if s.Auth == nil {
		return errors.New("the log holds a change of permissions whose outcome depends on the etcd release; " +
			"add a member with a readable db")
	}
	for alarm, isRaised := range r.replayed.Control.Alarms {
		if isRaised == model.Yes {
			s.Alarms = append(s.Alarms, alarm)
		}
	}
	return nil
}
