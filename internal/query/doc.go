// Package query answers questions about an incident.Incident: which keys differ, what happened at each
// revision, who held a lock, what a key was, what fills a db, and what etcd's hashes would be.
//
// A [History] is a member's revisions, with the compacted ones restored from the log where that is
// proved. A [KeysAt] is a member's keys at the point where they are compared.
//
// Invariants:
//
//  1. A query draws no conclusion. It shows those of the Incident, and a [Filter] only leaves rows out.
//  2. Answers are raw data, with real key names. They reach a user only through package report, which
//     redacts them.
//  3. What cannot be known is counted or marked as such, and never passes for equal or absent.
package query
