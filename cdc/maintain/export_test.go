package maintain

import "time"

// Small returns a copy of t that works in pages of n keys, and has little patience.
func (t *Table[K, V]) Small(n int) *Table[K, V] {
	u := *t
	u.pageSize, u.patience = n, 50*time.Millisecond
	return &u
}

// At returns a copy of t whose clock stands at now.
func (t *Table[K, V]) At(now time.Time) *Table[K, V] {
	u := *t
	u.now = func() time.Time { return now }
	return &u
}
