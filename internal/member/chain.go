package member

import (
	"cmp"
	"slices"
	"time"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Chain is what is known of a Gardener backup besides its keys.
type Chain struct {
	// Full is the full snapshot by itself, or nil if there is none. It is the member's DB unless deltas go on
	// from it. That DB has no raft index, and takes all but its keys from Full.
	Full   *Backend
	Faults []ChainFault
	// Arrivals has one item for each revision that the deltas add, in order.
	Arrivals []Arrival
}

// Arrival is when Gardener's sidecar got a revision.
type Arrival struct {
	Revision int64
	At       time.Time
	// IsFresh is set if the sidecar was waiting for it. Otherwise it is known only to have been written
	// after NotBefore, which may be zero.
	IsFresh   bool
	NotBefore time.Time
}

// ChainFaultKind is what is wrong with a chain.
type ChainFaultKind int

// The kinds.
const (
	BadDelta     ChainFaultKind = iota + 1 // File cannot be used, for Cause
	DeltaGap                               // no delta holds Revisions
	DeltasDiffer                           // File has other events for Revisions.First than the files before it
	DeltaAstray                            // the events of Revisions.First do not follow from the keys before it
)

// ChainFault is one fault. Each kind says which fields it sets.
type ChainFault struct {
	Kind        ChainFaultKind
	File, Cause string
	Revisions   keyspace.Range
}

// HasDeltas reports whether the member's DB goes beyond a full snapshot, or would but for a fault.
func (m *Member) HasDeltas() bool { return m.Chain != nil && m.DB != m.Chain.Full }

// WithoutDeltas returns a chain's full snapshot as a member of its own, and any other member as it is.
func (m *Member) WithoutDeltas() *Member {
	if !m.HasDeltas() {
		return m
	}
	full := *m
	full.DB, full.Chain = m.Chain.Full, &Chain{Full: m.Chain.Full}
	return &full
}

// IsBackup reports whether the member is a db by itself: a saved snapshot, a chain or a bare copy.
func (m *Member) IsBackup() bool {
	return m.Log == nil && !m.IsDataDir && (m.DB != nil && !m.IsIncomplete || m.Chain != nil)
}

// LeasesAt returns those that keys have at a revision, which is all that deltas show of leases. The TTL is 0 for
// one that the full snapshot lacks.
func (c *Chain) LeasesAt(keys *keyspace.History, revision int64) (leases []bolt.Lease) {
	ttls, isListed := map[int64]int64{}, map[int64]bool{0: true}
	for _, lease := range c.Full.State.Leases {
		ttls[lease.ID] = lease.TTL
	}
	for record := range keys.Live(revision) {
		if !isListed[record.Lease] {
			leases, isListed[record.Lease] = append(leases, bolt.Lease{ID: record.Lease, TTL: ttls[record.Lease]}), true
		}
	}
	slices.SortFunc(leases, func(a, b bolt.Lease) int { return cmp.Compare(a.ID, b.ID) })
	return leases
}
