package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
)

func TestRunWaitsForItsDatabase(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	server, err := testdb.Start(t.Context(), dburl.Postgres, testdb.Options{Durable: true})
	testdb.Require(t, err)
	defer func() { s.must(server.Stop()) }()
	db, err := server.Create(t.Context(), "late")
	s.must(err)
	defer db.Close()
	_, err = db.Exec("CREATE TABLE items (id BIGINT PRIMARY KEY, name TEXT)")
	s.must(err)
	s.change("items", 1, `"name":"a"`)
	server.Kill()

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var log transcript
	status := make(chan int, 1)
	go func() { status <- sink(ctx, s.catchUp("-db", db.URL, "-retry-for", "2m"), &log, &log) }()
	s.expect(1, s.catchUp("-db", db.URL, "-retry-for", "1ms"), "gave up after 1ms")
	for len(status) == 0 && !strings.Contains(log.String(), "will try again") {
		time.Sleep(10 * time.Millisecond)
	}
	s.must(server.Restart(ctx))
	if got := <-status; got != 0 || !strings.Contains(log.String(), "1 applied") {
		t.Fatalf("exit status %d:\n%s", got, &log)
	}
}

func TestMain(m *testing.M) { testdb.Main(m) }
