package report

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// Cause is one reason for a plan, or something that the plan does not mend.
type Cause struct {
	Members  []string           `json:"members"`
	Message  string             `json:"message"`
	KnownBug *diagnose.KnownBug `json:"known_bug"`
}

func (v *view) causes(diagnosis diagnose.Result, course *recovery.Course) []Cause {
	var causes []Cause
	for _, f := range diagnosis.Findings {
		if f.Code == diagnose.MemberRemoved || f.Code == diagnose.MemberWiped || f.Code == diagnose.StartFails {
			continue // worded below
		}
		cause := Cause{Members: f.Members, Message: f.Message, KnownBug: f.KnownBug}
		// The next step for an error is this plan.
		if f.Severity != diagnose.Error {
			cause.Message = prose.Sentences(f.Message, f.Next)
		}
		if f.Severity != diagnose.Info || f.KnownBug != nil {
			causes = append(causes, cause)
		}
	}
	for _, m := range v.Members {
		message := ""
		switch start := diagnosis.Starts[m]; {
		case slices.Contains(course.Removed, m):
			message = m.Name + " was removed from the cluster, and can come back only with an empty data dir."
		case slices.Contains(course.Wiped, m):
			message = m.Name + " holds only a bootstrap, although the cluster has seen it run: its data was lost."
		case start.Outcome == diagnose.Fails && !slices.Contains(course.Live, m):
			message = fmt.Sprintf("etcd refuses %s with %q.", m.Name, start.EtcdSays)
			if start.EtcdSays == "" {
				message = "etcd does not start on " + m.Name + "."
			}
		default:
			continue
		}
		causes = append(causes, Cause{Members: []string{m.Name}, Message: message})
	}
	return limited(causes, v.limit)
}
