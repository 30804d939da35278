// Package keyspace holds etcd's MVCC history in memory without its values, and says what any key
// was at any revision that compaction has left.
//
// A [Record] is one put or deletion. A [History] is a db's records in revision order. Up to its
// compaction point only each key's last put remains; those records are the survivors. A [View]
// shows the keys at one revision, and an [Overlay] adds the revisions that a replay makes.
// [Compare] finds where two histories part.
//
// Invariants:
//
//  1. A finished History never changes, and its records ascend by revision and sub revision.
//  2. All histories that are compared share one [KeyTable], so keys compare as integers.
//  3. A value is held as a 128-bit [Fingerprint] and the place where the [ValueStore] can read it
//     again. Memory follows the number of records, never their size.
//  4. A revision in [Bounds.Lost] is unknown: it is neither missing nor equal to anything.
package keyspace
