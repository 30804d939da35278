package report_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

func comparisonOf(t *testing.T, in *incident.Incident, options report.Options) *report.Comparison {
	t.Helper()
	keys, err := query.OverviewOf(t.Context(), in)
	incidenttest.Must(t, err)
	return report.NewComparison(in, diagnose.Diagnose(in, options.Policy), keys, options)
}

func TestALimitCutsListsAndNoCount(t *testing.T) {
	c, in := fixtures.Load(t, "crash-skips-entry-3.5"), incidenttest.Fixture(t, "crash-skips-entry-3.5")
	all := comparisonOf(t, in, report.Options{Policy: &redact.Policy{}}).Keys
	var missing, different []string
	for _, d := range all.Differences {
		if slices.Equal(d.MissingOn, []string{"m1"}) {
			missing = append(missing, d.Key.Key)
		} else if d.ValuesDiffer {
			different = append(different, d.Key.Key)
		}
	}
	slices.Sort(different)
	if !slices.Equal(missing, c.MissingKeys["m1"]) || !slices.Equal(different, c.DifferentValues) {
		t.Errorf("missing %q, different %q", missing, different)
	}
	few := comparisonOf(t, in, report.Options{Policy: &redact.Policy{}, Limit: 2}).Keys
	if len(few.Differences) != 2 || few.Total != len(missing)+len(different) || few.Counts != all.Counts {
		t.Errorf("with a limit, got %+v", few)
	}
}

func TestThePolicyDecidesWhatADocumentHolds(t *testing.T) {
	in := incidenttest.Fixture(t, "kubernetes-lost-write")
	canary := fixtures.Load(t, "kubernetes-lost-write").Canary
	for name, c := range map[string]struct {
		policy            *redact.Policy
		hasKey, hasValues bool
	}{
		"default":    {&redact.Policy{}, true, false},
		"values":     {&redact.Policy{ShowValues: true}, true, true},
		"anonymized": {&redact.Policy{Anonymize: true}, false, false},
	} {
		encoded, err := json.Marshal(comparisonOf(t, in, report.Options{Policy: c.policy}))
		incidenttest.Must(t, err)
		// The canary is in a ConfigMap that differs.
		for text, want := range map[string]bool{"shop/web": c.hasKey, canary: c.hasValues} {
			if bytes.Contains(encoded, []byte(text)) != want {
				t.Errorf("%s: the presence of %s should be %v", name, text, want)
			}
		}
	}
}

func TestExportLostHoldsTheSkippedWrite(t *testing.T) {
	in := incidenttest.Fixture(t, "crash-skips-entry-3.5")
	m1 := incidenttest.Named(t, in, "m1")
	plan, err := recovery.NewPlan(t.Context(), in, []*incident.Member{m1}, m1)
	incidenttest.Must(t, err)
	var out bytes.Buffer
	incidenttest.Must(t, report.ExportLost(&out, plan.Kept, nil))
	var first struct {
		RaftIndex    uint64 `json:"raft_index"`
		Revision     int64
		Op, Key      string
		StillCurrent bool `json:"still_current"`
	}
	incidenttest.Must(t, json.NewDecoder(&out).Decode(&first))
	if got, want := fmt.Sprint(first), "{192 154 put /app/orders/2fd5345b15 true}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
