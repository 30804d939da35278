package report

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/procedure"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// Recovery is the document of recover.
type Recovery struct {
	SchemaVersion int              `json:"schema_version"`
	Verdict       diagnose.Verdict `json:"verdict"`
	Summary       string           `json:"summary"`
	Action        recovery.Action  `json:"action"`
	// Keep is empty if only the log is right, if a choice is needed, or if the plan goes back in time.
	Keep    []string `json:"keep"`
	Rebuild []string `json:"rebuild"`
	// LooksLive lists the kept members whose copies look taken while they ran.
	LooksLive      []string      `json:"looks_live"`
	GoesBack       bool          `json:"goes_back"`
	NeedsChoice    bool          `json:"needs_choice"`
	BothSidesWrote bool          `json:"both_sides_wrote"`
	Causes         []Cause       `json:"causes"`
	Starts         []MemberStart `json:"starts"`
	Choices        []Choice      `json:"choices"`
	Quorum         *Quorum       `json:"quorum"`
	Snapshot       *Snapshot     `json:"snapshot"`
	// Bump is null unless the snapshot holds one.
	Bump         *Bump            `json:"bump"`
	Distribution Distribution     `json:"distribution"`
	Steps        []procedure.Step `json:"steps"`
	Notes        []string         `json:"notes"`
}

// Bump is how a snapshot's revision was raised.
type Bump struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Served is the highest revision that any member which was given can have served.
	Served int64 `json:"served"`
	// IsServedUnknown is set if they may have served more, by the revision of a backup that they were restored from.
	IsServedUnknown bool `json:"served_unknown"`
}

// Quorum is whether the good members that were examined can carry the cluster.
type Quorum struct {
	Voters int  `json:"voters"`
	Good   int  `json:"good"`
	Holds  bool `json:"holds"`
	// MayHold is set if it does not, but would if the voters that were not examined are good.
	MayHold bool `json:"may_hold"`
}

// NewRecovery words a course. file and snapshot are what was written, if anything was.
func NewRecovery(
	in *incident.Incident, diagnosis diagnose.Result, course *recovery.Course,
	file string, snapshot *Snapshot, options Options,
) *Recovery {
	v := newView(in, options)
	r := &Recovery{
		SchemaVersion: SchemaVersion, Verdict: diagnosis.Verdict, Action: course.Action, GoesBack: course.GoesBack(),
		NeedsChoice: course.Base == nil, BothSidesWrote: course.BothSidesWrote(),
		Keep: keptNames(course), Rebuild: crosscheck.Names(course.Bad), LooksLive: crosscheck.Names(course.Live),
		Causes: v.causes(diagnosis), Starts: v.starts(diagnosis, course), Choices: []Choice{}, Snapshot: snapshot,
		Distribution: distributionOf(course.Distribution), Notes: v.allNotes(chainNotes(course.State)...),
	}
	for _, choice := range course.Choices {
		r.Choices = append(r.Choices, v.choice(choice, choice == course.Kept))
	}
	if q := course.Quorum(); q != nil {
		r.Quorum = &Quorum{Voters: q.Voters, Good: q.Good, Holds: q.Holds, MayHold: q.MayHold}
	}
	if r.GoesBack {
		r.Keep, r.Rebuild = []string{}, crosscheck.Names(slices.Concat(course.Good, course.Bad))
		slices.Sort(r.Rebuild)
	}
	r.Summary = r.summary(course)
	steps := procedure.Options{Policy: v.policy, File: file, Starts: diagnosis.Starts, Fixes: fixes(diagnosis)}
	if course.State != nil {
		steps.Shortfalls = Shortfalls(course.State)
	}
	r.Steps = procedure.Steps(course, steps)
	if snapshot != nil && course.Bump {
		r.Bump = &Bump{From: snapshot.Revision, To: course.BumpTo, Served: course.Served, IsServedUnknown: course.IsServedUnknown}
		r.Snapshot = new(*snapshot)
		r.Snapshot.Revision, r.Snapshot.Compacted, r.Snapshot.RevisionDrop = course.BumpTo, course.BumpTo, 0
	}
	return r
}

