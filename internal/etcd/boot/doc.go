// Package boot reads a db and a WAL the way a starting etcd does, to find where it would die.
//
// The packages bolt and wal are stricter than etcd and go on past damage, so they tell what is wrong. This
// one is exactly as lax as the release it is given, and stops where that release stops, so it tells what
// etcd notices.
//
// # Invariants
//
//   - Nothing is written or mapped, and no bytes cause a panic.
//   - A [Result] is [Dies] only if the release cannot get past it. Where that depends on memory beyond the
//     file, or on code that is not modelled, it is [Unsure].
//   - [Result.Says] holds etcd's fixed words and numbers, never bytes of the evidence.
package boot
