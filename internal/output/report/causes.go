package report

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// Cause is one reason for a plan, or something that the plan does not mend.
type Cause struct {
	Members  []string           `json:"members"`
	Message  string             `json:"message"`
	Inferred string             `json:"inferred,omitempty"`
	KnownBug *diagnose.KnownBug `json:"known_bug"`
}

func (v *view) causes(diagnosis diagnose.Result) []Cause {
	var causes []Cause
	if diagnosis.Verdict == diagnose.Inconclusive {
		causes = append(causes, Cause{Members: []string{}, Message: "Inconclusive: " + diagnosis.Summary})
	}
	for _, f := range diagnosis.Findings {
		cause := Cause{Members: f.Members, Message: f.Message, Inferred: f.Inferred, KnownBug: f.KnownBug}
		// The next step for an error, or for a member's standing, is this plan.
		isOfStanding := f.Code == diagnose.MemberRemoved || f.Code == diagnose.MemberWiped
		if f.Severity != diagnose.Error && !isOfStanding {
			cause.Message = prose.Sentences(f.Message, f.Next)
		}
		if f.Code != diagnose.StartFails && (f.Severity != diagnose.Info || f.KnownBug != nil || isOfStanding) {
			causes = append(causes, cause)
		}
	}
	return limited(causes, v.limit)
}

func fixes(diagnosis diagnose.Result) (releases []string) {
	for _, f := range diagnosis.Findings {
		if f.Severity == diagnose.Error && f.KnownBug != nil && !slices.Contains(releases, f.KnownBug.FixedIn) {
			releases = append(releases, f.KnownBug.FixedIn)
		}
	}
	return releases
}

// MemberStart is whether etcd starts on a member.
type MemberStart struct {
	Member  string           `json:"member"`
	Startup diagnose.Startup `json:"startup"`
}

// starts has the members on which etcd may die. Where the plan finds nothing to do, the trouble may be
// another release, so it has those answers too.
func (v *view) starts(diagnosis diagnose.Result, course *recovery.Course) []MemberStart {
	starts := []MemberStart{}
	for _, m := range v.Members {
		start := diagnosis.Starts[m]
		hasDied := start.Logged != nil && start.Logged.IsLastRun
		mayDie := hasDied || start.Outcome == diagnose.Fails || start.Outcome == diagnose.Unsure && start.EtcdSays != ""
		switch {
		case slices.Contains(course.Live, m):
		case mayDie:
			start.Remedy, start.OtherReleases = "", []diagnose.Prediction{} // the steps have it
			starts = append(starts, MemberStart{m.Name, start})
		case course.Action == recovery.Leave && len(course.Live) == 0 && len(start.OtherReleases) > 0:
			starts = append(starts, MemberStart{m.Name, start})
		}
	}
	return starts
}
