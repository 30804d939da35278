// Package space says what takes the space in a db, and what would free it.
//
// # Terms
//
// A record is live if it is its key's value at the head, and otherwise history. A [Place] is where keys lie: a
// Kubernetes resource in a namespace, or a prefix (place.go). A [Group] is the records of one place and one field
// manager (account.go), or the requests of the log (churn.go). A [Remedy] is something to do, with the size that it
// would leave (remedy.go, defrag.go).
//
// # Invariants
//
//  1. Live, History and Free add up to the size of the file.
//  2. Every record is in exactly one group.
//  3. A db that cannot be read whole gets no remedy, since to defragment it would drop what is unreadable.
package space
