package diagnose

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

// standings reports sound members that their cluster no longer takes.
func (d *diagnosis) standings() {
	for _, m := range d.Members {
		d.unstartedVoters(m)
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

// unstartedVoters reports a cluster that lost its quorum by adding a member.
func (d *diagnosis) unstartedVoters(m *incident.Member) {
	var ids []string
	for _, voter := range m.Unstarted() {
		if d.WithID(voter.ID) == nil {
			ids = append(ids, prose.ID(voter.ID))
		}
	}
	if len(ids) > 0 && 2*len(ids) >= len(m.Voters()) {
		d.add(Finding{
			Code: MemberUnstarted, Headline: m.Name + " waits for a member that never started",
			Message: fmt.Sprintf("%s has no quorum without %s, which its log shows as added and never started. If that is "+
				"still so, start it, or start %[1]s once with --force-new-cluster, which drops all other members.",
				m.Name, prose.And(ids)),
		}, m)
	}
}

func namesOf(members []*member.Member) string {
	var names []string
	for _, m := range members {
		names = append(names, m.Name)
	}
	return prose.And(names)
}
