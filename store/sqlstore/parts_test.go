package sqlstore_test

import (
	"fmt"
	"testing"
)

// A large batch is written in parts, which must not show.
func TestLargeBatch(t *testing.T) {
	const first, last = 1000, 3499
	each(t, typed, func(w *world) {
		s := w.table("id INT PRIMARY KEY, n SMALLINT, boss INT, FOREIGN KEY (boss) REFERENCES t (id)", config{})
		rows := func(v int64, columns string) (events []event) {
			for id := first; id <= last; id++ {
				events = append(events, upsert(v, fmt.Sprintf(`{"id":%d,%s}`, id, columns)))
			}
			return events
		}
		w.apply(s, upsert(1, `{"id":1000,"n":0,"boss":null}`))
		w.apply(s, rows(2, `"n":1,"boss":null`)...)
		w.shows("count(*), sum(n)", "t", "2500 2500")

		// The first part needs a row of the last.
		w.apply(s, append(rows(3, `"n":2,"boss":9999`), upsert(3, `{"id":9999,"n":0,"boss":null}`))...)
		w.shows("count(*), sum(n), count(boss)", "t", "2501 5000 2500")
		w.parks(s)

		// The last part has a value that does not fit.
		w.apply(s, append(rows(4, `"n":3,"boss":null`), upsert(4, `{"id":9999,"n":0.5,"boss":null}`))...)
		w.shows("count(*), sum(n), count(boss)", "t", "2501 7500 0")
		w.parks(s, "9999")
	})
}
