// Package incident runs the analysis. [Analyze] is the only place that orders its stages:
//
//	load        files to members                   (member/load, digest)
//	logcheck    each db against its own log        (proof/logcheck)
//	crosscheck  member against member              (proof/crosscheck)
//	departures  what each proved fault has cost    (departure.go, loss.go)
//	clock       when things happened, on demand    (clock, runs.go)
//
// Every command shows a part of one [Incident], so no two of them can disagree about the same members.
//
// Invariants:
//
//  1. An Incident does not change once it is returned.
//  2. No option but the [Depth] changes a conclusion, and a greater depth only adds evidence.
//  3. An Incident holds data. Package diagnose words it.
package incident
