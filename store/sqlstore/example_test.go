package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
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

// A search index follows a table. In a service, Subscribe does this until its context ends.
func ExampleStore_CatchUp() {
	ctx := context.Background()
	db := newDatabase(ctx)
	defer db.Close()
	customers, err := sqlstore.New(db, sqlstore.Config[int, Customer]{Table: "customers", Layout: sqlstore.Clean})
	check(err)
	check(customers.Setup(ctx))

	index := func(_ context.Context, changes []sqlstore.Change[int, Customer]) error {
		for _, c := range changes {
			if c.Exists {
				fmt.Printf("PUT /customers/_doc/%d?version_type=external&version=%d %s\n", c.Key, c.Revision, c.Row.Email)
			} else {
				fmt.Printf("DELETE /customers/_doc/%d?version_type=external&version=%d\n", c.Key, c.Revision)
			}
		}
		return nil
	}
	for _, e := range []cdc.Event[int, Customer]{
		{Op: cdc.Upsert, Key: 1, Version: version.Int(10), Data: Customer{"a@example.com"}},
		{Op: cdc.Delete, Key: 1, Version: version.Int(20)},
	} {
		_, err = cdc.NewApplier(customers).Apply(ctx, e)
		check(err)
		check(customers.CatchUp(ctx, "search", index))
	}
	// Output:
	// PUT /customers/_doc/1?version_type=external&version=1 a@example.com
	// DELETE /customers/_doc/1?version_type=external&version=2
}

// An order and its customer commit together, whichever comes first.
func ExampleStore_Transact() {
	ctx := context.Background()
	db := newDatabase(ctx)
	defer db.Close()
	_, err := db.ExecContext(ctx, "PRAGMA foreign_keys = ON; CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers)")
	check(err)
	type Order struct {
		Customer int `json:"customer"`
	}
	customers, err := sqlstore.New(db, sqlstore.Config[int, Customer]{Table: "customers", Layout: sqlstore.Clean})
	check(err)
	orders, err := sqlstore.New(db, sqlstore.Config[int, Order]{Table: "orders", Layout: sqlstore.Clean})
	check(err)
	check(errors.Join(customers.Setup(ctx), orders.Setup(ctx)))

	for _, customer := range []int{1, 2} {
		fmt.Println(orders.Transact(ctx, store.TransactOptions{NoParking: true}, func(ctx context.Context) error {
			if _, err := cdc.NewApplier(orders).Apply(ctx, cdc.Event[int, Order]{Op: cdc.Upsert, Key: 7, Version: version.Int(int64(customer)), Data: Order{customer}}); err != nil {
				return err
			}
			_, err := cdc.NewApplier(customers).Apply(ctx, cdc.Event[int, Customer]{Op: cdc.Upsert, Key: 1, Version: version.Int(1), Data: Customer{"a@example.com"}})
			return err
		}))
	}
	// Output:
	// <nil>
	// table "orders": the transaction cannot be saved whole, since the table does not take a row: foreign key "orders 0" has no parent in table main.customers; fix the table, or feed the tables that its foreign keys refer to as well
}
