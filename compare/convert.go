package compare

import (
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// resultOf copies the part of the command's report that this package promises.
func resultOf(c *report.Comparison) *Result {
	r := &Result{
		Verdict: Verdict(c.Verdict), Summary: c.Summary, Suspects: c.Suspects, NotChecked: c.NotChecked,
		Keys: Keys{Total: c.Keys.Total, Differences: []Difference{}}, Findings: []Finding{}, Members: []Member{},
	}
	if first := c.FirstDivergence; first != nil {
		r.FirstDivergence = &Divergence{
			Revision: first.Revision, Exact: first.Exact, RaftIndex: orZero(first.RaftIndex),
		}
	}
	for _, d := range c.Keys.Differences {
		r.Keys.Differences = append(r.Keys.Differences, Difference{
			Key: d.Key.Key, MissingOn: d.MissingOn, ValuesDiffer: d.ValuesDiffer,
		})
	}
	for _, f := range c.Findings {
		r.Findings = append(r.Findings, findingOf(f))
	}
	for _, m := range c.Members {
		check := m.WALCheck
		r.Members = append(r.Members, Member{
			Name: m.Name, MemberID: orZero(m.MemberID), ClusterID: orZero(m.ClusterID), Revision: orZero(m.Revision),
			CompactRevision: orZero(m.CompactRevision), ConsistentIndex: orZero(m.ConsistentIndex),
			WALCheck: WALCheck{
				Result: check.Result, FirstIndex: orZero(check.FirstIndex), LastIndex: orZero(check.LastIndex),
			},
		})
	}
	return r
}

func findingOf(f diagnose.Finding) Finding {
	finding := Finding{
		Code: string(f.Code), Severity: string(f.Severity), Members: f.Members, Message: f.Message, Proof: f.Proof,
		Witnesses: []Witness{},
	}
	for _, w := range f.Witnesses {
		finding.Witnesses = append(finding.Witnesses, Witness{
			Member: w.Member, File: orZero(w.File), Offset: orZero(w.Offset),
			Revision: orZero(w.Revision), RaftIndex: orZero(w.RaftIndex),
		})
	}
	return finding
}

func orZero[T any](known *T) (value T) {
	if known != nil {
		value = *known
	}
	return value
}

func backupsResultOf(doc *report.Backups) *BackupsResult {
	result := &BackupsResult{Verdict: Verdict(doc.Verdict), Summary: doc.Summary, LastGood: orZero(doc.LastGood)}
	for _, b := range doc.Backups {
		at, _ := time.Parse(time.RFC3339, orZero(b.EstimatedTime)) // zero if there is none
		result.Backups = append(result.Backups, Backup{
			Name: b.Name, File: b.File, Status: string(b.Status), Reason: b.Reason, Revision: orZero(b.Revision), EstimatedTime: at,
		})
	}
	return result
}
