package kube

// A value's depth is the number of objects and arrays around it. Printing indents each value by its depth, and each
// Change has a path of that length, so both the greatest depth and the sum of all are limited.
const (
	greatestDepth  = 100
	greatestDepths = 4_000_000
)

func (n *Node) isTooNested() bool { return n.sumOfDepths(0) > greatestDepths }

// sumOfDepths counts a value that lies too deep as exceeding the sum alone.
func (n *Node) sumOfDepths(depth int64) int64 {
	if depth > greatestDepth {
		return greatestDepths + 1
	}
	sum := depth
	for _, field := range n.Fields {
		sum += field.sumOfDepths(depth + 1)
	}
	for _, item := range n.Items {
		sum += item.sumOfDepths(depth + 1)
	}
	return sum
}
