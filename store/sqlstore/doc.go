// Package sqlstore keeps a table in PostgreSQL, MySQL, MariaDB or SQLite, over
// database/sql. The table is one of its own that holds rows as JSON, or a
// typed one of yours; see [Layout]. Rows, versions and positions commit
// together, and any number of processes can write at once.
//
// A row that the table refuses, for a constraint or because a value would be
// cut or rounded, is parked and offered again; see [Store.Parked].
//
// The caller must guarantee that:
//
//  1. The program imports a driver. Those tested are pgx, go-sql-driver/mysql
//     and modernc.org/sqlite. SQLite is best opened with journal_mode WAL,
//     synchronous FULL, foreign_keys on and a busy_timeout.
//  2. Nothing else inserts or deletes the table's rows, or changes the columns
//     that come from the source. Other columns are yours.
//  3. The side tables, whose names start with the table's and contain "_cdc_",
//     are backed up, restored and dropped together with it.
//  4. An Update is harmless if it is saved twice, as applying events is: one
//     whose connection is lost during the commit is run again.
package sqlstore
