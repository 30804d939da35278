package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Facts is what a diagnosis starts from.
type Facts struct {
	*crosscheck.Case
	// Alone is set if each member is judged on its own.
	Alone bool
	// Departures says, for members that are proved wrong, what came of it.
	Departures map[*member.Member]Departure
	// Subject names the Kubernetes object that the first divergence concerns, by its key.
	Subject map[string]string
}

// Departure is how a wrong member's writes differ from what the log dictates.
type Departure struct {
	Missed, Extra crosscheck.Loss
	// Peers are the sound members that took the dictated course; none if it was replayed.
	Peers []*member.Member
}

// Result is the answer.
type Result struct {
	Verdict  Verdict
	Summary  string // one or two sentences that follow the verdict
	Advice   string
	Suspects []string
	Findings []Finding
}

type diagnosis struct {
	Facts
	policy   *redact.Policy
	findings []Finding
	verdict  Verdict
	damaged  map[*member.Member]bool
}

// Diagnose applies every rule.
func Diagnose(facts Facts, policy *redact.Policy) Result {
	d := &diagnosis{Facts: facts, policy: policy, verdict: Consistent, damaged: map[*member.Member]bool{}}
	d.clusters()
	d.logConflicts()
	d.provedFaults()
	d.unprovedSplits()
	d.leases()
	d.auth()
	d.alarms()
	for _, m := range d.Members {
		d.files(m)
	}
	d.unexamined()
	d.membership()
	d.remarks()
	slices.SortStableFunc(d.findings, func(a, b Finding) int { return b.Severity.Rank() - a.Severity.Rank() })
	result := Result{Verdict: d.verdict, Findings: append([]Finding{}, d.findings...)}
	result.Suspects = crosscheck.Names(d.Where(func(m *member.Member) bool { return d.IsWrong(m) || d.damaged[m] }))
	if doubt := d.whyNotVouched(); d.verdict == Consistent && doubt != "" {
		result.Verdict, result.Summary = Inconclusive, "nothing is shown to be wrong, but "+doubt+"."
		return result
	}
	result.Summary, result.Advice = d.summary(), d.advice()
	return result
}

// add records a finding. A Severity that is already set lowers it to one that decides no verdict.
func (d *diagnosis) add(f Finding, members ...*member.Member) {
	if weight := Codes[f.Code]; f.Severity == "" {
		f.Severity = weight.Severity
		if slices.Index(precedence, weight.Verdict) < slices.Index(precedence, d.verdict) {
			d.verdict = weight.Verdict
		}
		for _, m := range members {
			d.damaged[m] = d.damaged[m] || weight.Verdict == Damaged
		}
	}
	f.Members, f.Witnesses = crosscheck.Names(members), append([]Witness{}, f.Witnesses...)
	d.findings = append(d.findings, f)
}

func (d *diagnosis) has(code Code, m *member.Member) bool {
	return slices.ContainsFunc(d.findings, func(f Finding) bool { return f.Code == code && slices.Contains(f.Members, m.Name) })
}

func names(members []*member.Member) string { return prose.And(crosscheck.Names(members)) }

func (d *diagnosis) summary() string {
	var headlines []string
	for _, f := range d.findings {
		if f.Severity == Error && Codes[f.Code].Verdict == d.verdict && f.Headline != "" && !slices.Contains(headlines, f.Headline) {
			headlines = append(headlines, f.Headline)
		}
	}
	switch {
	case len(headlines) > 2:
		return fmt.Sprintf("%s; %s; and %d more.", headlines[0], headlines[1], len(headlines)-2)
	case len(headlines) == 2:
		return headlines[0] + "; " + headlines[1] + "."
	case len(headlines) == 1:
		return headlines[0] + "."
	}
	summary := names(d.Members) + " hold one history."
	if d.Alone || len(d.Members) == 1 {
		summary = "the files of " + names(d.Members) + " are sound and fit together."
	}
	warnings := 0
	for _, f := range d.findings {
		if f.Severity == Warning {
			warnings++
		}
	}
	if warnings > 0 {
		summary += " See " + prose.Pick(warnings, "the warning", "the warnings") + " below."
	}
	return summary
}

