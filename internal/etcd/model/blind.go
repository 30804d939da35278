package model

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Refuses says whether a step is refused, for a caller that does not know the keys. chosen are the
// operations that its compares are supposed to choose. A put whose key is missing is left to the caller,
// and so is a revoke of a lease that may be gone, which then has no keys.
func (m *Model) Refuses(step *raftlog.Step, chosen []*request.Op, control *ControlState) Truth {
	if m.noKeys == nil {
		m.noKeys = keyspace.NewView(keyspace.AtRevision{History: keyspace.Empty(m.Table), Revision: 1})
	}
	m.step, m.view, m.control = step, m.noKeys, control
	m.effect = Effect{Writes: m.effect.Writes[:0]}
	m.checkAlarms()
	if step.Kind == wal.LeaseRevoke {
		m.checkRevokeBlindly()
	} else {
		m.checkChosenBlindly(chosen)
	}
	switch {
	case m.effect.Refusal != NotKnown:
		return Yes
	case m.effect.Variants != 0:
		return Maybe
	}
	return No
}

// dependsOnLeaseKeys reports whether the user needs a permission for each key of a lease.
func (m *Model) dependsOnLeaseKeys() bool {
	return m.authApplies() && !m.control.Auth.isRoot(m.step.User, m.control.Version)
}

func (m *Model) checkRevokeBlindly() {
	if m.step.Lease == 0 || m.control.Lease(m.step.Lease) == No {
		m.refuseOnState(NoLease, always)
	}
	sure := m.effect
	// Without keys there is no check, and which keys there are decides it only for other users than root.
	m.checkRevoke([]keyspace.KeyID{m.Table.Intern([]byte{0})})
	if m.effect.MayRefuse() && !sure.MayRefuse() || m.step.User != "" && m.dependsOnLeaseKeys() {
		m.effect = sure
		m.effect.refuse(Denied, possibly)
	} else if sure.MayRefuse() {
		m.effect = sure
	}
}

func (m *Model) checkChosenBlindly(chosen []*request.Op) {
	m.checkPermissions()
	if m.dependsOnLeaseKeys() {
		m.step.Op.Each(func(op *request.Op, _ int) {
			if op.Type == request.Put && op.Lease != 0 {
				m.effect.refuse(Denied, possibly)
			}
		})
	}
	for _, op := range chosen {
		switch {
		case op.Type == request.Range && op.Revision != 0:
			m.effect.refuse(BadRevision, possibly)
		case op.Type == request.Put && op.Lease != 0:
			m.requireLease(op.Lease)
		}
	}
}
