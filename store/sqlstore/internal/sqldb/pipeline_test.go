package sqldb

import (
	"testing"

	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func TestATransactionThatHasFailedDoesNotPassForCommitted(t *testing.T) {
	db := testdb.Postgres(t)
	for _, mode := range []string{"cache_statement", "simple_protocol"} { // with a pipeline, and without
		p := &Pool{DB: reopen(t, db.URL+"&default_query_exec_mode="+mode)}
		for statement, fails := range map[string]bool{"SELECT 1/1": false, "SELECT 1/0": true} {
			err := p.Run(t.Context(), Latest|Private, func(c *Conn) error {
				_ = c.Exec(t.Context(), statement)
				return nil
			})
			if (err != nil) != fails {
				t.Errorf("%s, after %s: Run returned %v", mode, statement, err)
			}
		}
	}
}
