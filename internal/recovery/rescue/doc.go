// Package rescue puts together the keys of a member whose files give no exact state.
//
// Holes above the compaction point are closed where unreachable pages hold whole revisions (pages.go).
// Each key then starts as its newest record: in the db's tree, in a page that the tree does not reach, or in
// a backup. Records whose value only one entry asks for tie revisions to the log (anchors.go). The entries
// after each key's record are followed, with the outcome that their guards suggest (follow.go).
//
// # Invariants
//
//  1. A key is proved only if it has a record from the db's own file, and nothing after that record can have
//     changed it: no unreadable revision that the log does not cover, and no entry, on any branch.
//  2. Every other live key is doubtful. What the log alone gives is a guess, revision and version too.
package rescue