func keptNames(course *recovery.Course) []string {
	kept := course.Good
	if len(kept) == 0 && course.Kept != nil && !course.RestoresRemains() {
		kept = slices.DeleteFunc(slices.Clone(course.Kept.Members), func(m *incident.Member) bool {
			return slices.Contains(course.Bad, m)
		})
	}
	names := crosscheck.Names(kept)
	slices.Sort(names)
	return names
}

func (r *Recovery) summary(course *recovery.Course) string {
	keep := "keep " + prose.And(r.Keep) + "."
	switch course.Action {
	case recovery.Choose:
		return "the evidence cannot say which side is right. Weigh the losses below, then run again with --keep NAME."
	case recovery.Replace:
		return prose.Sentences(keep, rebuildText(course))
	case recovery.Mend:
		return fmt.Sprintf("%s Nothing needs rebuilding or restoring, but etcd may not start on %s until that is mended.",
			keep, prose.And(crosscheck.Names(course.Stuck)))
	case recovery.Disarm:
		return keep + " Nothing that was examined needs rebuilding, but an alarm must be disarmed."
	case recovery.Leave:
		if len(r.LooksLive) > 0 {
			return fmt.Sprintf("change nothing yet. %s %s copied while running, which shows no fault of the member.",
				prose.And(r.LooksLive), prose.Pick(len(r.LooksLive), "looks", "look"))
		}
		if r.Verdict == diagnose.Inconclusive {
			return keep + " Nothing is shown to need rebuilding, but the evidence is too thin to vouch for it."
		}
		return prose.Sentences(keep, "Nothing that was examined needs rebuilding.", r.upgradeText())
	}
	return r.restoreSummary(course)
}

// upgradeText warns of a next release that refuses a member, since a failed upgrade may be why the user asks.
func (r *Recovery) upgradeText() string {
	for _, start := range r.Starts {
		for _, other := range start.Startup.OtherReleases {
			if !other.IsRollback && other.Outcome == diagnose.Fails && other.Release != nil {
				return fmt.Sprintf("But etcd %s will not start on %s: see the remedy.", *other.Release, start.Member)
			}
		}
	}
	return ""
}

// rebuildText sets removed members apart, because the removal may have been meant.
func rebuildText(course *recovery.Course) string {
	var rebuild, readd string
	broken := slices.DeleteFunc(slices.Clone(course.Bad), func(m *incident.Member) bool {
		return slices.Contains(course.Removed, m)
	})
	if len(broken) > 0 {
		rebuild = "Rebuild " + prose.And(crosscheck.Names(broken)) + "."
	}
	if n := len(course.Removed); n > 0 {
		readd = fmt.Sprintf("%s %s removed from the cluster: if that was not meant, add %s again with an empty data dir.",
			prose.And(crosscheck.Names(course.Removed)), prose.Pick(n, "was", "were"), prose.Pick(n, "it", "each"))
	}
	return prose.Sentences(rebuild, readd)
}

func (r *Recovery) restoreSummary(course *recovery.Course) string {
	restore := "restore every member from a snapshot"
	if r.Snapshot != nil {
		restore = "restore every member from " + r.Snapshot.File
	}
	if course.MayBeNeedless() {
		restore += ", unless the members that were not examined are good"
	}
	switch {
	case r.GoesBack:
		return fmt.Sprintf("%s, to go back to revision %d. Every later write is undone.", restore, r.Snapshot.Revision)
	case course.Refusal != nil:
		return "these files are not enough to restore from. Add a backup or another member."
	case r.Snapshot == nil && course.HasOnlyBadBackups():
		return course.Base.Name + " cannot be restored as it is. Use an older backup, or a member's data dir. " +
			"Failing that, restore what can be read of it."
	case len(r.Keep) == 0:
		return "none of these dbs can be kept as it is. R" + restore[1:] + "."
	}
	return fmt.Sprintf("keep the history of %s, up to revision %d, and %s.", prose.And(r.Keep), course.State.Keys.Head, restore)
}

func (v *view) highestRevision() int64 {
	highest := int64(0)
	for _, m := range v.Where((*incident.Member).HasKeys) {
		highest = max(highest, m.DB.History.Head)
	}
	return highest
}
