package recovery

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// outrunners returns the members that show writes which a state of base, at an index and a revision, has
// not reached; the furthest first. A side that base stands against is a choice, and does not count.
func outrunners(in *incident.Incident, base *incident.Member, index uint64, revision int64) []*incident.Member {
	found := in.PeersWhere(base, func(m *incident.Member, pair *crosscheck.Pair) bool {
		isOneLog := pair.Relation == crosscheck.SameLog
		mayBeOneLog := isOneLog || pair.Relation == crosscheck.Unknown
		if !m.HasKeys() || pair.Disagrees() && (!in.IsWrong(m) || !mayBeOneLog) {
			return false
		}
		// A wrong member's revisions say nothing of how far the log has gone.
		if in.IsWrong(m) && !pair.CountsApart() && m.RestoredAt() == 0 {
			return m.Applied() > index && (isOneLog || m.DB.History.Head > revision)
		}
		return m.DB.History.Head > revision && (!isOneLog || m.Applied() > index)
	})
	slices.SortStableFunc(found, func(a, b *incident.Member) int {
		return cmp.Or(cmp.Compare(b.Applied(), a.Applied()), cmp.Compare(b.DB.History.Head, a.DB.History.Head))
	})
	return found
}

// passOverStaleBase handles a sound base, such as an old backup, that no log leads on from. A wrong or
// damaged member that has gone further takes its place, if it gives a better state.
func (p *Plan) passOverStaleBase(ctx context.Context, in *incident.Incident) error {
	stale := p.Base
	if stale == nil || !stale.HasKeys() || in.IsWrong(stale) {
		return nil
	}
	reach := stale.Applied()
	if entries := latestEntries(in, stale); entries.Covers(reach, entries.Last) {
		reach = max(reach, entries.Last)
	}
	var inexact *incident.Member
	for _, m := range outrunners(in, stale, reach, stale.DB.History.Head) {
		if !m.HasValues() {
			continue
		}
		f := &finder{in: in, base: m, entries: latestEntries(in, m)}
		switch source := f.best(); {
		case source == nil || source.Member == stale:
		case source.Kind != Remains:
			return p.rebase(ctx, in, m)
		case inexact != nil || source.Start.Keys.Revision <= stale.DB.History.Head:
		case m.Blame != nil && m.Blame.Kind == logcheck.Altered: // which leaves its later writes as they should be
			inexact = m
		case !in.Pair(m, stale).Disagrees():
			inexact = m
		}
	}
	switch {
	case inexact == nil:
		return nil
	case in.Pair(inexact, stale).Disagrees():
		p.Base, p.Kept = inexact, nil
		return nil
	}
	return p.rebase(ctx, in, inexact)
}

func (p *Plan) rebase(ctx context.Context, in *incident.Incident, m *incident.Member) error {
	if in.IsWrong(m) {
		return p.keepLogOf(ctx, in, m)
	}
	p.Base = m
	return nil
}
