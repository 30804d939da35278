// Package rescue puts together the keys of a member whose files give no exact state.
//
// Each key starts as its newest record: in the db's tree, or else in a page that the tree does not
// reach. Records whose value only one entry asks for tie revisions to the log (anchors.go). The entries
// after each key's record are then followed, with the outcome that their guards suggest (follow.go).
//
// # Invariants
//
//  1. A key is proved only if it has a record from a page, and nothing after that record can have changed it:
//     no unreadable revision that the log does not cover, and no entry, on any branch.
//  2. Every other live key is doubtful. What the log alone gives is a guess, revision and version too.
package rescue
