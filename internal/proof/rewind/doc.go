// Package rewind finds out what the entries of a purged log did, where compaction has erased their
// revisions. Nothing says what the keys were before the first entry, so it starts from the db and undoes
// the entries, last to first.
//
// A [Script] is the entries, reduced to guards and writes. A fact is every state that one key may be
// in. Undoing "put k if its mod revision is 57" at revision 203 requires k to have that value and mod
// revision 203, and leaves it with mod revision 57. Taking the same entry for one whose guard failed
// requires any mod revision but 57. A way through all the entries is a course; one on which some key is
// left with no state is impossible.
//
// Courses multiply, so those that stand at the same revision share one branch, whose facts allow what
// any of them does (beam.go). The moves that survive form a lattice, which passes in both directions
// narrow (lattice.go). If no course is left, the db contradicts the log from every start. The search is
// then repeated with one fault, a run of skipped writes, two faults and three (solve.go), at the entries
// that can matter (suspects.go).
//
// # Ties
//
// Any db fits a log if every guard is taken to have failed, and every record to stem from an equal
// request before the log. A tie is a sign against that: an entry that alone asks for a value which the
// db holds, or whose revision a later guard names. A branch that is behind another by three such values,
// or nine such guards, is dismissed. That is the one assumption: clients do not send so many requests twice.
//
// # Invariants
//
//  1. A fact may allow too much, never too little. So a [Contradiction] holds for every start.
//  2. A [Course] is only a proposal. The caller replays it with the model before it believes it.
//  3. What is called proved is the same on every course that is left.
package rewind
