// Package startup says what would keep etcd from starting on a member's files, or `snapshot restore`
// from accepting a saved snapshot. To start is to come up and take a write, given default flags and a
// majority of peers.
//
// [Foresee] takes the steps of a start in etcd's order: the db's pages, the WAL, the raft snapshot, raft's
// own checks, the versions, the records, and what the peers know. It does so once for each group of patch
// releases that behave alike.
//
// Invariant: an [Obstacle] is fatal only if that release is sure to die of it. What depends on the bytes
// in memory, on flags or on timing is listed and not fatal.
package startup
