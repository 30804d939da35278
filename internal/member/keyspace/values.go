package keyspace

import (
	"errors"
	"sync"
)

// Source reads the value of a record again. It must be safe for concurrent use.
type Source func(*Record) ([]byte, error)

// ErrNoValue means that a record came from a digest.
var ErrNoValue = errors.New("a digest holds no values")

// ValueStore reads values from the files in which they lie. It is safe for concurrent use.
type ValueStore struct {
	mu      sync.RWMutex
	sources []Source
}

// AddSource registers a file, and returns the Record.Source that stands for it. That is never 0.
func (s *ValueStore) AddSource(source Source) uint16 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sources = append(s.sources, source)
	return uint16(len(s.sources))
}

// Read returns a record's value.
func (s *ValueStore) Read(record *Record) ([]byte, error) {
	if record.Source == 0 {
		return nil, ErrNoValue
	}
	if record.Size == 0 {
		return nil, nil
	}
	s.mu.RLock()
	source := s.sources[record.Source-1]
	s.mu.RUnlock()
	return source(record)
}
