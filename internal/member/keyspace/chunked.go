package keyspace

import "slices"

const (
	chunkBits = 12
	chunkSize = 1 << chunkBits
)

// chunked is an append-only list that never copies, so growing it needs no spare memory and
// pointers into it stay valid.
type chunked[T any] struct {
	chunks []*[chunkSize]T
	len    int
}

func (c *chunked[T]) at(i int) *T { return &c.chunks[i>>chunkBits][i&(chunkSize-1)] }

// add appends an item and returns it. It is zero unless the list was cut back.
func (c *chunked[T]) add() *T {
	if c.len>>chunkBits == len(c.chunks) {
		c.chunks = append(c.chunks, new([chunkSize]T))
	}
	c.len++
	return c.at(c.len - 1)
}

// fork returns a list of the first count items that can grow on its own. Whole chunks are shared.
func (c *chunked[T]) fork(count int) chunked[T] {
	forked := chunked[T]{chunks: slices.Clone(c.chunks[:count>>chunkBits]), len: count &^ (chunkSize - 1)}
	for forked.len < count {
		item := *c.at(forked.len)
		*forked.add() = item
	}
	return forked
}

// shared is the number of leading items that lie in the same chunks in both lists.
func (c *chunked[T]) shared(other *chunked[T]) int {
	count := 0
	for count < min(len(c.chunks), len(other.chunks)) && c.chunks[count] == other.chunks[count] {
		count++
	}
	return min(count<<chunkBits, c.len, other.len)
}
