package recovery_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func planOf(t *testing.T, in *incident.Incident, keep *incident.Member) *recovery.Plan {
	t.Helper()
	plan, err := recovery.NewPlan(t.Context(), in, diagnose.Diagnose(in, &redact.Policy{}).Suspects, keep)
	incidenttest.Must(t, err)
	return plan
}

func TestThePlanFollowsTheLogAndNotTheMajority(t *testing.T) {
	for name, want := range map[string]struct {
		good, bad string
		quorum    recovery.Quorum
	}{
		"healthy-3.6":           {"[m1 m2 m3]", "[]", recovery.Quorum{Voters: 3, Good: 3, Holds: true}},
		"crash-skips-entry-3.5": {"[m2 m3]", "[m1]", recovery.Quorum{Voters: 3, Good: 2, Holds: true}},
		"db-leaf-zeroed":        {"[m1 m3]", "[m2]", recovery.Quorum{Voters: 3, Good: 2, Holds: true}},
		"majority-wrong":        {"[m2]", "[m1 m3]", recovery.Quorum{Voters: 3, Good: 1}},
	} {
		plan := planOf(t, incidenttest.Fixture(t, name), nil)
		good, bad := fmt.Sprint(crosscheck.Names(plan.Good)), fmt.Sprint(crosscheck.Names(plan.Bad))
		if good != want.good || bad != want.bad || *plan.Quorum() != want.quorum {
			t.Errorf("%s: good %s, bad %s, %+v; want %+v", name, good, bad, plan.Quorum(), want)
		}
		if !slices.Contains(plan.Good, plan.Base) {
			t.Errorf("%s: the base is %s", name, plan.Base.Name)
		}
	}
}

func TestTheUserChoosesBetweenTwoSoundSides(t *testing.T) {
	in := incidenttest.Fixture(t, "split-brain")
	if plan := planOf(t, in, nil); plan.Base != nil || len(plan.Choices) != 2 || !plan.BothSidesWrote() {
		t.Errorf("got %+v", plan)
	}
	m1 := incidenttest.Named(t, in, "m1")
	if plan := planOf(t, in, m1); plan.Base != m1 || !slices.Equal(crosscheck.Names(plan.Bad), []string{"m2", "m3"}) {
		t.Errorf("when m1 is kept, got %+v", plan)
	}
}

// m1 is compacted far past m2's fault. Which backup starts its check decides how far back it is aligned.
func TestLossesDoNotDependOnTheOrderOfBackups(t *testing.T) {
	folder := fixtures.Unpack(t, "traps/kubernetes-backups")
	before, after := folder+"/backups/etcd-170728.db", folder+"/backups/etcd-170921.db"
	costs := func(first, second string) (costs []int) {
		plan := planOf(t, incidenttest.Analyze(t, first, second, folder+"/m1", folder+"/m2"), nil)
		for _, choice := range plan.Choices {
			costs = append(costs, int(choice.Lineage.History.Head), len(choice.Losses[0].Writes))
		}
		return costs
	}
	if got, want := costs(after, before), costs(before, after); !slices.Equal(got, want) || got[3] != 834 {
		t.Errorf("the revisions and lost writes are %v, and in the other order %v", got, want)
	}
}

// Each member is given alone, and must come out as the peer that was not given.
func TestRebuildArrivesAtASoundPeer(t *testing.T) {
	for _, c := range []struct {
		fixture, given, peer string
		target               recovery.Target
	}{
		{"crash-skips-entry-3.5", "m1", "m2", recovery.Target{}},
		{"crash-skips-entry-3.5", "m1", "m2", recovery.Target{Revision: 154}},
		{"applied-twice-3.5", "m3", "m1", recovery.Target{}},
		{"skipped-purged-wal", "m1", "m2", recovery.Target{}},
		{"db-deleted", "m1", "m2", recovery.Target{}},
		{"db-leaf-zeroed", "m2", "m1", recovery.Target{}},
	} {
		folder := fixtures.Unpack(t, c.fixture)
		in := incidenttest.Analyze(t, filepath.Join(folder, c.given))
		state, err := recovery.Rebuild(t.Context(), in, planOf(t, in, nil), c.target)
		incidenttest.Must(t, err)
		head := cmp.Or(c.target.Revision, *fixtures.Load(t, c.fixture).Members[c.peer].Revision)
		if state.Keys.Head != head || len(state.Shortfalls) > 0 {
			t.Errorf("%+v: got revision %d with the shortfalls %+v, want %d",
				c, state.Keys.Head, state.Shortfalls, head)
		}
		peer := incidenttest.Analyze(t, filepath.Join(folder, c.peer)).Members[0].DB.History
		if !slices.Equal(listing(state.Keys, head), listing(peer, head)) {
			t.Errorf("%+v: the keys are not the peer's", c)
		}
	}
}

func listing(h *keyspace.History, revision int64) (lines []string) {
	for r := range h.Live(revision) {
		lines = append(lines, fmt.Sprint(string(h.Table.Key(r.Key)), r.Revision, r.Create, r.Version, r.Lease, r.Value))
	}
	return lines
}

func TestRebuildRefusesAPointBeyondTheLog(t *testing.T) {
	in := incidenttest.Fixture(t, "crash-skips-entry-3.5")
	for _, target := range []recovery.Target{{Revision: 293}, {Index: 1000}} {
		_, err := recovery.Rebuild(t.Context(), in, planOf(t, in, nil), target)
		if err == nil || !strings.Contains(err.Error(), "the committed log ends") {
			t.Errorf("%+v: got %v", target, err)
		}
	}
}
