// Package parallel runs work on other goroutines so that a panic there can be reported like any
// failure, and cannot end the process before it has cleaned up.
//
// [For] and [Both] return only once all their work has ended, with the first error. A [Task] runs
// beside its caller until Wait, which passes a panic on to the caller's own [Guard].
package parallel
