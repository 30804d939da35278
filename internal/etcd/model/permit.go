package model

import (
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// The checks in this file mirror etcd's authApplierV3.

// authApplies reports whether there are rules to check. If they are unknown, the entry may be refused.
func (m *Model) authApplies() bool {
	if m.control.Auth == nil {
		m.effect.refuse(Refused, possibly)
		return false
	}
	return m.control.Auth.Enabled
}

func (m *Model) isByRoot() bool { return m.control.Auth.isRoot(m.step.User, m.control.Version) }

// deny records a failed permission check.
func (m *Model) deny(reason Outcome, when condition) {
	if m.control.Auth.IsPartial() {
		m.effect.refuse(Refused, possibly)
		return
	}
	if m.control.Version.MayHave(release.AlarmReplacesChecks) && m.control.mayHaveAlarm() {
		m.effect.refuse(reason, condition{variant: AlarmChain})
		return
	}
	m.refuseOnState(reason, when)
}

// require checks the user's access to span. checked says which members make this check.
func (m *Model) require(wanted access, span request.Span, checked condition) {
	auth, revision := m.control.Auth, m.step.AuthRevision
	switch {
	case revision == 0: // no user
		m.deny(Denied, checked)
	case revision < auth.LowestRevision():
		m.deny(StaleAuth, checked)
	case revision < auth.Revision:
		m.deny(StaleAuth, checked.and(possibly))
	}
	switch auth.permits(m.step.User, wanted, span, m.control.Version) {
	case No:
		m.deny(Denied, checked)
	case Maybe:
		m.deny(Denied, checked.and(possibly))
	case Yes:
	}
}

// checkPermissions checks the compares and the operations of both branches, whichever is taken.
func (m *Model) checkPermissions() {
	if m.authApplies() {
		m.step.Op.Each(m.checkPermissionsOf)
	}
}

// checkPermissionsOf checks one operation, which lies inside depth transactions.
func (m *Model) checkPermissionsOf(op *request.Op, depth int) {
	checked, optionsChecked := always, always
	switch isNested := depth > 1 || depth == 1 && op.Type == request.Txn; {
	case isNested:
		checked = m.unless(release.NestedTxnsSkipAuth, NestedAuth)
		optionsChecked = checked
	case depth == 1:
		optionsChecked = m.unless(release.TxnPutOptionsSkipAuth, TxnPutAuth)
	}
	switch op.Type {
	case request.Txn:
		for i := range op.Compares {
			m.require(readAccess, op.Compares[i].Span, checked)
		}
	case request.Range:
		m.require(readAccess, op.Span, checked.and(m.readIsChecked(depth)))
	case request.Delete:
		m.require(writeAccess, op.Span, checked)
		if op.PrevKV {
			m.require(readAccess, op.Span, checked)
		}
	case request.Put:
		m.require(writeAccess, op.Span, checked)
		if op.PrevKV {
			m.require(readAccess, op.Span, optionsChecked)
		}
		// Root can fail on a lease's keys only for a reason that has already stopped the put.
		if op.Lease != 0 && !m.isByRoot() {
			m.requireKeys(m.leased(op.Lease), optionsChecked)
		}
	}
}

// checkRevoke checks the permission to revoke a lease that has these keys.
func (m *Model) checkRevoke(keys []keyspace.KeyID) {
	if len(keys) == 0 || !m.authApplies() {
		return
	}
	line, isRoot := m.control.Version, m.isByRoot()
	switch {
	case m.step.User == "" && line.MayHave(release.ExpiryNamesNoUser):
		// An expiry. A member that refuses it has the bug release.ExpiryRefused, which is no variant.
	case !isRoot:
		m.requireKeys(keys, always)
	case line.MayHave(release.LeaseKeysCheckedForRoot):
		m.requireKeys(keys, condition{RevokeAuth, line.Has(release.LeaseKeysCheckedForRoot)})
	}
}

// requireKeys checks write access to each key of a lease.
func (m *Model) requireKeys(keys []keyspace.KeyID, checked condition) {
	if m.control.Version.MayHave(release.LeaseKeysSkipAuth) {
		checked = condition{variant: RevokeAuth}
	}
	for _, key := range keys {
		m.require(writeAccess, request.Span{Key: m.Table.Key(key)}, checked)
	}
}

// checkAdmin checks an auth change, which needs the root role but not a current auth revision.
func (m *Model) checkAdmin() {
	if m.authApplies() && !m.isByRoot() {
		m.deny(Denied, always)
	}
}
