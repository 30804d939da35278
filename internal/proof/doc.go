// Package proof says how sure a conclusion is. Its subpackages draw the conclusions:
//
//   - logcheck holds one db against one log. "m2 skipped entry 405" is decided in its explain.go,
//     or in fits.go if compaction has erased the revision. Its control.go finds a member that
//     refuses writes.
//   - rewind serves logcheck where the log is purged as well: it undoes the entries, from the db backwards.
//   - crosscheck holds member against member. Its blame.go says who is proved wrong.
//   - startup says whether etcd would start on a member's files.
//
// That a member is wrong, and where it went wrong, are separate conclusions. A fault is reported
// only if the first is proved. Its [Location] has a [Basis], which says how much of the second is.
//
// A proof assumes the fewest faults that give the evidence: enough faults could give any db.
// docs/method.md has the argument and an example.
package proof
