package report

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/space"
)

// usageSummary says how full the db is, with what, and what would help.
func (v *view) usageSummary(a *space.Account) string {
	state := fmt.Sprintf("the db of %s takes %s", a.Member.Name, prose.Size(a.Size))
	if a.Quota.Bytes > 0 {
		state += fmt.Sprintf(", %s of its quota of %s", prose.Percent(a.Size, a.Quota.Bytes), prose.Size(a.Quota.Bytes))
	}
	if a.IsRefusing {
		state += ", and writes are refused (NOSPACE)"
	}
	if !a.IsWhole() {
		return state + ". It is damaged, so these figures are of the part that can be read."
	}
	return prose.Sentences(state+".", v.fillingText(a), v.helpText(a))
}

func isMostlyLive(a *space.Account) bool { return a.Live >= max(a.History, a.Size-a.Live-a.History) }

func (v *view) fillingText(a *space.Account) string {
	free := a.Size - a.Live - a.History
	switch {
	case len(a.Groups) == 0:
		return "It has no keys."
	case isMostlyLive(a):
	case free > a.History:
		return prose.Percent(free, a.Size) + " of it is free pages."
	default:
		top := a.Groups[0]
		for _, g := range a.Groups {
			if g.History > top.History {
				top = g
			}
		}
		return fmt.Sprintf("%s of it is history, above all of %s (%s).",
			prose.Percent(a.History, a.Size), v.owner(top.Owner).Text(), prose.Size(top.History))
	}
	top, where := a.Groups[0], ""
	if deletion := a.Remedy(space.Delete); deletion != nil && deletion.Target.Bytes() >= top.Bytes() {
		top, where = deletion.Target, everywhereText(deletion)
	}
	since := fmt.Sprint("revision ", top.Since)
	if when := v.Clock.Revision(a.Member, top.Since); when.IsKnown() {
		since = "about " + prose.Time(when.Time())
	}
	what := v.owner(top.Owner).Text()
	if top.Prefix != "" {
		what = "the prefix " + what
	}
	return fmt.Sprintf("The largest part is %s%s: %s in %s, since %s.",
		what, where, prose.Size(top.Bytes()), prose.Count(top.LiveKeys, "live key"), since)
}

func everywhereText(r *space.Remedy) string {
	if r.IsEverywhere {
		return ", over several namespaces"
	}
	return ""
}

func (v *view) helpText(a *space.Account) string {
	compacted := prose.Size(a.Remedy(space.Compact).Size)
	switch advised := a.Advised; {
	case advised == nil && a.IsTight(a.Size):
		return "Compacting and defragmenting would still leave " + compacted + ". Delete or shrink what you can spare, or raise the quota."
	case advised == nil && a.IsRefusing:
		return "There is room again, so only the alarm is left to clear."
	case advised == nil:
		return "Compacting and defragmenting would leave " + compacted + "."
	case advised.Action == space.Defragment:
		return "Defragment it, which leaves " + prose.Size(advised.Size) + "."
	case advised.Action == space.Compact:
		return "Compact and defragment it, which leaves " + compacted + "."
	default:
		what := "those keys"
		if !isMostlyLive(a) || advised.Target.Bytes() < a.Groups[0].Bytes() {
			what = v.owner(advised.Target.Owner).Text() + everywhereText(advised)
		}
		return fmt.Sprintf("Compacting and defragmenting would still leave %s. Deleting %s as well would leave %s.",
			compacted, what, prose.Size(advised.Size))
	}
}

func (v *view) remedyText(r *space.Remedy) string {
	switch r.Action {
	case space.Defragment:
		return "defragment"
	case space.Compact:
		return "compact and defragment"
	default:
		return fmt.Sprintf("also delete %s%s (%s)", v.owner(r.Target.Owner).Text(), everywhereText(r), prose.Count(r.Target.LiveKeys, "key"))
	}
}

func usageNotes(a *space.Account, hasSteps bool) (notes []string) {
	switch a.Quota.Source {
	case space.FromAlarm:
		notes = append(notes, "No file records the quota. Since writes are refused, the advice takes it to be a little under "+
			"the db's size, which is wrong if the db has been defragmented since. Give --quota, or etcd's log with --logs.")
	case "":
		notes = append(notes, "No file records the quota; etcd's default is 2 GiB. Give --quota, or etcd's log with --logs.")
	default:
	}
	if a.DB.Saved {
		notes = append(notes, "This is a saved snapshot. A running member may hold more by now.")
	}
	if a.Member.HasDeltas() {
		notes = append(notes, "These figures are of the chain's full snapshot. Deltas are in no db.")
	}
	if hasSteps {
		text := "etcdctl takes the endpoints and certificates from ETCDCTL_ variables."
		if a.DB.State.Auth.Enabled {
			text += " Auth is on, so also set ETCDCTL_USER and ETCDCTL_PASSWORD, for root."
		}
		notes = append(notes, text)
	}
	return notes
}
