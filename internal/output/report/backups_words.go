package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// reasonOf is a clause that says why a backup has its status.
func reasonOf(b *backup.Backup) string {
	sound := "sound"
	if !b.HasChecksum {
		sound = "sound, though it has no checksum"
	}
	caveat := ""
	if !b.HasChecksum {
		caveat = "; it has no checksum, so a restore needs --skip-hash-check"
	}
	switch b.Ground {
	case backup.FitsLog:
		return "fits the log of " + b.Other + caveat
	case backup.IsPastOf:
		return b.Other + " had the same keys" + caveat
	case backup.Damaged, backup.Unread:
		return damageOf(b)
	case backup.Departs:
		return departureOf(b)
	case backup.Disagrees:
		return prose.Sentences("disagrees with "+b.Other, placeOf(b.At)) + ", and no log shows which is wrong"
	case backup.BeforeLogs:
		return sound + "; older than every log"
	case backup.AfterLogs:
		return sound + "; newer than the copy of " + b.Other
	case backup.OtherLog:
		return sound + "; the logs are of another cluster, or a restore lies between"
	case backup.NotVouched:
		return sound + "; the logs prove too little of it"
	default:
	}
	if link := b.Succession; link != nil && link.Kind == backup.Continues {
		return sound + "; continues " + link.Earlier.Name
	}
	return sound
}

func placeOf(at proof.Location) string {
	if at.Revision == 0 {
		return ""
	}
	return diagnose.Place(at)
}

// smallestDB is the two meta pages, the freelist and the root of an empty one.
const smallestDB = 4 * 4096

func damageOf(b *backup.Backup) string {
	switch {
	case b.Problem != nil && strings.Contains(b.Problem.Cause, "table of contents"):
		return "the zip is cut off or corrupt; zip -FF may mend a copy"
	case b.Problem != nil:
		return strings.Replace(b.Problem.Cause, "the archive", "the file", 1)
	case b.Revision == 0 && b.Deltas == 0 && b.Size > 0 && b.Size < smallestDB:
		return "the file is cut off"
	case len(b.Faults) == 0:
		return "its revision cannot be read"
	}
	switch fault := b.Faults[0]; fault.Code {
	case diagnose.SnapshotChecksum:
		return "fails its SHA-256"
	case diagnose.DBMissing:
		return "has no full snapshot"
	default:
		message := strings.TrimSuffix(fault.Message, ".")
		return strings.TrimPrefix(strings.TrimPrefix(message, "In the db of "+b.Name+", "), "In "+b.Name+", ")
	}
}

func departureOf(b *backup.Backup) string {
	if len(b.Faults) == 0 {
		return "lacks a lease that its keys are on"
	}
	what := map[diagnose.Code]string{
		diagnose.EntrySkipped: "lacks a committed write", diagnose.EntryAppliedTwice: "has a write twice",
		diagnose.RecordAltered: "has an altered record", diagnose.LeaseMismatch: "has other leases than the log dictates",
	}[b.Faults[0].Code]
	if what == "" {
		what = "departs from the log"
	}
	return prose.Sentences(what, placeOf(b.At))
}

// tally returns "5 good, 2 bad and 1 unknown."
func tally(backups []*backup.Backup) string {
	counts := map[backup.Status]int{}
	for _, b := range backups {
		counts[b.Status()]++
	}
	var parts []string
	for _, status := range []backup.Status{backup.Good, backup.Bad, backup.Unknown} {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", status))
		}
	}
	return prose.And(parts) + "."
}

// lostTime is false if either end has no time, or if the times are too vague to differ.
func lostTime(choice *backup.Choice) (time.Duration, bool) {
	from, until := choice.Backup.When, choice.Loss.Until
	if !from.IsKnown() || !until.IsKnown() {
		return 0, false
	}
	lost := max(until.Time().Sub(choice.Backup.Time()), 0)
	return lost, max(from.Error(), until.Error()) <= max(lost/2, time.Minute)
}

func restoreOf(choice *backup.Choice) Restore {
	r := Restore{Cluster: choice.Cluster.Number}
	if choice.Backup != nil {
		r.Backup = &choice.Backup.Name
	}
	loss := choice.Loss
	if loss == nil {
		return r
	}
	if r.Against = &loss.Against; loss.Keys >= 0 {
		r.LostKeys, r.LostRevisions = &loss.Keys, new(max(loss.Revisions, 0))
	}
	if lost, isKnown := lostTime(choice); isKnown {
		r.LostSeconds = new(math.Round(lost.Seconds()))
	}
	return r
}

// adviceOf is the sentence that says which backup to restore, and what that loses.
func adviceOf(choice *backup.Choice, isOneOfSeveral bool) string {
	start, b := "Restore ", choice.Backup
	if isOneOfSeveral {
		start = fmt.Sprintf("For cluster %d, restore ", choice.Cluster.Number)
	}
	if b == nil {
		return start + "none as it is; recover may save what is left of one."
	}
	why := "the newest good one"
	switch {
	case b.Status() == backup.Good:
	case b.Ground == backup.Disagrees:
		why = "the newest sound one, only if you must: it disagrees with " + b.Other
	case choice.NewerSound > 0:
		why = "the newest from before they disagree"
	default:
		why = "the newest sound one, which no log proves"
	}
	newer := ""
	if count := choice.NewerSound; count > 0 {
		newer = fmt.Sprintf("%s %s sound, but not proved.", prose.Count(count, "newer one"), prose.Pick(count, "is", "are"))
	}
	fall := ""
	if link := b.Succession; link != nil && (link.Fall > 0 || len(link.Gone) > 0) {
		fall = "But it lacks keys that " + link.Earlier.Name + " has; see below."
	}
	return prose.Sentences(fmt.Sprintf("%s%s, %s; that loses %s.", start, b.Name, why, lossText(choice)), fall, newer)
}

// strandedText is for the newest chain, if only its full snapshot is bad; or "".
func strandedText(backups []*backup.Backup) string {
	last := backups[len(backups)-1]
	isOfDelta := func(f diagnose.Finding) bool { return strings.HasPrefix(string(f.Code), "delta-") }
	if last.Ground != backup.Damaged || last.Deltas == 0 || len(backups) < 2 || slices.ContainsFunc(last.Faults, isOfDelta) {
		return ""
	}
	return fmt.Sprintf("But first move %s away and run this again: its %s may continue the chain before it.",
		last.Name, prose.Count(last.Deltas, "delta"))
}

func lossText(choice *backup.Choice) string {
	loss, b := choice.Loss, choice.Backup
	switch {
	case loss == nil && b.When.IsKnown():
		return "what was written after about " + prose.Time(b.Time())
	case loss == nil:
		return fmt.Sprintf("what was written after revision %d", b.Revision)
	case loss.Revisions <= 0 && loss.Entries == 0 && loss.Keys <= 0:
		return "nothing that " + loss.Against + " has"
	}
	text := prose.Count(loss.Revisions, "revision")
	if loss.Entries > 0 {
		text = "up to " + prose.Count(loss.Entries, "write")
	} else if loss.Revisions <= 0 {
		text = "other writes"
	}
	text += " that " + loss.Against + " has"
	var details []string
	if lost, isKnown := lostTime(choice); isKnown {
		details = append(details, "about "+prose.About(lost))
	}
	if loss.Keys >= 0 {
		details = append(details, prose.Count(loss.Keys, "key")+" changed")
	}
	if len(details) > 0 {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	return text
}
