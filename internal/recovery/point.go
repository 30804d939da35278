package recovery

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// pointApartFromLog finds a target to which the log's last entries do not lead. best may be nil.
func (f *finder) pointApartFromLog(best *Source, lacking string) (*Source, error) {
	if best != nil && best.Kind != Remains && f.isAtTarget(best) {
		return best, nil
	}
	if held := f.heldRevision(); held != nil {
		return held, nil
	}
	if best == nil {
		return nil, f.unreachable(lacking)
	}
	// The point may lie before a gap in the log.
	entries := f.in.Entries(f.base, best.Start.Index+1)
	if !f.leadsOn(best) && (entries.First > best.Start.Index+1 || entries.Last <= best.Start.Index) {
		return nil, f.unreachable(lacking)
	}
	f.entries = entries
	return best, nil
}

func (f *finder) isAtTarget(s *Source) bool {
	return f.target == Target{Index: s.Start.Index} && s.Start.Index != 0 || f.target.Revision == s.Start.Keys.Revision
}

// heldRevision starts from a db that still holds the target revision, although no log shows which entry
// made it. The start has no index.
func (f *finder) heldRevision() *Source {
	revision := f.target.Revision
	for _, m := range append(f.relatives(), f.olderDBs()...) {
		if !m.HasKeys() || m.RequireRevision(revision) != nil || !f.isSoundUpTo(m, revision) {
			continue
		}
		control := model.ControlStateOf(m.DB.State)
		control.Leases, control.OtherLeases, control.Alarms = nil, model.Maybe, nil
		keys := keyspace.AtRevision{History: m.DB.History, Revision: revision}
		return &Source{Kind: HeldRevision, Member: m, Start: &logcheck.Checkpoint{Keys: keys, Control: control}}
	}
	return nil
}

func (f *finder) isSoundUpTo(m *incident.Member, revision int64) bool {
	db := m.DB
	isBroken := db.Break != 0 && db.Break <= revision
	if isBroken || db.BadChecksum || db.History.LostIn(1, revision) || len(db.State.Unreadable) > 0 {
		return false
	}
	return !f.in.IsWrong(m) || f.believeBase || m.Blame != nil && m.Blame.At.Earliest > revision
}

// unreachable says why no source gives the target. lacking is what the base's own log fails to show, or "".
func (f *finder) unreachable(lacking string) error {
	base := f.base
	var reason string
	switch revision := f.target.Revision; {
	case !base.HasKeys():
		reason = base.Name + " has no usable db"
	case revision == 0 && f.target.Index+1 < f.entries.First, revision == 0 && f.entries.Last == 0:
		return fmt.Errorf("no log shows which revision entry %d made; choose the point with its revision", f.target.Index)
	case revision > base.DB.History.Head || f.target.Index > base.Applied():
		reason = "no log leads on from the db of " + base.Name + " to that point"
	case revision >= base.DB.History.Compacted:
		reason = "the db of " + base.Name + " is damaged or wrong at that point"
	default:
		reason = "that point is compacted on " + base.Name
	}
	if lacking != "" {
		reason += ", and " + lacking
	}
	isBefore := func(m *incident.Member) bool { return m.Applied()+1 < f.entries.First && f.isBeforeTarget(m) }
	older := f.olderDBs()
	if at := slices.IndexFunc(older, isBefore); at >= 0 {
		return fmt.Errorf("%s. %s stops at entry %d and the log begins at entry %d, so nothing holds %s; "+
			"add a later backup from before that point, or a longer log", reason, older[at].Name, older[at].Applied(),
			f.entries.First, prose.Span("entry", older[at].Applied()+1, f.entries.First-1))
	}
	return fmt.Errorf("%s; add a backup from before that point that the log leads on from, "+
		"or a log from the cluster's start", reason)
}
