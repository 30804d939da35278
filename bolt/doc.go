// Package bolt reads an etcd backend (the file member/snap/db, or a saved snapshot) as written
// by etcd 3.1 to 3.7.
//
// It takes no lock, maps nothing and cannot write. Bad bytes are never an error or a panic:
// they are reported as [Damage], and reading goes on with what is left. An error means that the
// context ended or that the caller's visitor returned one.
//
// [Open] a file, then ask for its [DB.Revision], its history with [DB.Records], or everything else
// with [DB.State]. [Marks], [DB.RecordsBeyond], [DB.Locate] and [DB.Sweep] are low-level, and few callers
// need them.
//
// # Terms
//
// A row is one key and value of a bbolt bucket. A [Record] is a row of the bucket "key": one put or
// deletion, stored under its revision and its sub-revision, which counts the writes of a transaction.
// The history is all records. Compaction removes from it, up to some revision, all but each key's
// last value.
//
// # Invariants
//
//   - Records come in revision order, and only from pages that the current meta page leads to.
//     [DB.Salvage] is the exception to both, [DB.Sweep] to the first, and [DB.OtherCommits] to the second.
//   - Every unreadable part of the history lies between the FirstLost and LastLost of some Damage.
//   - bbolt has no checksum on its data pages, so a changed byte in a key or value is no Damage.
//   - Memory does not grow with the history, but for the branch pages that [DB.Sweep] holds.
package bolt
