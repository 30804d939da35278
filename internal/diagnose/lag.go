package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// lag is how a member trails its peers or its own log.
type lag struct {
	// ahead is the peer that goes furthest, or the member itself.
	member, ahead *incident.Member
	message       string
}

func (l lag) revisions() int64 { return l.ahead.DB.History.Head - l.member.DB.History.Head }

// lags gives one finding to all that are behind the same peer.
func (d *diagnosis) lags() {
	var groups [][]lag
	// Of a series of backups, nobody needs to be told that each is older than the next.
	isSeries := len(d.Series()) > 3 && !slices.ContainsFunc(d.Members, func(m *incident.Member) bool { return !m.IsBackup() })
	for _, m := range d.Members {
		if !m.HasHead() || d.IsWrong(m) || d.has(DBBehindSnapshot, m) || isSeries {
			continue
		}
		own := d.lagOf(m)
		at := slices.IndexFunc(groups, func(g []lag) bool {
			return g[0].ahead == own.ahead && g[0].member != own.ahead && !g[0].member.DB.Received
		})
		if at >= 0 && own.ahead != m && !m.DB.Received {
			groups[at] = append(groups[at], own)
		} else if own.message != "" {
			groups = append(groups, []lag{own})
		}
	}
	for _, group := range groups {
		f, ahead := Finding{Code: MemberLagging, Message: group[0].message}, group[0].ahead
		var members []*incident.Member
		least, most, linked, history := group[0].revisions(), int64(0), d.linkedTo(ahead), ", on the same history"
		for _, l := range group {
			members, least, most = append(members, l.member), min(least, l.revisions()), max(most, l.revisions())
			if len(f.Witnesses) < mostWitnesses {
				f.Witnesses = append(f.Witnesses, d.recordWitness(l.member, l.member.DB.History.Head))
			}
			if !slices.Contains(linked, l.member) {
				history = ""
			}
		}
		distance := prose.Count(most, "revision")
		if least < most {
			distance = fmt.Sprint(least, " to ", distance)
		}
		if len(group) > 1 {
			f.Message = fmt.Sprintf("%s are %s behind %s%s.", names(members), distance, ahead.Name, history)
		}
		d.add(f, members...)
	}
}

func (d *diagnosis) lagOf(m *incident.Member) lag {
	head, ahead, level := m.DB.History.Head, m, false
	for peer, pair := range d.PairsOf(m) {
		if pair.Disagrees() || !peer.HasHead() || d.IsWrong(peer) {
			continue
		}
		mayBeForked := pair.Removal != nil && pair.Link != crosscheck.ByComparison
		if pair.Link >= crosscheck.ByPast && !mayBeForked && peer.DB.History.Head > ahead.DB.History.Head {
			ahead = peer
		}
		level = level || m.Log != nil && peer.Applied() >= m.Log.CommittedTo
	}
	var parts []string
	if m.DB.Received {
		parts = append(parts, fmt.Sprintf(
			"%s had received a db from the leader (%s), which etcd swaps in at start. That file was examined.",
			m.Name, d.policy.File(m.DB.File)))
	}
	pending := m.OwnLog() != nil && mayWriteBy(m, m.Log.CommittedTo)
	if ahead != m {
		behind := fmt.Sprintf("%s is %s behind %s",
			m.Name, prose.Count(ahead.DB.History.Head-head, "revision"), ahead.Name)
		if slices.Contains(d.linkedTo(ahead), m) {
			behind += ", on the same history"
		}
		parts = append(parts, behind+".")
	}
	// Up to 3.4, entries that wrote nothing do not move the applied index.
	trailsItsLog := !level && !m.Release().MayHave(release.IndexTrailsBuckets)
	if pending && (ahead != m || trailsItsLog) {
		parts = append(parts, fmt.Sprintf(
			"The db of %s has applied entries up to %d; its log holds committed ones up to %d.",
			m.Name, m.Applied(), m.Log.CommittedTo))
	}
	return lag{m, ahead, prose.Sentences(parts...)}
}

// linkedTo remembers its answers, since hundreds of backups can be behind one member.
func (d *diagnosis) linkedTo(m *incident.Member) []*incident.Member {
	if d.linked == nil {
		d.linked = map[*incident.Member][]*incident.Member{}
	}
	if d.linked[m] == nil {
		d.linked[m] = d.LinkedTo(m)
	}
	return d.linked[m]
}
