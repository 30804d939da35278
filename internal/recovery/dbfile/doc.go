// Package dbfile writes a state as a snapshot file that `etcdutl snapshot restore` accepts: a bbolt
// file with etcd's buckets, followed by its SHA-256.
//
// It is the only package that uses bbolt itself, and only ever on a file of its own making.
//
// Invariants:
//
//  1. A file counts as written only once package bolt, which reads evidence, has read it back as meant.
//  2. Password hashes go from the evidence to the file through [Credentials], and nowhere else.
package dbfile
