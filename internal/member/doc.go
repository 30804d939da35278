// Package member holds the facts of one member: what its files say, and nothing that was concluded
// from them. A backup, a WAL on its own and a digest count as members that lack some parts.
//
// A [Member] has a [Backend] (the db) and a raftlog.Log (the WAL). The db's consistent index, here
// called the applied index, ties the two together: the db claims to be the result of the entries up
// to it. The subpackages keyspace and raftlog hold the two histories, and load reads them.
//
// Invariants:
//
//  1. A Member never changes once it is loaded, so it is safe for concurrent use.
//  2. A Backend always has a State and a History, though either may be empty through damage.
//  3. Events are committed entries, in index order.
//  4. A log that is not the db's own (see [Pairing]) says nothing about that db: use [Member.OwnLog].
package member
