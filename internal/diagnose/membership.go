package diagnose

import (
	"fmt"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

func (d *diagnosis) membership() {
	d.oncePerMessage(func(m *incident.Member) []Finding {
		if len(m.RosterConflicts) == 0 {
			return nil
		}
		f := Finding{Code: MembershipMismatch, Next: mendMembers(m)}
		var clauses []string
		for _, conflict := range m.RosterConflicts {
			clauses = append(clauses, fmt.Sprintf("%s is %s in the db and %s in the raft snapshot and log",
				prose.ID(conflict.ID), role(conflict.InDB), role(conflict.InRaft)))
			if conflict.InDB == member.Learner && conflict.InRaft == member.Voter {
				f.KnownBug = cite(release.PromotionNotStored, m, 0)
			} else if conflict.InRaft == member.Absent {
				f.KnownBug = cite(release.RemovedMembersStay, m, 0)
			}
		}
		f.Message = "Member " + strings.Join(clauses, "; ") + "."
		return []Finding{f}
	})
	for _, m := range d.Members {
		same := d.Where(func(other *incident.Member) bool {
			return m.ID() != 0 && other.ID() == m.ID() && other.Log.ClusterID == m.Log.ClusterID
		})
		if len(same) > 1 && same[0] == m {
			d.add(Finding{
				Code: DuplicateMember,
				Message: fmt.Sprintf("%s are the same member, %s, so they are one witness.",
					names(same), prose.ID(m.ID())),
				Next: "Check whether a member was left out when the volumes were copied.",
			}, same...)
		}
	}
}

func role(r member.Role) string {
	if r == member.Absent {
		return string(r)
	}
	return "a " + string(r)
}
