// Package recovery weighs the survivors of an incident, and works out the state to restore from.
//
// A [Choice] is one history that could be kept, with the writes that keeping it loses. [NewPlan] ranks
// the choices and says which members stay. [Rebuild] finds a [Source], a state from which the log
// leads to the kept history, and replays it into a [State], which package dbfile writes.
// [NewCourse] turns a plan into what has to be done to the cluster.
//
// Invariants:
//
//  1. Members are ranked by what the logs prove, never by majority, leadership or revision.
//  2. Where the evidence cannot choose, the Plan has no Base, and the user must.
//  3. A State is exact, or else lists as a [Shortfall] each way in which it is not, and every key in doubt.
//  4. A source is passed over only for one that goes further. Where none is exact, package rescue pools them all.
package recovery
