// Package startup says what would keep etcd from starting on a member's files, or `snapshot restore`
// from accepting a saved snapshot.
//
// [Obstacles] follows the order in which etcd opens its files: the db, then the WAL, and then whether
// the db, the raft snapshot and the log line up. A member with no [Obstacle] starts.
//
// Invariant: an obstacle is fatal only if every release dies of it. If that depends on the release,
// on the bytes or on the peers, it is listed and not fatal.
package startup
