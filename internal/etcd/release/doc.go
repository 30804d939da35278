// Package release is the one table of what this tool assumes about each etcd release.
//
// No file records which patch release wrote it. The evidence holds only the cluster version, such
// as 3.5, which this package calls a [Line]. So every question has the form "may a member of this
// line do that?", and an unknown line may do anything that an old one does.
//
// traits.go lists the behaviours in which releases differ, and bugs.go the known bugs. Code
// elsewhere asks for a trait by name, and never compares version numbers.
package release
