package diagnose

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

// standings reports sound members that their cluster no longer takes.
func (d *diagnosis) standings() {
	for _, m := range d.Members {
		switch s := d.Standing(m); {
		case len(s.RemovedBy) > 0 && !s.IsDisputed:
			at := ""
			if s.RemovedAt != 0 {
				at = fmt.Sprintf(" at entry %d", s.RemovedAt)
			}
			d.add(Finding{
				Code: MemberRemoved, Headline: m.Name + " was removed from the cluster",
				Message: fmt.Sprintf("%s (%s) was removed from the cluster%s.", m.Name, prose.ID(m.ID()), at),
				Proof:   "The files of " + namesOf(s.RemovedBy) + " record it.", Next: addAgain,
			}, m)
		case len(s.KnownBy) > 0:
			d.add(Finding{
				Code: MemberWiped, Headline: m.Name + " holds only a bootstrap",
				Message: fmt.Sprintf("%s holds only the %s that found a cluster, yet %s saw it serve.",
					m.Name, prose.Count(m.Log.Last(), "entry"), namesOf(s.KnownBy)),
				Inferred: "It lost its volume, and was started as a founding member again.", Next: removeAndAdd(m),
			}, m)
		}
	}
}

func namesOf(members []*member.Member) string {
	var names []string
	for _, m := range members {
		names = append(names, m.Name)
	}
	return prose.And(names)
}
