package render

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// startups prints whether etcd starts, once for all members with the same answer.
func (p *Text) startups(members []report.Member) {
	type answer struct {
		diagnose.Prediction
		names   []string
		isOther bool
	}
	var answers []answer
	note := func(name string, prediction diagnose.Prediction, isOther bool) {
		at := slices.IndexFunc(answers, func(a answer) bool { return reflect.DeepEqual(a.Prediction, prediction) })
		if at < 0 {
			at, answers = len(answers), append(answers, answer{Prediction: prediction, isOther: isOther})
		}
		answers[at].names = append(answers[at].names, name)
	}
	members = slices.DeleteFunc(slices.Clone(members), func(m report.Member) bool { return m.Startup == nil })
	for _, m := range members {
		note(m.Name, m.Startup.Prediction, false)
	}
	for _, m := range members {
		for _, other := range m.Startup.OtherReleases {
			note(m.Name, other, true)
		}
	}
	for i, a := range answers {
		if i == 0 || a.Remedy != "" || answers[i-1].Remedy != "" {
			p.blank()
		}
		question := "Starts on " + prose.Names(a.names) + "?"
		switch {
		case a.isOther && a.IsRollback:
			// Every member has this answer, so it gets no more room than it needs.
			p.row("Older releases", rollbackText(a.Prediction, a.names))
			continue
		case a.isOther:
			question = "Upgrade " + prose.Names(a.names) + "?"
		}
		p.prediction(question, a.Prediction)
		for _, m := range members {
			if m.Startup.Logged != nil && !a.isOther && slices.Contains(a.names, m.Name) {
				p.row("  Its log says", loggedText(m))
			}
		}
	}
}

func loggedText(m report.Member) string {
	logged, when := m.Startup.Logged, ""
	if logged.Time != nil {
		when = " at " + timeText(report.When{Time: logged.Time, TimeError: new(0.0)})
	}
	text := m.Name + when + ": " + logged.Text
	switch {
	case !logged.IsLastRun:
		return text + " (It was started again since.)"
	case logged.IsPredicted:
		return text + " (The files explain that.)"
	}
	return text + " (That is not the message that the files lead to.)"
}

var outcomeWords = map[diagnose.StartupOutcome]string{
	diagnose.Starts: "Yes", diagnose.Fails: "NO", diagnose.Unsure: "Cannot tell",
}

// answerText is "NO, with etcd 3.5: the reason."
func answerText(a diagnose.Prediction, isBrief bool) string {
	text := outcomeWords[a.Outcome]
	if a.Release != nil {
		text += ", with etcd " + *a.Release
	}
	if isBrief {
		return text + "."
	}
	return text + ": " + a.Reason + "."
}

func rollbackText(a diagnose.Prediction, names []string) string {
	text := "On " + prose.Names(names) + ", " + a.Reason + "."
	if a.EtcdSays != "" {
		releases := *a.Release
		if n := len(a.Patches); n > 0 {
			releases = a.Patches[n-1].Releases
		}
		text += " From " + releases + `, expect "` + a.EtcdSays + `".`
	}
	return text
}

// prediction leads with etcd's own line, which is what the user has seen.
func (p *Text) prediction(question string, a diagnose.Prediction) {
	if a.Remedy == "" && a.EtcdSays == "" {
		p.row(question, answerText(a, false))
		return
	}
	p.row(question, answerText(a, true))
	says := []string{a.EtcdSays}
	if len(a.Patches) > 0 {
		says = nil
		// The messages come before the releases that have none.
		patches := slices.Clone(a.Patches)
		slices.Reverse(patches)
		slices.SortStableFunc(patches, func(a, b diagnose.PatchOutcome) int {
			return min(len(b.EtcdSays), 1) - min(len(a.EtcdSays), 1)
		})
		for _, patch := range patches {
			what := map[diagnose.StartupOutcome]string{
				diagnose.Starts: "(starts)", diagnose.Fails: "(fails, with no set message)", diagnose.Unsure: "(may start)",
			}[patch.Outcome]
			says = append(says, patch.Releases+": "+cmp.Or(patch.EtcdSays, what))
		}
	}
	p.row("  etcd says", says...)
	p.row("  Cause", sentence(a.Reason))
	p.row("  Known bug", bugText(a.KnownBug))
	p.row("  Remedy", a.Remedy)
}

// sentence makes a sentence of a clause. Commands and etcd keep their small letter.
func sentence(clause string) string {
	if len(clause) > 8 && clause[:4] != "etcd" && clause[:8] != "snapshot" && clause[0] >= 'a' && clause[0] <= 'z' {
		clause = string(clause[0]-'a'+'A') + clause[1:]
	}
	return clause + "."
}
