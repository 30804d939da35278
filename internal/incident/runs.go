package incident

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/testimony"
)

// runsOf works out which of the runs in the logs are those of a member.
func runsOf(m *member.Member, all []crosscheck.Checked, runs []*testimony.Run) []*testimony.Run {
	self, _ := m.Peer(m.ID())
	isAlone := !slices.ContainsFunc(all, func(other crosscheck.Checked) bool {
		return other.Member != m && (other.Log != nil || other.IsDataDir)
	})
	hasOneAuthor := !slices.ContainsFunc(runs, func(run *testimony.Run) bool { return run.MemberID != runs[0].MemberID })
	return slices.DeleteFunc(slices.Clone(runs), func(run *testimony.Run) bool {
		switch {
		case m.ID() != 0 && run.MemberID != 0:
			// A restore keeps a member's ID if its URLs and the token stay, but then the cluster's stays too.
			return run.MemberID != m.ID() || run.ClusterID != 0 && run.ClusterID != m.Log.ClusterID
		case run.Name != "" && self.Name != "":
			return run.Name != self.Name
		}
		// With a ruined WAL or a mere panic, there is no ID to go by. Only a lone voter leaves no doubt.
		voters := m.Voters()
		isLoneVoter := len(voters) == 1 && (run.MemberID == 0 || run.MemberID == voters[0].ID)
		return !isAlone || !hasOneAuthor || !isLoneVoter || m.Log == nil && !m.IsDataDir
	})
}
