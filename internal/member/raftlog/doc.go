// Package raftlog says which entries of a WAL are committed, joins the logs of several members
// into one unbroken run, and finds where two logs contradict each other.
//
// A [Log] is one member's WAL. A [Contiguous] is a run of committed entries without a gap, from one
// log or several, and a [Cursor] decodes its entries. [Agree] compares two logs.
//
// Invariants:
//
//  1. Only entries up to [Log.CommittedTo] take part. An uncommitted tail and an entry that a later
//     leader overwrote prove nothing.
//  2. Only logs that are [Agreement.Joined] may fill each other's gaps.
package raftlog
