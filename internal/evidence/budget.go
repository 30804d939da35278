package evidence

import "sync"

// budget counts the bytes that are being read ahead.
type budget struct {
	mu      sync.Mutex
	claimed int64
}

// claim takes as many of the wanted bytes as keep all claims within limit.
func (b *budget) claim(wanted, limit int64) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	granted := max(0, min(wanted, limit-b.claimed))
	b.claimed += granted
	return granted
}

func (b *budget) release(granted int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.claimed -= granted
}
