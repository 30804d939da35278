// Package clock says when an entry or a revision was written. etcd stores no times, so each is an estimate
// between two bounds.
//
// # Terms
//
// An anchor ties a place to a time that some host noted: a Lease's renewTime, an object's timestamps, a line of
// etcd's log, a delta's events, a backup's name or a file's time (sources.go). Writes happen in order, so an anchor bounds all
// places on one side of it. A member has two axes along which places ascend, its entries and its revisions. An
// axis reads only the anchors near the place that is asked for (axis.go), and keeps those of the hosts whose
// clocks agree with most others (vote.go).
//
// # Invariants
//
//  1. If the hosts' clocks agreed, the true time lies within the [Bounds].
//  2. Without a bound on each side there is no time.
//  3. An answer does not depend on what was asked before.
//  4. A time decides no verdict.
package clock
