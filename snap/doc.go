// Package snap reads the two things that etcd calls a snapshot: the .snap files in which raft
// keeps membership, and the checksum that `etcdctl snapshot save` appends to a backend.
//
// It cannot write, and unlike etcd's loader it never renames a bad file.
//
// A .snap file holds no v3 keys: only a raft index, a term and the v2 store. [Read] returns a
// [Snapshot] only if the file passes its checksum. A saved snapshot is a backend, which package bolt
// reads, followed by a trailer; see [HasTrailer] and [VerifyTrailer]. The formats are drawn in
// snapshot.go and trailer.go.
package snap
