// Package request decodes the payload of a raft entry into a [Request].
//
// A payload is an InternalRaftRequest (api/etcdserverpb/raft_internal.proto), a v2 request or a
// conf change. Package wal has already told them apart, and its wal.Kind is an input here. The
// fields are read straight from the wire, because etcd's generated types copy every value, drop
// unknown fields silently, and from 3.7 cannot read v2 requests.
//
// # Terms
//
// An [Op] is a put, delete, range or transaction; a transaction holds further Ops. A [Span] is the
// key and range_end of an Op, a compare or a permission. The proposer is the member that a client
// sent the request to.
//
// # Invariants
//
//   - No payload makes decoding fail or panic, and no Op is nested deeper than [DeepestTxn].
//   - A put, delete or transaction is decoded in full or not at all. A field that could change what it
//     writes, and that this package does not know, makes the Kind wal.Unknown, with the reason in
//     Request.Unchecked. The entry's kind in the log's index is not updated. Such a request may have
//     written anything, so callers must not take it for a no-op.
//   - Passwords and tokens are never decoded, so nothing built from a Request can leak them.
//   - Keys and values alias the payload.
package request
