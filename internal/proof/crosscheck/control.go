package crosscheck

import (
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// ControlComparison is how two members' leases, auth and alarms relate. Whatever an entry between
// their two applied indexes touches is left out, so lag is never a difference.
type ControlComparison struct {
	LeasesCompared bool
	// Lacking lists, for each of the two, the leases that only the other has.
	Lacking map[*Member][]int64

	AuthCompared, AuthDiffers bool
	AlarmsDiffer              bool
}

// LeasesDiffer reports whether either member lacks a lease.
func (c *ControlComparison) LeasesDiffer() bool { return len(c.Lacking) > 0 }

// bucketsRunAhead reports whether a db's buckets may show entries beyond its applied index, as far as
// its own log goes.
func (p *Pair) bucketsRunAhead() bool {
	return min(p.A.Release(), p.B.Release()).MayHave(release.IndexTrailsBuckets)
}

// canCompareControl reports whether every entry that either db's buckets may reflect is in sight.
func (p *Pair) canCompareControl() bool {
	if p.Relation != SameLog || !p.A.HasState() || !p.B.HasState() {
		return false
	}
	behind, ahead := p.byProgress()
	covers := func(m *Member) bool {
		log := m.OwnLog()
		return log != nil && log.Last() >= ahead.Applied() && log.Covers(behind.Applied(), ahead.Applied())
	}
	if p.bucketsRunAhead() {
		return covers(ahead) && !ahead.HasLogDamage()
	}
	return behind.Applied() == ahead.Applied() || covers(ahead) || covers(behind)
}

func (p *Pair) compareControl() ControlComparison {
	if !p.canCompareControl() {
		return ControlComparison{}
	}
	a, b := p.A.DB, p.B.DB
	leases, kinds := p.touchedBetween()
	c := ControlComparison{
		LeasesCompared: a.CanRead("lease") && b.CanRead("lease"), Lacking: map[*Member][]int64{},
		AuthCompared: !kinds[wal.AuthChange] && a.CanReadAuth() && b.CanReadAuth(),
	}
	for _, m := range []*Member{p.A, p.B} {
		if lacking := lackedLeases(m, p.Other(m), leases); c.LeasesCompared && len(lacking) > 0 {
			c.Lacking[m] = lacking
		}
	}
	// A db that never had an auth change stores 0 or 1, by release.
	isSameRevision := max(a.State.Auth.Revision, 1) == max(b.State.Auth.Revision, 1)
	isSameAuth := a.State.Auth.Enabled == b.State.Auth.Enabled && a.AuthRules == b.AuthRules && isSameRevision
	c.AuthDiffers = c.AuthCompared && !isSameAuth
	alarmsCompared := !kinds[wal.Alarm] && a.CanRead("alarm") && b.CanRead("alarm")
	c.AlarmsDiffer = alarmsCompared && !slices.Equal(a.State.Alarms, b.State.Alarms)
	return c
}

// touchedBetween returns the leases and the kinds of entry that one db may show and the other not yet.
func (p *Pair) touchedBetween() (leases map[int64]bool, kinds map[wal.Kind]bool) {
	behind, ahead := p.byProgress()
	until := ahead.Applied()
	if p.bucketsRunAhead() {
		until = math.MaxInt64
	}
	leases, kinds = map[int64]bool{}, map[wal.Kind]bool{}
	for _, m := range []*Member{behind, ahead} {
		if m.OwnLog() == nil {
			continue
		}
		for _, event := range m.LeaseEvents {
			if event.Index > behind.Applied() && event.Index <= until {
				leases[event.Lease] = true
			}
		}
		for entry := range m.Log.Between(behind.Applied()+1, until, wal.AuthChange, wal.Alarm) {
			kinds[entry.Kind] = true
		}
	}
	return leases, kinds
}

// lackedLeases returns the leases that peer has and m lacks, but for those in except.
func lackedLeases(m, peer *Member, except map[int64]bool) []int64 {
	held := map[int64]bool{}
	for _, lease := range m.DB.State.Leases {
		held[lease.ID] = true
	}
	var lacked []int64
	for _, lease := range peer.DB.State.Leases {
		if !held[lease.ID] && !except[lease.ID] {
			lacked = append(lacked, lease.ID)
		}
	}
	return lacked
}
