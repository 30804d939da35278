// Package dbfile writes a state as a snapshot file that `etcdutl snapshot restore` accepts: a bbolt
// file with etcd's buckets, followed by its SHA-256.
//
// It lays out the pages itself. The rows come sorted, so that is one pass with large writes, where bbolt
// would make a write for each node and take several times as long. The tests hold the file to bbolt.
//
// Invariants:
//
//  1. A file counts as written only once package bolt, which reads evidence, has read it back as meant.
//  2. Password hashes go from the evidence to the file through [Credentials], and nowhere else.
package dbfile
