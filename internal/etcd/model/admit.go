package model

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// longestTTL is etcd's MaxLeaseTTL, in seconds.
const longestTTL = 9_000_000_000

// unless is the condition of a check that releases with the trait do not make.
func (m *Model) unless(trait release.Trait, variant Variant) condition {
	if !m.control.Version.MayHave(trait) {
		return always
	}
	return condition{variant, !m.control.Version.MayKeep(trait)}
}

// refuseOnState refuses because of leases, alarms or auth. Even where every member does so at first,
// a release that retries the entry after a restart may find that state changed.
func (m *Model) refuseOnState(reason Outcome, when condition) {
	if when == always && m.control.Version.MayHave(release.RetriesRefusedEntries) {
		when.variant = Retry
	}
	m.effect.refuse(reason, when)
}

// readIsChecked is the condition under which etcd looks at a range inside depth transactions.
func (m *Model) readIsChecked(depth int) condition {
	if depth > 1 || !m.control.Version.MayHave(release.OnlyProposerChecksReads) {
		return always
	}
	m.AskedForMember = true
	isProposer := m.Member != 0 && m.step.Proposer() == uint16(m.Member)
	return condition{TxnRange, isProposer}
}

// checkRead mirrors etcd's checkRange for a revision other than 0. A negative one gets no special
// treatment: -1 passes until the first compaction, and lower ones never do.
func (m *Model) checkRead(revision int64, depth int) {
	m.effect.DependsOnControlState = true
	switch {
	case revision > m.view.Revision() || revision < m.control.compactedAtLeast:
		m.effect.refuse(BadRevision, m.readIsChecked(depth))
	case revision < m.control.compactedAtMost:
		m.effect.refuse(BadRevision, possibly)
	}
}

// checkChosen validates the puts against the state before the entry, as etcd's checkPut does. It
// returns false if they cannot be executed at all.
func (m *Model) checkChosen() bool {
	for _, op := range m.chosen {
		if op.Type != request.Put {
			continue
		}
		needsKey := op.IgnoreValue || op.IgnoreLease
		if needsKey && m.view.Get(m.view.Intern(op.Key)) == nil {
			m.effect.refuse(NoKey, always)
			return false
		}
		if op.Lease != 0 {
			m.effect.DependsOnControlState = m.effect.DependsOnControlState || op.IgnoreLease
			m.requireLease(op.Lease)
		}
	}
	return true
}

func (m *Model) requireLease(id int64) {
	switch m.control.Lease(id) {
	case No:
		m.refuseOnState(NoLease, always)
	case Maybe:
		// A lease that has keys exists, whatever the rest of the evidence leaves open.
		if len(m.view.Leased(nil, id, 1)) == 0 {
			m.effect.refuse(NoLease, possibly)
		}
	case Yes:
	}
}

// checkGrant mirrors the lessor's Grant.
func (m *Model) checkGrant() {
	switch {
	case m.step.Lease == 0 || m.control.Lease(m.step.Lease) == Yes:
		m.effect.refuse(BadLease, always)
	case m.step.TTL > longestTTL:
		m.effect.refuse(BadLease, m.unless(release.UnlimitedLeaseTTL, UnknownState))
	}
}

// checkAlarms mirrors applierV3Corrupt, which stops every request that this is called for, and
// applierV3Capped, which stops a lease grant and a put in either branch.
func (m *Model) checkAlarms() {
	if len(m.control.Alarms) == 0 {
		return
	}
	m.checkAlarm(corruptAlarm, CorruptAlarm, always)
	grows, growsNested := m.step.Kind == wal.LeaseGrant, false
	m.step.Op.Each(func(op *request.Op, depth int) {
		if op.Type == request.Put {
			grows, growsNested = grows || depth <= 1, true
		}
	})
	if grows {
		m.checkAlarm(noSpaceAlarm, NoSpace, always)
	} else if growsNested {
		m.checkAlarm(noSpaceAlarm, NoSpace, m.unless(release.NestedPutsIgnoreNoSpace, NestedQuota))
	}
}

func (m *Model) checkAlarm(alarmType int, reason Outcome, when condition) {
	switch raised := m.control.alarm(alarmType); {
	case raised == No:
	case raised == Maybe:
		m.effect.refuse(reason, possibly)
	case m.control.mixedAlarms && m.control.Version.MayHave(release.AlarmReplacesChecks):
		m.effect.refuse(reason, condition{AlarmChain, true})
	default:
		m.refuseOnState(reason, when)
	}
}
