package model

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const longestTTL = 9_000_000_000

// refuseOnState refuses because of leases, alarms or auth. Up to 3.4 a restart tries such an
// entry again, and may find that state changed.
func (m *Model) refuseOnState(reason Outcome) {
	if m.control.atMost(4) {
		m.effect.refuse(reason, Retry, true)
	} else {
		m.effect.refuse(reason, 0, true)
	}
}

func (m *Model) requireLease(id int64) {
	switch m.control.Lease(id) {
	case No:
		m.refuseOnState(NoLease)
	case Maybe:
		// A lease that has keys exists, whatever the rest of the evidence leaves open.
		if len(m.view.Leased(nil, id, 1)) == 0 {
			m.effect.refuse(NoLease, UnknownState, false)
		}
	case Yes:
	}
}

func (m *Model) checkGrant() {
	switch exists := m.control.Lease(m.step.Lease); {
	case m.step.Lease == 0 || exists == Yes || m.step.TTL > longestTTL && !m.control.atMost(3):
		m.effect.refuse(BadLease, 0, true)
	case m.step.TTL > longestTTL:
		m.effect.refuse(BadLease, UnknownState, true)
	}
}

func (m *Model) checkAlarms() {
	if len(m.control.Alarms) == 0 {
		return
	}
	m.checkAlarm(m.control.alarm(corruptAlarm), CorruptAlarm, 0)
	noSpace := m.control.alarm(noSpaceAlarm)
	if noSpace == No {
		return
	}
	grows, growsNested := m.step.Kind == wal.LeaseGrant, false
	m.step.Op.Each(func(op *request.Op, depth int) {
		grows = grows || op.Type == request.Put && depth <= 1
		growsNested = growsNested || op.Type == request.Put
	})
	if grows {
		m.checkAlarm(noSpace, NoSpace, 0)
	} else if growsNested {
		m.checkAlarm(noSpace, NoSpace, NestedQuota)
	}
}

func (m *Model) checkAlarm(raised Truth, reason Outcome, doubt Variant) {
	switch {
	case raised == No:
	case raised == Maybe:
		m.effect.refuse(reason, UnknownState, false)
	case m.control.mixedAlarms && m.control.atMost(5):
		m.effect.refuse(reason, AlarmChain, true)
	case doubt != 0:
		m.effect.refuse(reason, doubt, !m.control.atMost(4))
	default:
		m.refuseOnState(reason)
	}
}

// authApplies reports whether permissions are checked and can be predicted.
func (m *Model) authApplies() bool {
	if m.control.Auth == nil {
		m.effect.refuse(Refused, UnknownState, false)
	}
	return m.control.Auth != nil && m.control.Auth.Enabled
}

// deny records the result of a permission check that only some releases make, if doubt is set.
func (m *Model) deny(result Outcome, doubt Variant, likely bool) {
	switch {
	case result == NotKnown:
	case m.control.atMost(5) && (m.control.alarm(noSpaceAlarm) != No || m.control.alarm(corruptAlarm) != No):
		// Up to 3.5, raising an alarm drops the permission checks until the next start.
		m.effect.refuse(result, AlarmChain, false)
	case doubt != 0:
		m.effect.refuse(result, doubt, likely)
	default:
		m.refuseOnState(result)
	}
}

func (m *Model) checkPermissions() {
	if !m.authApplies() {
		return
	}
	m.step.Op.Each(func(op *request.Op, depth int) {
		// The later checks came in patch releases of 3.4, 3.5 and 3.6.
		doubt, extraDoubt, likely := Variant(0), Variant(0), !m.control.atMost(4)
		if m.control.atMost(6) && depth > 0 {
			extraDoubt = TxnPutAuth
			if depth > 1 || op.Type == request.Txn {
				doubt, extraDoubt = NestedAuth, NestedAuth
			}
		}
		for _, compare := range op.Compares {
			m.deny(m.access(compare.Span, readAccess), doubt, likely)
		}
		switch op.Type {
		case request.Range:
			// Members that drop a top-level range (see checkRead) do not check its permission either.
			if depth == 1 && m.control.atMost(6) {
				doubt, likely = TxnRange, m.isProposer()
			}
			m.deny(m.access(op.Span, readAccess), doubt, likely)
		case request.Delete:
			m.deny(m.access(op.Span, writeAccess), doubt, likely)
			if op.PrevKV {
				m.deny(m.access(op.Span, readAccess), doubt, likely)
			}
		case request.Put:
			m.deny(m.access(op.Span, writeAccess), doubt, likely)
			if op.PrevKV {
				m.deny(m.access(op.Span, readAccess), extraDoubt, likely)
			}
			if op.Lease != 0 && !m.control.Auth.isRoot(m.step.User) {
				m.checkLeaseKeys(m.leased(op.Lease), extraDoubt)
			}
		case request.Txn:
		}
	})
}

// checkLeaseKeys requires write access to every key of a lease, as etcd does from 3.3.
func (m *Model) checkLeaseKeys(keys []keyspace.KeyID, doubt Variant) {
	if len(keys) == 0 || !m.authApplies() {
		return
	}
	likely := !m.control.atMost(4)
	switch {
	case m.step.Kind == wal.LeaseRevoke && m.step.User == "" && m.control.atMost(2):
		return // an expiry: leaders before 3.3 name no user, and every member must obey
	case m.control.Auth.isRoot(m.step.User) && !m.control.atMost(5):
		return
	case m.control.Auth.isRoot(m.step.User) || m.control.atMost(2):
		doubt, likely = RevokeAuth, false
	}
	for _, key := range keys {
		m.deny(m.access(request.Span{Key: m.Table.Key(key)}, writeAccess), doubt, likely)
	}
}

func (m *Model) access(span request.Span, wanted int) Outcome {
	return m.control.Auth.check(m.step.User, m.step.AuthRevision, span, wanted)
}

func (m *Model) checkAdmin() {
	if m.authApplies() && !m.control.Auth.isRoot(m.step.User) {
		m.deny(Denied, 0, true)
	}
}
