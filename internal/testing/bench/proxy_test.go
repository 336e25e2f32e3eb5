package main

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestProxyCountsRoundTrips(t *testing.T) {
	var wire proxy
	var ends stops
	url, err := wire.before(testdb.Postgres(t).URL, &ends)
	testdb.Require(t, err)
	defer func() { testdb.Require(t, ends.end()) }()
	conn, err := pgx.Connect(t.Context(), url)
	testdb.Require(t, err)
	defer func() { testdb.Require(t, conn.Close(t.Context())) }()

	wire.trips.Store(0)
	for _, statements := range []string{"BEGIN", "SELECT 1; SELECT 2", "COMMIT"} {
		_, err := conn.Exec(t.Context(), statements)
		testdb.Require(t, err)
	}
	if got := wire.trips.Load(); got != 3 {
		t.Errorf("counted %d round trips, want 3", got)
	}
}
