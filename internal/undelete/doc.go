// Package undelete finds the keys that were deleted and are not live, and the last value that each had.
//
// The member whose history goes furthest says what is live (scene.go). Each other key has a trail: its records
// in that member's db, in a replay of its log, in peers and backups, and in pages that no tree reaches
// (trail.go), and the entries that name it and whose outcome is open (log.go). The trail gives the deletion and the
// value before it (deletion.go). Deletions that belong together form a [Group] (groups.go).
//
// # Invariants
//
//  1. A peer or a backup counts only up to the revision at which it parts from that member.
//  2. [Value.IsLast] is set only if no write that the evidence cannot show may have come after it.
//  3. Values are not held, only where they lie.
package undelete
