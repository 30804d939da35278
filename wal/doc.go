// Package wal reads an etcd write-ahead log as written by etcd 2.x to 3.7.
//
// [Open] checks every record against the CRC chain and keeps each entry's position, never its
// payload. It takes no lock and cannot write. Bad bytes are never an error or a panic: they are
// reported as [Damage], and reading resumes at the next record whose checksum can be verified.
//
// Start with [OpenFS] or [Open]. Find entries with [Log.Find] and [Log.Between], and read them with
// [Reader.Request] or [Reader.Payload]. [Stretch] and [Pack] are low-level, and few callers need them.
//
// # Terms
//
// A [Segment] is one file. It is a run of frames, each of which holds one [Record]: a checksum, the
// member's identity, an [Entry], a [HardState] or a [Snapshot]. The format is drawn in frame.go.
// A WAL is only appended to, so a new leader replaces entries by writing their indexes again. The
// effective log is what raft is left with; the replaced entries are overwritten.
//
// # Invariants
//
//   - Indexes of the effective log ascend, and each occurs once. Snapshots and damage leave gaps.
//   - Every entry has passed its checksum.
//   - An entry above Log.Committed may never have taken effect.
//   - Memory follows the number of entries, not their size.
//   - Only [Reader.Payload] can return a value or a password.
package wal
