package sqlstore_test

import (
	"fmt"
	"testing"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/slow"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
	"github.com/cdcapply/cdcapply/store/storetest"
)

func TestConformance(t *testing.T) {
	each(t, allLayouts, func(w *world) {
		if w.db.Kind == dburl.MySQL {
			slow.Only(w, "makes hundreds of tables")
		}
		n := 0
		storetest.Run(w.T, func(t *testing.T) (first, second store.Store[string, storetest.Row]) {
			w := w.in(t)
			if w.db.Kind == dburl.MySQL { // where each further table slows the reading of the catalog
				w = mysql(t, w.layout)
			}
			n++
			c := sqlstore.Config[string, storetest.Row]{Table: fmt.Sprint("t", n), Layout: w.layout, History: sqlstore.FullHistory}
			if w.layout != sqlstore.JSON {
				w.exec("CREATE TABLE " + c.Table + " (id KEYTEXT PRIMARY KEY, name VARCHAR(100), amount BIGINT, note VARCHAR(100))")
			}
			return setUp(w, c), setUp(w, c)
		})
	})
}
