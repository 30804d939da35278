package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

func leaseList(ids []int64) string {
	var shown []string
	for _, id := range ids[:min(len(ids), 4)] {
		shown = append(shown, prose.ID(id))
	}
	return prose.Pick(len(ids), "lease ", "leases ") + prose.Some(shown, len(ids))
}

func (d *diagnosis) leases() {
	for _, m := range d.Members {
		if lost, extra := m.Best().LostLeases, m.Best().ExtraLeases; len(lost)+len(extra) > 0 {
			d.leasesAgainstLog(m, lost, extra)
		}
	}
	pairs, members := d.pairsWhere(func(p *crosscheck.Pair) bool {
		return p.Control.LeasesDiffer() && !d.has(LeaseMismatch, p.A) && !d.has(LeaseMismatch, p.B)
	})
	if len(pairs) > 0 {
		var clauses []string
		f, pair := Finding{Code: LeaseMismatch}, pairs[0]
		for _, m := range []*incident.Member{pair.A, pair.B} {
			if lacking := pair.Control.Lacking[m]; len(lacking) > 0 {
				clauses = append(clauses, fmt.Sprintf("%s has %s, which %s lacks",
					pair.Other(m).Name, leaseList(lacking), m.Name))
			}
			f.Witnesses = append(f.Witnesses, d.recordWitness(m, 0))
		}
		f.Message = strings.Join(clauses, "; ") + "."
		if pair.Split == nil {
			f.Headline, f.Next = "the members hold different leases", chooseStep
			f.Consequences = "When such a lease ends, its keys are deleted only where it exists."
		}
		isSound := func(m *incident.Member) bool { return !d.IsWrong(m) }
		if wrong := slices.DeleteFunc(slices.Clone(members), isSound); len(wrong) > 0 {
			members = wrong
		}
		d.add(f, members...)
	}
	isUnreported := func(m *incident.Member) bool { return m.HasKeys() && !d.has(LeaseMismatch, m) && m.Blame == nil }
	for _, m := range d.Where(isUnreported) {
		if orphaned := m.DB.OrphanedLeases(); len(orphaned) > 0 {
			message := fmt.Sprintf("%s has live keys on %s, which its db lacks. They will never expire.",
				m.Name, leaseList(slices.Sorted(maps.Keys(orphaned))))
			d.add(Finding{
				Code: LeaseOrphaned, Message: message,
				Next: "Compare with a peer, and delete the keys by hand if all agree.",
			}, m)
		}
	}
}

func (d *diagnosis) leasesAgainstLog(m *incident.Member, lost, extra []int64) {
	f := Finding{
		Code: LeaseMismatch, Headline: "the leases of " + m.Name + " are not what its log dictates", Next: recoverStep,
	}
	f.Witnesses = []Witness{d.recordWitness(m, 0)}
	if len(lost) > 0 {
		keys := 0
		for _, id := range lost {
			keys += m.DB.History.CountLeased(id)
		}
		f.Message = fmt.Sprintf("%s lacks %s, which the log grants and never revokes.", m.Name, leaseList(lost))
		if keys > 0 {
			f.Consequences = fmt.Sprintf("When it ends, %s will be deleted on every member but %s.",
				prose.Count(keys, "key"), m.Name)
		}
	}
	if len(extra) > 0 {
		f.Message = prose.Sentences(f.Message, fmt.Sprintf("%s has %s, which the log has revoked or never granted.",
			m.Name, leaseList(extra)))
	}
	first := slices.Concat(lost, extra)[0]
	for _, event := range m.LeaseEvents {
		if event.Lease == first {
			f.Witnesses = append(f.Witnesses, d.entryWitness(m, event.Index)...)
		}
	}
	d.add(f, m)
}

