package sqlstore

// WroteFirst calls update, which may write first whatever became of earlier tries.
// It reports whether one did so and committed.
func (s *Store[K, V]) WroteFirst(update func()) bool {
	l := &s.cache.luck
	l.penalty, l.owed = 2, 0
	update()
	return l.penalty == 1
}
