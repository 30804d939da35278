package recovery

import (
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// TargetAt returns the last point of the kept history that is sure to be no later than a time, or the zero Target.
// unsure is how many further writes may be.
func (p *Plan) TargetAt(in *incident.Incident, at time.Time) (target Target, unsure int64) {
	target, unsure = p.targetOn(in, p.Base, at)
	// Each chain has the times of its own revisions only.
	for _, m := range p.keptChains(in) {
		if moment := in.Clock.RevisionAt(m, at); moment.IsSure && target.Index == 0 && moment.Earliest > target.Revision {
			target, unsure = Target{Revision: moment.Earliest}, moment.Latest-moment.Earliest
		}
	}
	return target, unsure
}

func (p *Plan) targetOn(in *incident.Incident, base *incident.Member, at time.Time) (target Target, unsure int64) {
	// A wrong member's revisions are not those that its log dictates.
	if base.HasKeys() && (!in.IsWrong(base) || p.Kept != nil && p.Kept.IsWrong) {
		moment := in.Clock.RevisionAt(base, at)
		if moment.IsSure {
			target, unsure = Target{Revision: moment.Earliest}, moment.Latest-moment.Earliest
		}
		if moment.Latest < base.DB.History.Head {
			return target, unsure
		}
	}
	// The log can go on beyond the db.
	loggers := in.PeersWhere(base, func(_ *incident.Member, pair *crosscheck.Pair) bool { return pair.Relation == crosscheck.SameLog })
	for _, m := range append(loggers, base) {
		if m.OwnLog() == nil {
			continue
		}
		moment := in.Clock.EntryAt(m, at)
		isFurther := uint64(moment.Earliest) > target.Index && (target.Revision == 0 || uint64(moment.Earliest) > base.Applied())
		if moment.IsSure && isFurther {
			target, unsure = Target{Index: uint64(moment.Earliest)}, moment.Latest-moment.Earliest
		}
	}
	return target, unsure
}