func (d *diagnosis) hasDriftedAuth(m *incident.Member) bool {
	own := m.DB.State.Auth.Revision
	if dictated := m.Best().AuthRevision; dictated != 0 {
		return own > dictated
	}
	return len(d.PeersWhere(m, func(peer *incident.Member, p *crosscheck.Pair) bool {
		return p.Control.AuthCompared && own > max(peer.DB.State.Auth.Revision, 1)
	})) > 0
}

func (d *diagnosis) auth() {
	pairs, members := d.pairsWhere(func(p *crosscheck.Pair) bool { return p.Control.AuthDiffers })
	drifted := d.Where(func(m *incident.Member) bool { return m.HasKeys() && d.hasDriftedAuth(m) })
	departed := d.Where(func(m *incident.Member) bool { return m.Best().AuthDiffers })
	f := Finding{Code: AuthMismatch}
	switch {
	case len(departed) > 0:
		members = departed
		f.Message = "The users, roles or permissions of " + names(departed) + " are not what the log dictates."
	case len(drifted) > 0:
		m, expected := drifted[0], "its peers have"
		if dictated := m.Best().AuthRevision; dictated != 0 {
			expected = fmt.Sprintf("the %d that the log dictates", dictated)
		}
		members = drifted
		f.Message = fmt.Sprintf("The auth revision of %s is %d, more than %s.",
			m.Name, m.DB.State.Auth.Revision, expected)
		if m.Blame == nil {
			f.KnownBug = cite(release.AuthReplayed, m, 0)
			f.Consequences = "With auth on, it denies writes that come through members with a lower one."
		}
	case len(pairs) > 0:
		f.Message = fmt.Sprintf("%s and %s have different auth state at the same point of the log.",
			pairs[0].A.Name, pairs[0].B.Name)
	default:
		return
	}
	for _, m := range members {
		f.Witnesses = append(f.Witnesses, d.recordWitness(m, 0))
	}
	if members[0].Blame == nil {
		f.Next = "Compare them with inspect, and rebuild the odd member before it refuses a write."
	}
	d.add(f, members...)
}

func (d *diagnosis) alarms() {
	if pairs, members := d.pairsWhere(func(p *crosscheck.Pair) bool { return p.Control.AlarmsDiffer }); len(pairs) > 0 {
		d.add(Finding{
			Code: AlarmMismatch,
			Message: fmt.Sprintf("%s and %s have different alarms at the same point of the log.",
				pairs[0].A.Name, pairs[0].B.Name),
			Consequences: "One would refuse writes that the other applies.",
			Next:         "Run etcdctl alarm disarm before any further write.",
		}, members...)
	}
	d.oncePerMessage(func(m *incident.Member) []Finding {
		var found []Finding
		for _, alarm := range m.DB.State.Alarms {
			f := Finding{
				Code: AlarmActive,
				Message: fmt.Sprintf("A %s alarm is raised for member %s, so writes are refused.",
					member.AlarmName(alarm.Type), prose.ID(alarm.Member)),
			}
			if member.AlarmName(alarm.Type) == "CORRUPT" && d.verdict == Consistent && len(d.Pairs) > 0 {
				f.Proof = "The members examined here give it no support."
			}
			if member.AlarmName(alarm.Type) == "NOSPACE" {
				f.Next = "Run usage to see what filled the db, and what would free it."
			}
			found = append(found, f)
		}
		return found
	})
}

// oncePerMessage runs a rule on each db, and merges the findings that read the same.
func (d *diagnosis) oncePerMessage(rule func(*incident.Member) []Finding) {
	var distinct []Finding
	holders := map[string][]*incident.Member{}
	for _, m := range d.Where((*incident.Member).HasState) {
		for _, f := range rule(m) {
			if holders[f.Message] == nil {
				distinct = append(distinct, f)
			}
			holders[f.Message] = append(holders[f.Message], m)
		}
	}
	for _, f := range distinct {
		for _, m := range holders[f.Message] {
			f.Witnesses = append(f.Witnesses, d.recordWitness(m, 0))
		}
		d.add(f, holders[f.Message]...)
	}
}
