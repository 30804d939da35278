package compare_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/compare"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
)

// grade names an answer. Those in capitals are wrong; the rest are true, and more or less sharp.
type grade string

func (g grade) isWrong() bool { return string(g) == strings.ToUpper(string(g)) }

func findsNothing(result *compare.Result) bool {
	return result.Verdict == compare.Consistent || result.Verdict == compare.Inconclusive
}

func gradeHealthy(result *compare.Result) grade {
	isError := func(f compare.Finding) bool { return f.Severity == "error" }
	if !findsNothing(result) || len(result.Suspects) > 0 || slices.ContainsFunc(result.Findings, isError) {
		return "FALSE ALARM"
	}
	return grade(result.Verdict)
}

// gradeFaulty takes the lower end of the revision's range as earliest.
func gradeFaulty(result *compare.Result, earliest int64, truth lab.AgedTruth) grade {
	first := result.FirstDivergence
	switch {
	case slices.ContainsFunc(result.Suspects, func(name string) bool { return name != truth.Victim }):
		return "WRONG MEMBER"
	case findsNothing(result) && truth.Healed:
		return "healed"
	case findsNothing(result):
		return "missed"
	case result.Verdict != compare.Diverged:
		return "WRONG VERDICT"
	case first != nil && first.Exact && first.Revision != truth.Revision:
		return "WRONG REVISION"
	case first != nil && (first.Revision < truth.Revision || earliest > truth.Revision):
		return "WRONG RANGE"
	case first != nil && first.RaftIndex != 0 && first.RaftIndex != truth.Index:
		return "WRONG ENTRY"
	case len(result.Suspects) == 0:
		return "nobody named"
	case first == nil || !first.Exact:
		return "member and bound"
	}
	return "exact"
}

// A sound tool never earns the wrong grades, so nothing else would show that one cannot be given.
func TestGradesOfAFaultyView(t *testing.T) {
	type place = compare.Divergence
	truth, victim := lab.AgedTruth{Victim: "m2", Revision: 50, Index: 70}, []string{"m2"}
	for _, c := range []struct {
		want     grade
		suspects []string
		first    place
		earliest int64
	}{
		{"exact", victim, place{Revision: 50, Exact: true, RaftIndex: 70}, 0},
		{"member and bound", victim, place{Revision: 50}, 50},
		{"nobody named", nil, place{Revision: 60}, 0},
		{"WRONG MEMBER", []string{"m1", "m2"}, place{Revision: 50, Exact: true}, 0},
		{"WRONG REVISION", victim, place{Revision: 51, Exact: true}, 0},
		{"WRONG RANGE", nil, place{Revision: 49}, 0},
		{"WRONG RANGE", victim, place{Revision: 60}, 51},
		{"WRONG ENTRY", victim, place{Revision: 50, Exact: true, RaftIndex: 71}, 0},
	} {
		result := &compare.Result{Verdict: compare.Diverged, Suspects: c.suspects, FirstDivergence: &c.first}
		if got := gradeFaulty(result, c.earliest, truth); got != c.want {
			t.Errorf("%+v is graded %s", c, got)
		}
	}
}
