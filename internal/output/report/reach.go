package report

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
)

// IsWholeLog reports whether every entry of the member's log that its db has applied was checked.
func (c *WALCheck) IsWholeLog() bool {
	return c.FirstIndex != nil && *c.LastIndex-*c.FirstIndex+1 >= c.AppliedEntries
}

// CheckedEntries is how many of the AppliedEntries were checked.
func (c *WALCheck) CheckedEntries() uint64 {
	if c.FirstIndex == nil {
		return 0
	}
	return min(*c.LastIndex-*c.FirstIndex+1, c.AppliedEntries)
}

// HasManyOpen reports whether so many outcomes are unproved that "all was checked" would mislead.
func (c *WALCheck) HasManyOpen() bool { return c.UnprovedOutcomes*4 > c.AppliedEntries }

// appliedEntries counts the entries of a member's own log that its db has applied.
func appliedEntries(m *incident.Member) uint64 {
	if m.OwnLog() == nil {
		return 0
	}
	return m.Log.Count(0, m.Applied())
}

// reachOf is the sentence beside the verdict that says how much of the logs it rests on.
func reachOf(members []Member) string {
	logged := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.WALCheck.AppliedEntries == 0 })
	var short []string
	for _, m := range logged {
		switch check := &m.WALCheck; {
		case check.FirstIndex == nil:
			short = append(short, fmt.Sprintf("none of the %s of %s", prose.Count(check.AppliedEntries, "entry"), m.Name))
		case !check.IsWholeLog():
			short = append(short, fmt.Sprintf("only %d of the %s of %s",
				*check.LastIndex-*check.FirstIndex+1, prose.Count(check.AppliedEntries, "entry"), m.Name))
		case check.HasManyOpen():
			short = append(short, fmt.Sprintf("the %s of %s, for %d of which several outcomes fit",
				prose.Count(check.AppliedEntries, "entry"), m.Name, check.UnprovedOutcomes))
		}
	}
	switch {
	case len(logged) == 0:
		return "No db was checked against a log of its own."
	case len(short) > 0:
		return "Checked " + prose.And(short) + "."
	case len(logged) == 1:
		check := logged[0].WALCheck
		return fmt.Sprintf("Checked %s, all of the log of %s.",
			prose.Span("entry", *check.FirstIndex, *check.LastIndex), logged[0].Name)
	}
	return "Checked all the entries of each log."
}
