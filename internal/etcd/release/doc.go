// Package release is the one table of what this tool assumes about each etcd release.
//
// # Terms
//
// A [Line] is a minor release with all its patches, such as 3.5. No file of a data dir records
// which patch release wrote it, only the cluster version, so a line is all that can be known.
//
// A [Trait] is a behaviour that etcd once had and has dropped. Ask [Line.MayHave] whether some patch
// release of a line has it, and [Line.Has] whether all do, the newest included.
//
// A [Version] is one release, which only the user can name. [Version.Variants] splits a line where its
// patch releases start differently.
//
// A [Bug] is a known way for etcd to damage its own data. [Bug.Cite] describes it for the lines
// that can have it.
//
// [Line.LiveHash] combines the traits of HashKV into what a running member will answer.
//
// # Invariants
//
//   - Code elsewhere asks for a trait by name, and never compares version numbers.
//   - A trait is phrased as the old behaviour. An [Unknown] line may therefore have every trait, and a
//     line newer than this table has none.
//   - The cluster version is that of the oldest member. During an upgrade a member's binary is one
//     line ahead of it ([Line.Next]), but never behind. So MayHave holds for every member, while Has
//     holds only for a cluster that is not being upgraded.
//
// Each row names the place in github.com/etcd-io/etcd that it was checked against: a function, or
// the number of a pull request.
package release
