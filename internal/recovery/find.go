package recovery

import (
	"context"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// finding is the best that the files of one member lead to.
type finding struct {
	finder
	// source is nil if there is none. Unless isExact, it is stranded before a gap, or only remains.
	source  *Source
	isExact bool
	// piece is set if the member's db had to be searched.
	piece *piece
	// lacking is what a purged log fails to show of the target, or "".
	lacking string
}

// reach is the last entry to which a finding's source leads without a guess.
func (f *finding) reach() uint64 {
	if start := f.source.Start.Index; !f.entries.Covers(start, f.entries.Last) {
		return start
	}
	return max(f.source.Start.Index, f.entries.Last)
}

// find returns the source, and the finder of the member that gave it.
func (f finder) find(ctx context.Context) (*finding, error) {
	own, err := f.findAlone(ctx)
	if err != nil || own.isExact && own.piece == nil && !f.mayBeOutrun(own) {
		return own, err
	}
	findings, best := []*finding{own}, own
	for _, m := range f.rivals() {
		other, err := finder{in: f.in, base: m, entries: latestEntries(f.in, m), target: f.target}.findAlone(ctx)
		if err != nil {
			return nil, err
		}
		if findings = append(findings, other); other.improvesOn(best) && !f.isChosen {
			best = other
		}
	}
	if f.target != (Target{}) {
		if !best.isExact {
			best.source, err = best.pointApartFromLog(best.source, best.lacking)
		}
		return best, err
	}
	return own.rescueBeyond(ctx, best, findings)
}

// findAlone tries the exact sources. It takes from other members only what is tied to the base's log.
func (f finder) findAlone(ctx context.Context) (*finding, error) {
	found := &finding{finder: f, source: f.best()}
	if source := found.source; source != nil && source.Kind != Remains && f.leadsOn(source) {
		if found.isExact = true; source.Kind == AssumedBase {
			source.Start = logcheck.AfterBump(ctx, f.entries, source.Start, f.entries.Last, 0)
		}
		return found, found.lookForLaterCommit(ctx)
	}
	exact, commit, err := found.otherCommit(ctx)
	if exact == nil && err == nil {
		exact, found.lacking, err = found.compactedPast(ctx)
	}
	if exact == nil && err == nil {
		exact, err = found.dictated(ctx)
	}
	if exact != nil || err != nil {
		found.source, found.isExact = exact, true
		return found, err
	}
	found.piece, err = found.pieceOf(ctx, commit)
	return found, err
}

// mayBeOutrun reports whether another member may hold writes that an exact finding does not reach.
func (f *finder) mayBeOutrun(found *finding) bool {
	goesFurther := func(m *incident.Member) bool {
		isUnplaced := m.HasValues() && !m.HasState()
		return isUnplaced || max(m.Applied(), committedTo(m)) > found.reach()
	}
	return f.target == (Target{}) && !f.isChosen && slices.ContainsFunc(f.rivals(), goesFurther)
}

func (f *finding) improvesOn(other *finding) bool {
	if !f.isExact {
		return false
	}
	stopsShort := f.target != (Target{}) && f.reach() == f.source.Start.Index && !f.isAtTarget(f.source)
	return !stopsShort && (!other.isExact || f.reach() > other.reach())
}

// rescueBeyond pools all findings, unless that gives nothing that the best one lacks.
func (f *finding) rescueBeyond(ctx context.Context, best *finding, findings []*finding) (*finding, error) {
	var pieces []*piece
	isEnough := best.hasAllKeys()
	for _, found := range findings {
		p, err := found.asPiece(ctx)
		if err != nil {
			return nil, err
		}
		if p != nil {
			pieces = append(pieces, p)
		}
		if isEnough && (found == f || !f.isChosen) && best.source.Kind != Remains {
			isEnough = committedTo(found.base) <= best.reach() && !best.stopsBefore(p)
		}
	}
	if isEnough || best.isExact && best.source.Kind == AssumedBase || f.believeBase && best.hasAllKeys() {
		return best, nil
	}
	rescued, err := f.rescued(ctx, pieces)
	switch {
	case rescued != nil || err != nil:
		return &finding{finder: f.finder, source: rescued}, err
	case best.source == nil:
		return nil, fmt.Errorf("no key can be read from the files of %s; add a backup or another member", f.base.Name)
	}
	return best, nil
}

// hasAllKeys reports whether the source is a whole state, even if an old or a wrong one.
func (f *finding) hasAllKeys() bool {
	if f.source == nil || f.source.Kind != Remains {
		return f.source != nil
	}
	keys := f.source.Member.DB.History
	if f.piece != nil {
		keys = f.piece.DB.History
	}
	return len(keys.Lost) == 0 && len(f.source.Member.DB.History.Lost) == 0 && keys.Len() > 0
}

// stopsBefore reports whether a piece, which may be nil, shows later writes than the finding leads to.
func (f *finding) stopsBefore(p *piece) bool {
	switch start := f.source.Start; {
	case p == nil:
		return false
	case p.HasState():
		return p.reach > f.reach()
	default:
		return f.reach() == start.Index && p.newest() > start.Keys.Revision
	}
}

// asPiece returns what a finding gives to a rescue, or nil.
func (f *finding) asPiece(ctx context.Context) (*piece, error) {
	switch {
	case f.piece != nil:
		return f.piece, nil
	case f.isExact && f.source.Kind == OtherCommit:
		return f.pieceOf(ctx, f.source.Member.DB)
	}
	return f.pieceOf(ctx, nil)
}
