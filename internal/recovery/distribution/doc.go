// Package distribution recognises what installed and manages a cluster, because that decides how a
// member is replaced and how a snapshot is restored.
//
// A [Sign] is one trace that a distribution leaves: a key, the form of a peer URL, or a path.
//
// Invariants:
//
//  1. Where signs of two distributions are equally strong, neither is chosen.
//  2. A Sign holds fixed text, and nothing of the evidence.
package distribution
