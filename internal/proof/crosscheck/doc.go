// Package crosscheck holds members against each other, and says who is proved wrong.
//
// [Compare] starts from each member's check against its own log, and takes these steps:
//
//  1. pair.go compares every two members, db with db and log with log, and finds their [Relation].
//     removal.go finds a fork by the membership, and kinship.go a common past of two clusters.
//  2. peers.go checks each db again where a peer's log or db reaches further than its own log, and
//     heir.go where it may have gone on from a wrong db.
//  3. count.go tells lag from a member whose head does not fit its applied index.
//  4. split.go finds where each pair parts, and the first divergence of all.
//  5. blame.go names the members that are wrong, and group.go those that agree.
//
// A "split" is the place where two histories part, and a "side" is a party to one.
//
// Invariants:
//
//  1. A member has [Blame] only if a log proves it wrong, or if it holds the records of one that has.
//     A majority, the leader and the highest revision prove nothing: bad data spreads by snapshot.
//  2. An index means the same entry on two members only if their Relation is [SameLog].
//  3. That nothing differs is an all-clear only as far as a comparison was made: see [Link].
//  4. A [Comparison] does not change once it is returned.
package crosscheck
