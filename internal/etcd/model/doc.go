// Package model says what a committed entry does to etcd's replicated state.
//
// It covers the work of etcd's apply, txn, mvcc, lease and auth packages, and shares no code with
// them: that would repeat the bugs that it is meant to find.
//
// # Use
//
// The state has two parts. The keys are a keyspace.View. The [ControlState] is everything else that
// can decide an entry: leases, alarms, auth, the compaction revision and the cluster version. A
// replay does this for each entry:
//
//	effect := model.Predict(step, view, control)
//	refused := Refusal(step, effect) // or what the db shows, if the effect has writes
//	if refused == No {
//		// append effect.Writes to the keys
//	}
//	control.Apply(step, refused)
//
// # Terms
//
// An [Effect] is a prediction. Being committed does not make a request succeed, and the log does not
// record whether it did. Given the keys, an entry does one of two things: it makes Effect.Writes,
// or it is refused and changes nothing.
//
// A [Variant] is a reason why both are correct: the patch release, which no file records; whether a
// client was waiting on this member; or control state that the evidence does not show. The caller
// lets the db decide. The newest behaviour is that of the newest patch release of the cluster's
// line, or the likelier outcome where the release does not decide. The older behaviour is the other.
//
// An [Outcome] names what an entry did on one member. A [Truth] is yes, no or maybe.
//
// # Invariants
//
//   - Predict changes neither the keys nor the control state.
//   - Effect.Writes share the next revision, with sub-revisions from 0 in etcd's order. They do not
//     depend on any Variant, and are filled in even for most refused entries.
//   - Effect.Refusal is set only if every correct member refuses, and [Effect.MustWrite] holds only if
//     every correct member writes. Callers convict members on these two, so whatever is not certain
//     is a Variant. Of several reasons for a refusal, the one named may not be the one etcd returned.
//   - A request that was not decoded has the outcome [NotKnown]. It may have written anything.
//   - Differences between releases come from package release, by name.
//
// # Not modelled
//
// The quota: a member that exceeds it applies the write all the same, and an alarm entry follows.
// Time: a lease expires only through a revoke entry. Membership, passwords and the v2 store.
package model
