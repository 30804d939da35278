// Package logcheck holds one db against one log. It finds which entry wrote which revision (the
// [Alignment]), and where the db is not what the log dictates (a [Fault]).
//
// No etcd file records which entry wrote which revision. But a revision follows from the keys before
// it and the entry, so the pairing can be tested: an entry "yields" revision r if, applied to the db
// as it was at r-1, it writes exactly the records of r.
//
// # Above the compaction point
//
// The db has the keys before every entry, so entries are tested one by one, and a fault does not
// spoil the rest. verify.go walks through log and db together. Where an entry must write and does
// not yield the next revision, explanation.go lists the possible reasons, and explain.go decides:
// "m2 skipped entry 405".
//
// # Below the compaction point
//
// Only each key's last put survives. If a state before it is known (the empty store, or a peer's
// db), compacted.go replays the log and must arrive at those survivors. If it does not, it tries the
// faults of hypothesis.go at each suspect entry, and fits.go says what those that reproduce the db
// have in common.
//
// If no earlier state is known, as with a purged log, anchor.go proposes places where the log may
// meet the db, and walks from each; choose.go decides which walk to believe. purged.go then has
// package rewind undo the entries before that walk, and proposal.go verifies the start which that
// proposes by a plain replay. past.go says what this proves of the compacted revisions.
//
// # Invariants
//
//  1. A fault is reported only if no behaviour of any etcd release explains the db.
//  2. A fault's location is proved only if no other fits the evidence as well.
//  3. The Alignment says nothing of an entry about which explanations that fit disagree.
//  4. What could not be checked is a [Gap], never a fault and never a match.
//  5. The limits in limits.go count steps, not seconds, so a result never depends on the machine.
//  6. A [Cache] changes no result.
package logcheck
