package crosscheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// SideComparison is how two members' leases, auth and alarms relate. Whatever an entry between
// their two positions touches is left out, so lag is never a difference.
type SideComparison struct {
	LeasesCompared bool
	// Lacking lists, for each of the two, the leases that only the other has.
	Lacking map[*member.Member][]int64

	AuthCompared, AuthDiffers bool
	AlarmsDiffer              bool
}

// LeasesDiffer reports whether either member lacks a lease.
func (s *SideComparison) LeasesDiffer() bool { return len(s.Lacking) > 0 }

// Control compares the replicated state beside the keys.
func (p *Pair) Control() *SideComparison {
	if p.side == nil {
		p.side = &SideComparison{Lacking: map[*member.Member][]int64{}}
		if p.canCompareSide() {
			p.compareSide()
		}
	}
	return p.side
}

func (p *Pair) byProgress() (behind, ahead *member.Member) {
	if p.A.Applied() > p.B.Applied() || p.A.Applied() == p.B.Applied() && p.B.OwnLog() == nil {
		return p.B, p.A
	}
	return p.A, p.B
}

// canCompareSide reports whether every entry that either db's buckets may reflect is in sight.
func (p *Pair) canCompareSide() bool {
	if !p.OneLog || !p.A.HasState() || !p.B.HasState() {
		return false
	}
	behind, ahead := p.byProgress()
	covers := func(m *member.Member) bool {
		log := m.OwnLog()
		return log != nil && log.Last() >= ahead.Applied() && log.Covers(behind.Applied(), ahead.Applied())
	}
	// Up to 3.4 the buckets run ahead of the consistent index, as far as the member's own log.
	if min(behind.Release(), ahead.Release()).MayHave(release.IndexTrailsBuckets) {
		return covers(ahead) && !ahead.HasLogDamage()
	}
	return behind.Applied() == ahead.Applied() || covers(ahead) || covers(behind)
}

func (p *Pair) compareSide() {
	behind, ahead := p.byProgress()
	until := ahead.Applied()
	if min(behind.Release(), ahead.Release()).MayHave(release.IndexTrailsBuckets) {
		until = ^uint64(0) >> 1
	}
	touched, kinds := map[int64]bool{}, map[wal.Kind]bool{}
	for _, m := range []*member.Member{behind, ahead} {
		if m.OwnLog() == nil {
			continue
		}
		for _, event := range m.LeaseEvents {
			if event.Index > behind.Applied() && event.Index <= until {
				touched[event.Lease] = true
			}
		}
		for entry := range m.Log.Between(behind.Applied()+1, until, wal.AuthChange, wal.Alarm) {
			kinds[entry.Kind] = true
		}
	}
	readable := func(buckets ...string) bool { return p.A.DB.CanRead(buckets...) && p.B.DB.CanRead(buckets...) }
	a, b := p.A.DB, p.B.DB
	if p.side.LeasesCompared = readable("lease"); p.side.LeasesCompared {
		p.findLacking(p.A, touched)
		p.findLacking(p.B, touched)
	}
	if p.side.AuthCompared = !kinds[wal.AuthChange] && readable("auth", "authUsers", "authRoles"); p.side.AuthCompared {
		p.side.AuthDiffers = a.State.Auth.Enabled != b.State.Auth.Enabled || a.AuthRules != b.AuthRules ||
			max(a.State.Auth.Revision, 1) != max(b.State.Auth.Revision, 1)
	}
	p.side.AlarmsDiffer = !kinds[wal.Alarm] && readable("alarm") && !slices.Equal(a.State.Alarms, b.State.Alarms)
}

func (p *Pair) findLacking(m *member.Member, touched map[int64]bool) {
	held := map[int64]bool{}
	for _, lease := range m.DB.State.Leases {
		held[lease.ID] = true
	}
	others := slices.DeleteFunc(slices.Clone(p.Other(m).DB.State.Leases), func(l bolt.Lease) bool { return held[l.ID] || touched[l.ID] })
	for _, lease := range others {
		p.side.Lacking[m] = append(p.side.Lacking[m], lease.ID)
	}
}
