package sqlstore_test

import (
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// Neither trigger shows in the table's stamp: one is a partition's, and the other
// is committed after the batch has taken its snapshot.
func TestWritingFirstNoticesASkippedRow(t *testing.T) {
	const skip = "CREATE TRIGGER skip BEFORE INSERT OR UPDATE OR DELETE ON "
	triggers := map[string]func(*world){
		"of a partition": func(w *world) { w.exec(skip + "part FOR EACH ROW EXECUTE FUNCTION skip()") },
		"meanwhile": func(w *world) {
			tx, err := w.db.BeginTx(w.Context(), nil)
			w.must(err)
			_, err = tx.Exec(skip + "t FOR EACH ROW EXECUTE FUNCTION skip()")
			w.must(err)
			time.AfterFunc(300*time.Millisecond, func() { _ = tx.Commit() })
		},
	}
	for name, addTrigger := range triggers {
		for id, e := range map[string]event{"1": remove(3, "1"), "2": upsert(3, `{"id":2,"n":3}`), "3": upsert(3, `{"id":3,"n":3}`)} {
			t.Run(name+"/"+id, func(t *testing.T) {
				t.Parallel()
				w := postgres(t, sqlstore.Clean)
				w.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id)", "CREATE TABLE part PARTITION OF t DEFAULT",
					"CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
				s := setUp(w, config{})
				w.apply(s, upsert(1, `{"id":1,"n":1}`))
				w.equal("written first", s.WroteFirst(func() { w.apply(s, upsert(2, `{"id":2,"n":2}`), remove(2, "9")) }), true)
				addTrigger(w)
				s.WroteFirst(func() { w.apply(s, e) })
				w.parks(s, id)
			})
		}
	}
}
