package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// whyNotVouched returns, as a clause, why finding nothing is not enough for an all-clear; or "".
func (d *diagnosis) whyNotVouched() string {
	if d.isAlone() {
		for _, m := range d.Members {
			if reason := d.whyNotVouchedAlone(m); reason != "" {
				return reason
			}
		}
		return ""
	}
	withKeys, linked := d.Where((*incident.Member).HasKeys), d.LinkedTo(d.Members[0])
	_, uncounted := d.pairsWhere(func(p *crosscheck.Pair) bool { return p.Link == crosscheck.Uncounted })
	switch {
	case len(withKeys) == 0 && d.Members[0].IsOfEtcd2():
		return "these are files of etcd 2.x, whose keys are not compared"
	case len(withKeys) == 0:
		return "there is no db to check"
	case d.whyMayBeForked() != "":
		return d.whyMayBeForked()
	case len(uncounted) > 0:
		return fmt.Sprintf(
			"the heads of %s may not fit the entries between them, and only their full data dirs can show it",
			names(uncounted))
	case len(linked) < len(d.Members):
		return d.whyApart(linked)
	case len(withKeys) == 1 && withKeys[0].Best().Matched == 0:
		return "no log explains any revision of " + withKeys[0].Name
	case !slices.ContainsFunc(d.Members, func(m *incident.Member) bool { return !isV2Only(m) }):
		return "these members hold only v2 data, which is not compared"
	}
	for _, m := range withKeys {
		if reason := cmp.Or(d.whyUnsettled(m), d.whyNotJustLagging(m)); reason != "" {
			return reason
		}
	}
	return ""
}

// whyUnsettled words what m's check left open, unless a peer has the same records up to m's head.
func (d *diagnosis) whyUnsettled(m *incident.Member) string {
	for _, pair := range d.PairsOf(m) {
		isCompared := pair.Link == crosscheck.ByComparison && pair.Keys != nil && pair.Keys.HasWindow()
		if isCompared && pair.Keys.To == m.DB.History.Head {
			return ""
		}
	}
	return openGap(m)
}

// whyNotJustLagging doubts a member that is behind a peer and has other alarms or auth. Refused writes
// need not move the stored applied index, so one that refuses them all looks just like that.
func (d *diagnosis) whyNotJustLagging(m *incident.Member) string {
	if m.OwnLog() == nil || !mayWriteBy(m, m.Log.CommittedTo) {
		return ""
	}
	for peer, pair := range d.PairsOf(m) {
		mayRefuse := pair.Control.AlarmsDiffer && len(m.DB.State.Alarms) > 0 ||
			pair.Control.AuthDiffers && m.DB.State.Auth.Enabled && m.Best().AuthRevision == 0
		if mayRefuse && peer.DB.History.Head > m.DB.History.Head {
			return fmt.Sprintf("%s is behind %s and has other alarms or permissions, so it may be refusing writes",
				m.Name, peer.Name)
		}
	}
	return ""
}

func (d *diagnosis) whyApart(linked []*incident.Member) string {
	apart := d.Where(func(m *incident.Member) bool { return !slices.Contains(linked, m) })
	reason := "they have no revision or entry in common"
	sharesOnlyPast := func(m *incident.Member) bool { return d.Pair(m, linked[0]).Link == crosscheck.ByPast }
	if slices.ContainsFunc(apart, sharesOnlyPast) {
		reason = "compaction has left them no revision in common, and no log covers what lies between"
	}
	if slices.ContainsFunc(apart, func(m *incident.Member) bool { return d.Pair(m, linked[0]).IsAtOddsWithLog() }) {
		reason = "the log does not lead from one to the other, so a fault or a restore may lie between them"
	}
	return fmt.Sprintf("%s cannot be compared with %s: %s", names(apart), names(linked), reason)
}

func (d *diagnosis) whyNotVouchedAlone(m *incident.Member) string {
	switch {
	case m.DB != nil && m.DB.Saved && m.RestoredAt() != 0 && !m.Best().HasChecked():
		return "the log of " + m.Name + " begins with a restore, and explains no revision of the backup beside it"
	case !m.HasKeys() && m.IsOfEtcd2():
		return m.Name + " is of etcd 2.x, which has no db to check its log against"
	case !m.HasKeys():
		return m.Name + " has no db to check"
	case isV2Only(m):
		return m.Name + " holds only v2 data, which is not checked"
	case d.Depth == incident.Alone && m.DB.Saved:
		return ""
	case m.Own == nil:
		return m.Name + " has no log to check its db against"
	case openGap(m) != "":
		return openGap(m)
	case d.has(RequestUnknown, m):
		return "the log of " + m.Name + " holds requests that this release of the tool does not know"
	case !m.Best().HasChecked():
		return "the log of " + m.Name + " wrote none of the revisions that its db retains"
	}
	return ""
}

// openGap words the first thing that a member's check saw and could not settle, or returns "".
func openGap(m *incident.Member) string {
	for _, gap := range m.Best().Gaps {
		if gap.LeavesDoubt() {
			return "on " + m.Name + ", " + GapText(gap)
		}
	}
	return ""
}

// GapText says, as a clause, what a check could not cover.
func GapText(gap logcheck.Gap) string {
	if gap.Text != "" {
		return redact.Printable(gap.Text)
	}
	switch gap.Kind {
	case logcheck.NoAppliedEntry:
		return "the log holds no entry that the db has applied"
	case logcheck.CompactedUnreadable:
		return "compacted records are unreadable, and the log does not reach back to them"
	case logcheck.NoMatch:
		return "no entry of the log matches a readable revision"
	case logcheck.IdenticalRefusals:
		return "too many identical writes may have been refused to tell which were applied"
	case logcheck.UnknownRequest:
		return fmt.Sprintf("entry %d is a request that this release of the tool does not know", gap.Index)
	case logcheck.TooDeep:
		return fmt.Sprintf("entry %d is a transaction that is nested too deep to check", gap.Index)
	case logcheck.StoppedFollowing:
		return fmt.Sprintf("after revision %d the db no longer follows the log at all", gap.Revision)
	case logcheck.OpenVariants:
		return "a replay does not arrive at the compacted keys, but that may depend on " + gap.Variants.String()
	case logcheck.NoStartFound:
		return "no start was found from which a replay arrives at the compacted keys, though nothing contradicts them"
	default:
		return "the log meets the db either without a fault or with one, and the evidence does not say which"
	}
}

func isV2Only(m *incident.Member) bool { return m.HasKeys() && m.DB.History.Head == 1 && v2Keys(m) > 0 }

func v2Keys(m *incident.Member) int {
	if newest := m.NewestSnap(); newest != nil {
		return max(newest.V2Keys, m.V2Writes)
	}
	return m.V2Writes
}
