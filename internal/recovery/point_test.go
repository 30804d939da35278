package recovery_test

import (
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// The log is purged, so each point is reached from the db, which has later leases.
func TestAPointHasOnlyItsOwnLeases(t *testing.T) {
	in, checked := incidenttest.Analyze(t, fixtures.Unpack(t, "healthy-purged")+"/m1"), 0
	m := in.Members[0]
	for revision := m.DB.History.Compacted; revision < m.DB.History.Head; revision += 9 {
		state, err := recovery.Rebuild(t.Context(), in, planOf(t, in, nil), recovery.Target{Revision: revision})
		incidenttest.Must(t, err)
		for _, lease := range state.Leases {
			var before, after bool
			for _, event := range m.LeaseEvents {
				isOwn := event.Lease == lease.ID && m.Log.Find(event.Index).Kind == wal.LeaseGrant
				before, after = before || isOwn && event.Index <= state.Index, after || isOwn && event.Index > state.Index
			}
			if checked++; after && !before {
				t.Errorf("revision %d has lease %x, which was granted later", revision, lease.ID)
			}
		}
		for record := range state.Keys.Live(revision) {
			isIts := func(lease bolt.Lease) bool { return lease.ID == record.Lease }
			if record.Lease != 0 && !slices.ContainsFunc(state.Leases, isIts) {
				t.Errorf("revision %d lacks lease %x, which a key has", revision, record.Lease)
			}
		}
	}
	if checked == 0 {
		t.Error("no point has a lease")
	}
}
