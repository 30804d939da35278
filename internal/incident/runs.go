package incident

import (
	"maps"
	"slices"
	"time"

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

// findZones moves the logs whose times state no zone to the one that a member's WAL shows. The WAL has the time
// of each start, by the same clock.
func findZones(m *member.Member, logs *testimony.Testimony) {
	const step, farthest, slack = 15 * time.Minute, 14 * time.Hour, 10 * time.Second
	zones := map[string][]time.Duration{}
	for _, run := range m.Runs {
		for _, event := range m.Events {
			east := run.Began.Sub(event.Time)
			isOwnStart := event.Kind == member.Started && event.Member.ID == m.ID()
			if isOwnStart && run.HasLocalTimes && run.Version != "" && east.Abs() < farthest+slack && (east-east.Round(step)).Abs() < slack {
				zones[run.Path] = append(zones[run.Path], east.Round(step))
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(zones)) {
		if all := slices.Compact(zones[path]); len(all) == 1 && all[0] != 0 {
			logs.MoveToZone(path, all[0])
		}
	}
}
