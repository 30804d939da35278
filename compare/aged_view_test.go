package compare_test

import (
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/compare"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
)

// view is one choice of evidence from an aged run.
type view struct {
	name       string
	volumes    []lab.Volume
	withBackup bool
	plan       lab.Plan
	truth      lab.AgedTruth
}

func viewsOf(plan lab.Plan, truth lab.AgedTruth) []view {
	only := func(name string) []lab.Volume {
		return slices.DeleteFunc(slices.Clone(truth.Volumes), func(v lab.Volume) bool { return v.Name != name })
	}
	return []view{
		{"alone", only(truth.Victim), false, plan, truth},
		{"alone", only(truth.Healthy), false, plan, truth},
		{"all three", truth.Volumes, false, plan, truth},
		{"with backup", only(truth.Victim), true, plan, truth},
	}
}

// faulty returns the volume with the fault, or nil if the view is healthy.
func (v view) faulty() *lab.Volume {
	at := slices.IndexFunc(v.volumes, func(volume lab.Volume) bool { return volume.Name == v.truth.Victim })
	if at < 0 || v.plan.Fault == lab.None {
		return nil
	}
	return &v.volumes[at]
}

// place says what the view still holds of the fault.
func (v view) place() string {
	if v.faulty() == nil {
		return "healthy"
	}
	entry, revision := "purged", "not compacted"
	if slices.ContainsFunc(v.volumes, func(volume lab.Volume) bool { return volume.FirstLogged <= v.truth.Index }) {
		entry = "in the log"
	}
	if v.faulty().Compacted >= v.truth.Revision {
		revision = "compacted"
	}
	return entry + ", " + revision
}

func (v view) arguments() (arguments []string) {
	for _, volume := range v.volumes {
		arguments = append(arguments, volume.Name+"="+volume.Dir)
	}
	if v.withBackup {
		arguments = append(arguments, "backup="+v.truth.Backup)
	}
	return arguments
}

// judgement is how the tool did on a view.
type judgement struct {
	grade grade
	// Of a healthy view: the applied entries in its logs, and how many of them wal_check covers.
	logged, checked uint64
}

func (v view) judge(t *testing.T) judgement {
	result, err := compare.Members(t.Context(), v.arguments(), compare.Options{})
	incidenttest.Must(t, err)
	var j judgement
	if v.faulty() == nil {
		j.grade = gradeHealthy(result)
		j.logged, j.checked = v.coverage(result)
	} else {
		j.grade = gradeFaulty(result, v.earliestRevision(t, result), v.truth)
	}
	if j.grade.isWrong() {
		t.Errorf("%s on %s %s (%s): %s\nsuspects %v, first divergence %+v, findings %+v",
			j.grade, v.volumes[0].Name, v.name, v.place(),
			result.Summary, result.Suspects, result.FirstDivergence, result.Findings)
	}
	return j
}

// earliestRevision is the lower end of a range, or 0. The command reports it, and a Result does not.
func (v view) earliestRevision(t *testing.T, result *compare.Result) int64 {
	if first := result.FirstDivergence; first == nil || first.Exact {
		return 0
	}
	return incidenttest.Analyze(t, v.arguments()...).First.Earliest
}

func (v view) coverage(result *compare.Result) (logged, checked uint64) {
	for i, volume := range v.volumes {
		check := result.Members[i].WALCheck
		logged += entriesFrom(volume.FirstLogged, volume.Applied)
		checked += entriesFrom(max(check.FirstIndex, volume.FirstLogged), min(check.LastIndex, volume.Applied))
	}
	return logged, checked
}

func entriesFrom(first, last uint64) uint64 { return max(last+1, first) - first }
