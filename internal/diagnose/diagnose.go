package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Result is the answer.
type Result struct {
	Verdict Verdict
	Summary string // one or two sentences that follow the verdict
	Advice  string
	// Suspects are the members that are proved wrong or damaged.
	Suspects []*incident.Member
	Findings []Finding
	// Starts has an answer for each member, if the incident was asked for them.
	Starts map[*incident.Member]Startup
}

type diagnosis struct {
	*incident.Incident
	policy   *redact.Policy
	findings []Finding
	verdict  Verdict
	damaged  map[*incident.Member]bool
	linked   map[*incident.Member][]*incident.Member
	starts   map[*incident.Member]Startup
}

// rules run in this order, which is also that of findings of one severity. A rule may ask what those
// before it found.
var rules = []func(*diagnosis){
	(*diagnosis).clusters,       // split.go
	(*diagnosis).logConflicts,   // split.go
	(*diagnosis).purgedForks,    // removal.go
	(*diagnosis).provedFaults,   // fault.go
	(*diagnosis).unprovedSplits, // split.go
	(*diagnosis).leases,         // control.go
	(*diagnosis).auth,           // control.go
	(*diagnosis).alarms,         // control.go
	(*diagnosis).files,          // files.go
	(*diagnosis).chains,         // chain.go
	(*diagnosis).unexamined,     // files.go
	(*diagnosis).membership,     // membership.go
	(*diagnosis).standings,      // standing.go
	(*diagnosis).startups,       // startup.go
	(*diagnosis).remarks,        // remarks.go
	(*diagnosis).clocks,         // logs.go
}

// Diagnose applies every rule.
func Diagnose(in *incident.Incident, policy *redact.Policy) Result {
	d := &diagnosis{Incident: in, policy: policy, verdict: Consistent, damaged: map[*incident.Member]bool{}}
	for _, rule := range rules {
		rule(d)
	}
	slices.SortStableFunc(d.findings, func(a, b Finding) int { return b.Severity.Rank() - a.Severity.Rank() })
	result := Result{
		Verdict: d.verdict, Findings: append([]Finding{}, d.findings...), Suspects: d.Where(d.isSuspect), Starts: d.starts,
	}
	if reason := d.whyNotVouched(); d.verdict == Consistent && reason != "" {
		result.Verdict, result.Summary = Inconclusive, "nothing is shown to be wrong, but "+reason+"."
		return result
	}
	result.Summary, result.Advice = d.summary(), d.advice()
	return result
}

// FaultsOf returns the errors of one member, as if no other shared them.
func FaultsOf(in *incident.Incident, m *incident.Member, policy *redact.Policy) []Finding {
	d := &diagnosis{Incident: in, policy: policy, verdict: Consistent, damaged: map[*incident.Member]bool{}}
	d.filesOf(m)
	if m.Chain != nil {
		d.chainFaults(m)
	}
	if m.Blame != nil {
		d.fault([]*incident.Member{m})
	} else if check := m.Best(); len(check.LostLeases)+len(check.ExtraLeases) > 0 {
		d.leasesAgainstLog(m, check.LostLeases, check.ExtraLeases)
	}
	d.startups()
	return slices.DeleteFunc(d.findings, func(f Finding) bool { return f.Severity != Error })
}

func (d *diagnosis) isSuspect(m *incident.Member) bool { return d.IsWrong(m) || d.damaged[m] }

// isAlone reports whether each member is judged on its own.
func (d *diagnosis) isAlone() bool { return len(d.Pairs) == 0 }

// add records a finding. A Severity that is already set lowers it to one that decides no verdict.
func (d *diagnosis) add(f Finding, members ...*incident.Member) {
	if f.Severity == "" {
		weight := Codes[f.Code]
		f.Severity = weight.Severity
		if slices.Index(precedence, weight.Verdict) < slices.Index(precedence, d.verdict) {
			d.verdict = weight.Verdict
		}
		for _, m := range members {
			d.damaged[m] = d.damaged[m] || weight.Verdict == Damaged
		}
	}
	f.KnownBug, f.RuledOut = f.KnownBug.sorted()
	f.Members, f.Witnesses = crosscheck.Names(members), append([]Witness{}, f.Witnesses...)
	d.findings = append(d.findings, f)
}

func (d *diagnosis) has(code Code, m *incident.Member) bool {
	return slices.ContainsFunc(d.findings, func(f Finding) bool {
		return f.Code == code && slices.Contains(f.Members, m.Name)
	})
}

