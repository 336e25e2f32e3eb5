package replicate_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

var record = flag.Bool("record", false, "write the recorded database again; once its format is released, it must stay as it is")

// recordedBank has tables that a pattern found, filled by whole transactions.
const recordedBank = "../../store/sqlstore/testdata/format2/transactions.db"

func TestRecordedTransactionsGoOn(t *testing.T) {
	b := newBank(t, testdb.SQLite(t))
	b.send(b.record(row{table: "accounts", id: 9}, 0, "last"))
	b.send(b.open(1, 2)...)
	if *record {
		b.must(b.catchUp())
		b.must(os.RemoveAll(recordedBank))
		b.exec("VACUUM INTO '" + recordedBank + "'")
	}
	file, err := os.ReadFile(recordedBank)
	b.must(err)
	path := filepath.Join(t.TempDir(), "copy.db")
	b.must(os.WriteFile(path, file, 0o600))
	db, _, err := dburl.Open(path)
	b.must(err)
	defer db.Close()
	b.db = &testdb.DB{DB: db}
	b.wantStatus("true 0/2710 true")
	// This cluster has the same records, but its topics have other ids and ages.
	for _, table := range []string{"accounts", "entries", "cdc_transactions"} {
		b.exec("UPDATE " + table + "_cdc_marks SET value = CAST(replace(replace(value, 'topicId', 'unknown'), 'caughtUp', 'unknown') AS BLOB)")
	}

	b.send(b.open(2, 3)...)
	b.must(b.catchUp())
	b.wantStatus("true 0/4E20 true")
	if total := b.total(); total != 5 {
		t.Errorf("the total is %d, want 5", total)
	}
}