func (d *diagnosis) advice() string {
	if d.verdict != Diverged && d.verdict != Damaged {
		return ""
	}
	isBad := func(m *member.Member) bool { return d.IsWrong(m) || d.damaged[m] }
	isServer := func(m *member.Member) bool { return m.Log != nil || m.IsDataDir }
	var sound [][]*member.Member
	for _, group := range d.Groups {
		if group = slices.DeleteFunc(slices.Clone(group), isBad); len(group) > 0 {
			sound = append(sound, group)
		}
	}
	bad := d.Where(func(m *member.Member) bool { return isBad(m) && isServer(m) })
	switch {
	case d.Alone || len(sound) == 0:
		return ""
	case len(sound) > 1:
		return "The evidence cannot say which side to keep."
	}
	if servers := slices.DeleteFunc(slices.Clone(sound[0]), func(m *member.Member) bool { return !isServer(m) }); len(servers) > 0 {
		sound[0] = servers
	}
	keep := "Keep " + prose.Or(crosscheck.Names(sound[0])) + "."
	if bad = slices.DeleteFunc(bad, d.mayNeedNoRebuild); len(bad) == 0 {
		return keep
	}
	return keep + " Rebuild " + names(bad) + "."
}

// mayNeedNoRebuild reports whether all that is wrong with a member could be the copy, or is harmless.
func (d *diagnosis) mayNeedNoRebuild(m *member.Member) bool {
	return !d.IsWrong(m) && !slices.ContainsFunc(d.findings, func(f Finding) bool {
		return Codes[f.Code].Verdict == Damaged && slices.Contains(f.Members, m.Name) && !slices.Contains([]Code{DBAheadOfWAL, WALMissing, SnapCorrupt, CompactionErasedPut}, f.Code)
	})
}

// whyNotVouched returns, as a clause, why finding nothing is not enough for an all-clear; or "".
func (d *diagnosis) whyNotVouched() string {
	if d.Alone || len(d.Members) == 1 {
		for _, m := range d.Members {
			if doubt := d.whyNotVouchedAlone(m); doubt != "" {
				return doubt
			}
		}
		return ""
	}
	if !slices.ContainsFunc(d.Members, (*member.Member).HasKeys) {
		return "there is no db to check"
	}
	if _, members := d.pairsWhere(func(p *crosscheck.Pair) bool { return p.Uncounted }); len(members) > 0 {
		return fmt.Sprintf("the heads of %s may not fit the entries between them, and only their full volumes can show it", names(members))
	}
	linked := d.Members[:1:1]
	for i := 0; i < len(linked); i++ {
		for _, pair := range d.Pairs {
			if other := pair.Other(linked[i]); pair.Has(linked[i]) && pair.IsLinked() && !slices.Contains(linked, other) {
				linked = append(linked, other)
			}
		}
	}
	if apart := d.Where(func(m *member.Member) bool { return !slices.Contains(linked, m) }); len(apart) > 0 {
		return fmt.Sprintf("%s cannot be compared with %s: they have no revision or entry in common", names(apart), names(linked))
	}
	if withKeys := d.Where((*member.Member).HasKeys); len(withKeys) == 1 && withKeys[0].Best().Matched == 0 {
		return "no log explains any revision of " + withKeys[0].Name
	}
	if !slices.ContainsFunc(d.Members, func(m *member.Member) bool { return !isV2Only(m) }) {
		return "these members hold only v2 data, which is not compared"
	}
	return ""
}

func (d *diagnosis) whyNotVouchedAlone(m *member.Member) string {
	check := m.Best()
	switch {
	case !m.HasKeys():
		return m.Name + " has no db to check"
	case isV2Only(m):
		return m.Name + " holds only v2 data, which is not checked"
	case d.Alone && m.DB.Saved:
		return ""
	case m.Check == nil:
		return m.Name + " has no log to check its db against"
	case d.has(RequestUnknown, m):
		return "the log of " + m.Name + " holds requests that this release of the tool does not know"
	case check.Matched == 0 && check.KeysChecked == 0 && !check.Seeded:
		return "the log of " + m.Name + " wrote none of the revisions that its db retains"
	}
	return ""
}

func isV2Only(m *member.Member) bool { return m.HasKeys() && m.DB.History.Head == 1 && v2Keys(m) > 0 }

func v2Keys(m *member.Member) int {
	if newest := m.NewestSnap(); newest != nil {
		return max(newest.V2Keys, m.V2Writes)
	}
	return m.V2Writes
}
