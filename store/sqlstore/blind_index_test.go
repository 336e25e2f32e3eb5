package sqlstore_test

import (
	"testing"
)

// On MySQL an insert that meets any unique index updates the row that it met.
func TestWritingFirstAfterAUniqueIndexWasAdded(t *testing.T) {
	each(t, typed, func(w *world) {
		s := w.table("id INT PRIMARY KEY, email INT, n INT", config{})
		w.apply(s, upsert(1, `{"id":1,"email":5,"n":1}`))
		w.equal("written first", s.WroteFirst(func() { w.apply(s, upsert(2, `{"id":1,"email":5,"n":2}`)) }), true)
		w.exec("CREATE UNIQUE INDEX one_email ON t (email)")
		s.WroteFirst(func() { w.apply(s, upsert(3, `{"id":2,"email":5,"n":3}`)) })
		w.shows("id, email, n", "t", "1 5 2")
		w.parks(s, "2")
	})
}
