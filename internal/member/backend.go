package member

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Backend is a db.
type Backend struct {
	File                  string
	Size, PageSize, InUse int64
	// Saved is set for a file from `snapshot save`, and BadChecksum if it fails its SHA-256.
	Saved, BadChecksum bool
	// Received is set if this is the leader's .snap.db that etcd would swap in at start.
	Received bool
	State    *bolt.State
	Damage   []bolt.Damage
	// HasLaterCommit is set if the tree is damaged, and the file holds a commit newer than both meta pages.
	HasLaterCommit bool
	// Break is the first revision that does not follow from those before it, or 0.
	Break int64
	// StreamBreaks is the first and the last such revision. It stands in for Break if only some keys were loaded.
	StreamBreaks keyspace.Range
	// SalvagedCount is how many records of unreadable revisions lie in unreachable pages.
	SalvagedCount int
	// AuthRules fingerprints users, roles and permissions. A digest holds it in their place.
	AuthRules [16]byte

	History  *keyspace.History
	Salvaged *keyspace.History // nil if there is none
	Store    *bolt.DB          // nil for a digest
	Scan     bolt.Scan         // that read the History
	// Managers has those of each record of the History, if they were asked for.
	Managers Managers
	// Source marks the records whose values are read from this file.
	Source uint16
}

// CanRead reports whether none of the buckets has an unreadable part.
func (b *Backend) CanRead(buckets ...string) bool {
	return !slices.ContainsFunc(buckets, func(bucket string) bool {
		return slices.Contains(b.State.Unreadable, bucket)
	})
}

// CanReadAuth reports whether the auth revision, the users and the roles are all known.
func (b *Backend) CanReadAuth() bool { return b.CanRead("auth", "authUsers", "authRoles") }

// OffsetOf returns where in this file the first value of a revision lies, or 0.
func (b *Backend) OffsetOf(revision int64) int64 {
	for record := range b.History.Between(revision, revision) {
		if record.Source == b.Source || record.Offset == 0 {
			return record.Offset
		}
		// The record is shared with another member. This reads a handful of pages.
		return b.Store.Locate(context.Background(), revision)
	}
	return 0
}

// OrphanedLeases counts, for each lease that the db lacks, the live keys attached to it.
func (b *Backend) OrphanedLeases() map[int64]int {
	granted, orphaned := map[int64]bool{0: true}, map[int64]int{}
	if !b.CanRead("lease") || len(b.History.Lost) > 0 || !b.History.HasLeases() {
		return orphaned
	}
	for _, lease := range b.State.Leases {
		granted[lease.ID] = true
	}
	for record := range b.History.Live(b.History.Head) {
		if record.Lease != 0 && !granted[record.Lease] {
			orphaned[record.Lease]++
		}
	}
	return orphaned
}

// IsOutOfSpace reports whether a NOSPACE alarm is raised.
func (b *Backend) IsOutOfSpace() bool {
	return slices.ContainsFunc(b.State.Alarms, func(alarm bolt.Alarm) bool { return AlarmName(alarm.Type) == "NOSPACE" })
}
