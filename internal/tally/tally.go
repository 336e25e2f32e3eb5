// Package tally counts outcomes for concurrent callers.
package tally

import "sync"

// A Tally counts values from 0 to 31. The zero Tally is ready to use.
type Tally[T ~int] struct {
	mu     sync.Mutex
	counts [32]int
}

// Add counts each of the values once.
func (t *Tally[T]) Add(values []T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, v := range values {
		t.counts[v]++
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
