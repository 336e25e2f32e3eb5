package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
	"github.com/cdcapply/cdcapply/version"
)

type Customer struct {
	Email string `json:"email"`
}

func newDatabase(ctx context.Context) *sql.DB {
	db, err := sql.Open("sqlite", ":memory:?_txlock=immediate")
	check(err)
	db.SetMaxOpenConns(1) // each connection would have a memory of its own
	_, err = db.ExecContext(ctx, `CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE);
		CREATE TABLE outbox (id INTEGER, state TEXT)`)
	check(err)
	return db
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two customers swap their unique emails, and the changes arrive one by one.
func Example() {
	ctx := context.Background()
	db := newDatabase(ctx)
	defer db.Close()
	customers, err := sqlstore.New(db, sqlstore.Config[int, Customer]{Table: "customers", Layout: sqlstore.Clean})
	check(err)
	check(customers.Setup(ctx))

	applier := cdc.NewApplier(customers)
	setEmail := func(v int64, id int, email string) {
		_, err := applier.Apply(ctx, cdc.Event[int, Customer]{Op: cdc.Upsert, Key: id, Version: version.Int(v), Data: Customer{email}})
		check(err)
		var table string
		check(db.QueryRowContext(ctx, "SELECT group_concat(id || ':' || email, ' ' ORDER BY id) FROM customers").Scan(&table))
		fmt.Println(table)
		for p, err := range customers.Parked(ctx) {
			check(err)
			fmt.Printf("  %d is parked: %s\n", p.Key, p.Reason)
		}
	}
	setEmail(1, 1, "a@example.com")
	setEmail(2, 2, "b@example.com")
	setEmail(5, 1, "b@example.com")
	setEmail(4, 2, "a@example.com")

	// Output:
	// 1:a@example.com
	// 1:a@example.com 2:b@example.com
	// 1:a@example.com 2:b@example.com
	//   1 is parked: column "email": another row has the same value in a unique index (code 2067)
	// 1:b@example.com 2:a@example.com
}

// The rows, their versions and an outbox of the net changes commit together,
// in the caller's transaction.
func ExampleStore_WithTx() {
	ctx := context.Background()
	db := newDatabase(ctx)
	defer db.Close()
	customers, err := sqlstore.New(db, sqlstore.Config[int, Customer]{
		Table: "customers", Layout: sqlstore.Clean,
		Outbox: func(ctx context.Context, tx *sql.Tx, changes []store.Record[int, Customer]) error {
			for _, c := range changes {
				if _, err := tx.ExecContext(ctx, "INSERT INTO outbox VALUES (?, ?)", c.Key, c.State.String()); err != nil {
					return err
				}
			}
			return nil
		},
	})
	check(err)
	check(customers.Setup(ctx))

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	defer tx.Rollback()
	_, err = cdc.NewApplier(customers.WithTx(tx)).Apply(ctx,
		cdc.Event[int, Customer]{Op: cdc.Upsert, Key: 1, Version: version.Int(1), Data: Customer{"a@example.com"}},
		cdc.Event[int, Customer]{Op: cdc.Upsert, Key: 1, Version: version.Int(2), Data: Customer{"b@example.com"}},
	)
	check(err)
	check(tx.Commit())

	var outbox string
	check(db.QueryRowContext(ctx, "SELECT group_concat(id || ' ' || state) FROM outbox").Scan(&outbox))
	fmt.Println(outbox)
	// Output: 1 live
}
