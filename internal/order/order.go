// Package order has the comparisons that package cmp lacks.
package order

// FalseFirst is cmp.Compare for truth values.
func FalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