func names(members []*incident.Member) string { return prose.Names(crosscheck.Names(members)) }

func (d *diagnosis) summary() string {
	var headlines, stops []string
	warnings := 0
	for _, f := range d.findings {
		decides := d.verdict != Consistent && f.Severity == Codes[f.Code].Severity && Codes[f.Code].Verdict == d.verdict
		if decides && f.Headline != "" && !slices.Contains(headlines, f.Headline) {
			headlines = append(headlines, f.Headline)
		}
		if f.Severity == Warning {
			warnings++
		}
		if slices.Contains([]Code{StartFails, MemberRemoved, MemberWiped, MemberUnstarted}, f.Code) {
			stops = append(stops, f.Headline)
		}
	}
	live := ""
	if members := d.Where((*incident.Member).LooksLive); len(members) > 0 {
		live = fmt.Sprintf("The %s of %s %s live, and may be all that is wrong with %s.",
			prose.Pick(len(members), "copy", "copies"), names(members),
			prose.Pick(len(members), "looks", "look"), prose.Pick(len(members), "it", "them"))
	}
	switch {
	case len(headlines) > 2:
		return prose.Sentences(fmt.Sprintf("%s; %s; and %d more.", headlines[0], headlines[1], len(headlines)-2), live)
	case len(headlines) > 0:
		return prose.Sentences(strings.Join(headlines, "; ")+".", live)
	}
	summary := names(d.Members) + " hold one history."
	if d.isAlone() {
		summary = "the files of " + names(d.Members) + " are sound and fit together."
	}
	if len(stops) > 0 {
		summary += " But " + prose.Some(stops, len(stops)) + "."
	}
	if warnings > 0 {
		summary += " See " + prose.Pick(warnings, "the warning", "the warnings") + " below."
	}
	return summary
}

func (d *diagnosis) advice() string {
	if d.verdict != Diverged && d.verdict != Damaged || d.Depth != incident.Together {
		return ""
	}
	isServer := func(m *incident.Member) bool { return m.Log != nil || m.IsDataDir }
	var sound [][]*incident.Member
	for _, group := range d.Groups {
		if group = slices.DeleteFunc(slices.Clone(group), d.isSuspect); len(group) > 0 {
			sound = append(sound, group)
		}
	}
	switch {
	case len(sound) == 0:
		return ""
	case len(sound) > 1 && len(d.forcedHolders()) > 0:
		return "Only " + names(d.forcedHolders()) + " kept what --force-new-cluster cut from the log."
	case len(sound) > 1 && len(d.Series()) > 3 && !slices.ContainsFunc(d.Members, isServer):
		return "The evidence cannot say which side to keep; backups names the newest from before they part."
	case len(sound) > 1:
		return "The evidence cannot say which side to keep."
	}
	kept := sound[0]
	if slices.ContainsFunc(kept, isServer) {
		kept = slices.DeleteFunc(kept, func(m *incident.Member) bool { return !isServer(m) })
	}
	for _, wrong := range d.Where(d.IsWrong) {
		if !slices.ContainsFunc(kept, func(m *incident.Member) bool { return !d.MayShareFault(m, wrong) }) {
			return "Nothing shows whether " + names(kept) + " went on from that; add another member."
		}
	}
	advice := "Keep " + prose.Or(crosscheck.Names(kept)) + "."
	if len(kept) > 2 && !slices.ContainsFunc(d.Members, isServer) {
		advice = "Run backups to see which one to restore."
	}
	if !slices.ContainsFunc(kept, isServer) && slices.ContainsFunc(d.Members, isServer) {
		return "Only a backup is sound, and recover may find newer data than it has."
	}
	if bad := d.Where(func(m *incident.Member) bool { return isServer(m) && d.needsRebuild(m) }); len(bad) > 0 {
		advice += " Rebuild " + names(bad) + "."
	}
	return advice
}

// needsRebuild is false if all that is wrong with a member could be the copy, or is harmless.
func (d *diagnosis) needsRebuild(m *incident.Member) bool {
	mild := []Code{DBAheadOfWAL, WALMissing, SnapCorrupt, CompactionErasedPut}
	return d.IsWrong(m) || !m.LooksLive() && slices.ContainsFunc(d.findings, func(f Finding) bool {
		return Codes[f.Code].Verdict == Damaged && slices.Contains(f.Members, m.Name) && !slices.Contains(mild, f.Code)
	})
}
