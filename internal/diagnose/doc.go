// Package diagnose words an incident.Incident as findings and a verdict. It reads no file and proves
// nothing itself.
//
// Each entry of the rules table in diagnose.go looks at the Incident and adds a [Finding] or none. A
// finding's [Code] has a [Weight], and the heaviest decides the [Verdict]. If there is none, vouch.go
// decides between "consistent" and "inconclusive".
//
// Invariants:
//
//  1. Message and Proof state only what is proved. A guess goes in Inferred.
//  2. One fault is one finding, and what follows from it is counted in Consequences.
//  3. A known bug is cited only if the member's release can have it.
//  4. Every string of the evidence passes through the redact.Policy.
package diagnose
