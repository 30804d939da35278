package history

const chunkBits = 12

// chunked is an append-only list that never copies, so growing it needs no spare memory and
// pointers into it stay valid.
type chunked[T any] struct {
	chunks []*[1 << chunkBits]T
	len    int
}

func (c *chunked[T]) at(i int) *T { return &c.chunks[i>>chunkBits][i&(1<<chunkBits-1)] }

func (c *chunked[T]) add(item T) {
	if c.len>>chunkBits == len(c.chunks) {
		c.chunks = append(c.chunks, new([1 << chunkBits]T))
	}
	*c.at(c.len) = item
	c.len++
}
