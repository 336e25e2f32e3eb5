// Package tally counts outcomes for concurrent callers.
package tally

import "sync"

// A Tally counts values. The zero Tally is ready to use.
type Tally[T ~uint8] struct {
	mu     sync.Mutex
	counts [256]int
}

// Add counts each of the values once.
func (t *Tally[T]) Add(values []T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, v := range values {
		t.counts[uint8(v)]++
	}
}

// Map returns the counts that are not zero.
func (t *Tally[T]) Map() map[T]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := map[T]int{}
	for v, n := range t.counts {
		if n > 0 {
			m[T(v)] = n
		}
	}
	return m
}
