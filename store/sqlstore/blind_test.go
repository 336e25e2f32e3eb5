package sqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
	"github.com/cdcapply/cdcapply/version"
)

// twins are two tables that get the same changes. The second always reads first,
// since a wrapper hides the offer to do otherwise.
type twins struct {
	*world
	fast *rowStore
	slow store.Store[string, cdc.Row]
	wins int
}

// eachTwins also runs on PostgreSQL without a pipeline.
func eachTwins(t *testing.T, test func(*world, func(name string) *twins)) {
	run := func(w *world) {
		test(w, func(name string) *twins {
			stores := [2]*rowStore{}
			for i := range stores {
				table := fmt.Sprint(name, i)
				if w.layout != sqlstore.JSON {
					w.exec("CREATE TABLE " + table + " (id INT PRIMARY KEY, n INT, body TEXT, own INT DEFAULT 7)")
				}
				stores[i] = setUp(w, config{Table: table})
			}
			return &twins{world: w, fast: stores[0], slow: struct{ store.Store[string, cdc.Row] }{stores[1]}}
		})
	}
	each(t, allLayouts, run)
	t.Run("database/sql", func(t *testing.T) {
		t.Parallel()
		w := postgres(t, sqlstore.InRow)
		w.db = &testdb.DB{DB: plainPool(w, nil), Kind: w.db.Kind, URL: w.db.URL}
		run(w)
	})
}

// plainPool hides that its driver is pgx.
func plainPool(w *world, trace pgx.QueryTracer) *sql.DB {
	c, err := pgx.ParseConfig(w.db.URL)
	w.must(err)
	c.Tracer = trace
	db := sql.OpenDB(plainConnector{stdlib.GetConnector(*c)})
	w.Cleanup(func() { db.Close() })
	return db
}

type plainConnector struct{ driver.Connector }

func (c plainConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return struct {
		*stdlib.Conn // whose method of that name the field hides
	}{conn.(*stdlib.Conn)}, nil
}

// both gives a batch to each twin, and wants the same answer and the same stored bytes.
func (w *twins) both(what any, apply func(store.Store[string, cdc.Row]) string) (answer string) {
	w.Helper()
	if w.fast.WroteFirst(func() { answer = apply(w.fast) }) {
		w.wins++
	}
	w.equal(fmt.Sprintf("the answer to %v", what), answer, apply(w.slow))
	w.equal(fmt.Sprintf("the records after %v", what), w.stored(w.fast), w.stored(w.slow))
	return answer
}

func (w *twins) stored(s store.Store[string, cdc.Row]) (lines []string) {
	for _, r := range collect(w.world, s.Scan(w.Context())) {
		lines = append(lines, fmt.Sprintf("%s %v %v %s %q", r.Key, r.Version, r.State, r.Value, r.Extra))
	}
	marks, err := s.Marks(w.Context())
	w.must(err)
	return append(slices.Sorted(slices.Values(lines)), fmt.Sprint(marks))
}

func (w *twins) wantWins(least int) {
	w.Helper()
	if w.wins < least {
		w.Errorf("only %d batches were written first, so the test shows little", w.wins)
	}
}

func TestWritingFirstEqualsReadingFirst(t *testing.T) {
	eachTwins(t, func(w *world, newTwins func(string) *twins) {
		pair, random := newTwins("t"), rand.New(rand.NewPCG(uint64(w.layout), 1))
		for step := range int64(50) {
			events := make([]event, 1+random.IntN(3))
			for i := range events {
				v, id := 10*step+int64(i), random.IntN(5)
				if random.IntN(8) == 0 {
					v -= random.Int64N(40)
				}
				switch text := fmt.Sprintf(`{"id":%d,"n":%d`, id, v); random.IntN(12) {
				case 0, 1, 2:
					events[i] = remove(v, fmt.Sprint(id))
				case 3:
					events[i] = patch(v, text+"}", "body")
				case 4:
					events[i] = upsert(v, text+"}")
				default:
					events[i] = upsert(v, text+`,"body":"b"}`)
				}
				if random.IntN(40) == 0 {
					events[i].Version = version.Postgres(uint64(step), version.Streamed, 0)
				}
			}
			pair.both(events, func(s store.Store[string, cdc.Row]) (answer string) {
				apply := func(ctx context.Context) error {
					answer = fmt.Sprint(cdc.NewApplier(s).Apply(ctx, events...))
					return nil
				}
				if step%3 == 0 && s == pair.fast {
					w.must(pair.fast.Transact(w.Context(), store.TransactOptions{}, apply))
				} else {
					w.must(apply(w.Context()))
				}
				return answer
			})
		}
		pair.wantWins(8)
	})
}

// A script decodes each message as the change that its value numbers.
type script []cdc.Change[cdc.Row]

func (s *script) Decode(_ context.Context, to []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	return append(to, (*s)[m.Value[0]]), nil
}

// streamed feeds twins one message at a time, or several.
type streamed struct {
	*twins
	order   stream.Order
	changes script
	next    [2]int64
}

// timed returns a change of key id, at a position and a time. A negative n deletes.
func timed(id, n, position, second int) cdc.Change[cdc.Row] {
	c := cdc.Change[cdc.Row]{Event: upsert(int64(position), fmt.Sprintf(`{"id":%d,"n":%d,"body":"b"}`, id, n)), Time: time.Unix(int64(second), 0)}
	if n < 0 {
		c.Event = remove(int64(position), fmt.Sprint(id))
	}
	return c
}

func (s *streamed) send(partition int32, changes ...cdc.Change[cdc.Row]) string {
	s.Helper()
	var messages []cdc.Message
	for _, c := range changes {
		messages = append(messages, cdc.Message{Topic: "t", Partition: partition, Offset: s.next[partition], Value: []byte{byte(len(s.changes))}})
		s.changes = append(s.changes, c)
		s.next[partition]++
	}
	return s.both(changes, func(to store.Store[string, cdc.Row]) string {
		st, err := stream.New(stream.Config[cdc.Row]{Store: to, Decoder: &s.changes, Order: s.order})
		s.must(err)
		return fmt.Sprint(st.Apply(s.Context(), messages...))
	})
}

// Each story has a stored record that a write which did not look would get wrong.
func TestWritingFirstMissesNoCheckOfAStream(t *testing.T) {
	with := func(c cdc.Change[cdc.Row], edit func(*cdc.Change[cdc.Row])) cdc.Change[cdc.Row] { edit(&c); return c }
	tombstone := func(id int) cdc.Change[cdc.Row] {
		return cdc.Change[cdc.Row]{Event: event{Op: cdc.Delete, Key: fmt.Sprintf(`{"id":%d}`, id)}, Tombstone: true}
	}
	eachTwins(t, func(w *world, newTwins func(string) *twins) {
		s := &streamed{twins: newTwins("t"), order: stream.Source}
		s.send(1, timed(0, 1, 1, 100))
		s.send(0, timed(1, 1, 2, 100), timed(2, 1, 3, 100), timed(3, 1, 4, 100), timed(4, 1, 5, 100), timed(5, 1, 6, 100), timed(6, 1, 7, 100))
		plain := func(changes ...cdc.Change[cdc.Row]) {
			w.Helper()
			before := s.wins
			s.send(0, changes...)
			s.wantWins(before + 1)
		}
		plain(timed(1, 2, 10, 101), timed(1, 3, 11, 101), timed(2, -1, 12, 102), tombstone(2), timed(9, 1, 13, 102))
		plain(with(timed(1, 4, 14, 103), func(c *cdc.Change[cdc.Row]) { c.Step = 5 }))
		plain(timed(1, 5, 15, 103), timed(2, 1, 16, 103))

		w.says(s.send(0, timed(1, 5, 15, 103)), "duplicate")                        // a re-send
		w.says(s.send(0, timed(1, 4, 14, 103), timed(1, 6, 17, 104)), "stale")      // and one that a newer change follows
		w.says(s.send(0, tombstone(3), timed(3, 2, 18, 104)), "without its delete") // of a live row
		s.send(0, timed(4, 2, 19, 98))                                              // the clock went back
		s.send(0, timed(5, -1, 20, 105))
		s.send(1, timed(5, 2, 21, 105)) // the other partition still owes the tombstone
		s.send(0, with(timed(6, -1, 22, 106), func(c *cdc.Change[cdc.Row]) { c.NewKey, c.KeyChange = `{"id":7}`, "k" }))
		s.send(0, timed(6, 2, 23, 107)) // over half a key change
		w.says(s.send(0, timed(1, 7, 3, 200)), "started again")
		w.says(s.send(0, with(timed(1, 7, 0, 300), func(c *cdc.Change[cdc.Row]) { c.Snapshot = true })), "second snapshot")

		s = &streamed{twins: newTwins("u"), order: stream.Log}
		s.send(0, timed(1, 1, 0, 0))
		s.send(1, timed(2, 1, 0, 0), timed(2, 2, 0, 0))
		plain(timed(1, 2, 0, 0), tombstone(1))
		w.says(s.send(1, timed(1, 3, 0, 0)), "two partitions")
	})
}

func TestWritingFirstKeepsWhatOnlyARecordShows(t *testing.T) {
	eachTwins(t, func(w *world, newTwins func(string) *twins) {
		pair := newTwins("t")
		apply := func(events ...event) string {
			return pair.both(events, func(s store.Store[string, cdc.Row]) string {
				return fmt.Sprint(cdc.NewApplier(s).Apply(w.Context(), events...))
			})
		}
		apply(upsert(1, `{"id":1,"n":1}`), upsert(1, `{"id":2,"n":1}`))
		apply(upsert(2, `{"id":1,"n":2}`))
		pair.wantWins(1)
		if w.layout != sqlstore.JSON {
			w.exec("UPDATE t0 SET own = 8")
			apply(upsert(3, `{"id":1,"n":3}`), upsert(3, `{"id":3,"n":3}`))
			w.shows("id, n, own", "t0", "1 3 8", "2 1 8", "3 3 7")
		}
		pair.both("the erasure", func(s store.Store[string, cdc.Row]) string {
			return fmt.Sprint(s.Update(w.Context(), query{Keys: []string{`{"id":2}`}}, func(b *batch) error {
				b.Slots[0].State, b.Slots[0].Value, b.Slots[0].Change = store.Erased, nil, store.Changed
				return nil
			}))
		})
		w.says(apply(upsert(9, `{"id":2,"n":9}`)), "erased")
	})
}

// Two writers send the same rising log, and always write first, while their
// connections are killed.
func TestRivalsWriteFirstThroughKills(t *testing.T) {
	each(t, typed, func(w *world) {
		w.table("id INT PRIMARY KEY, n INT", config{})
		w.apply(open(w, config{}), upsert(0, `{"id":0,"n":0}`))
		random, want := rand.New(rand.NewPCG(3, 4)), map[int]string{0: "0 0"}
		var log []event
		for v := range int64(120) {
			id := random.IntN(9)
			if log, want[id] = append(log, upsert(v+1, fmt.Sprintf(`{"id":%d,"n":%d}`, id, v))), fmt.Sprint(id, v); random.IntN(4) == 0 {
				log[v] = remove(v+1, fmt.Sprint(id))
				delete(want, id)
			}
		}
		var writers sync.WaitGroup
		var wins atomic.Int32
		errs := make([]error, 2)
		for i := range errs {
			s := open(w, config{})
			writers.Go(func() {
				for n, batch := range slices.Collect(slices.Chunk(log, 3+i)) {
					if n%10 == 5 && w.db.Kind == dburl.Postgres {
						_, _ = w.db.ExecContext(w.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND xact_start IS NOT NULL")
					}
					if s.WroteFirst(func() { errs[i] = errors.Join(errs[i], w.try(s, batch...)) }) {
						wins.Add(1)
					}
				}
			})
		}
		writers.Wait()
		w.must(errors.Join(errs...))
		w.shows("id, n", "t", slices.Sorted(maps.Values(want))...)
		(&twins{world: w, wins: int(wins.Load())}).wantWins(5)
	})
}

// A tracer lists the statements that pgx sends, but for those of a pipeline.
type tracer struct{ sent []string }

func (t *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	t.sent = append(t.sent, data.SQL)
	return ctx
}

func (*tracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestRoundTripsWithoutAPipeline(t *testing.T) {
	for _, layout := range allLayouts {
		w, trace := postgres(t, layout), new(tracer)
		w.table("id INT PRIMARY KEY, n INT", config{})
		s, err := sqlstore.New(plainPool(w, trace), config{Table: "t"})
		w.must(err)
		w.must(consume(w.Context(), s, "p", many(1, 3, `,"n":1`)...))
		w.must(consume(w.Context(), s, "p", many(2, 3, `,"n":1`)...))

		trace.sent = nil
		plain := []event{remove(3, "0"), upsert(3, `{"id":1,"n":2}`), upsert(3, `{"id":5,"n":2}`)}
		w.apply(s, plain...)
		w.equal("the round trips of a plain batch", len(trace.sent), 5) // begin, marks, meta, all writes, commit

		trace.sent = nil
		for range 100 {
			w.apply(s, plain...)
		}
		tries := slices.DeleteFunc(trace.sent, func(statement string) bool { return !strings.HasPrefix(statement, "WITH") })
		w.equal("how many of 100 stale batches were written first", len(tries), 6)
	}
}

// The key's version is from another partition than its last message. Of its two
// changes in the last batch, only the first is earlier than the stored time.
func TestWritingFirstChecksTheTimeOfEachChange(t *testing.T) {
	eachTwins(t, func(_ *world, newTwins func(string) *twins) {
		s := &streamed{twins: newTwins("t"), order: stream.Source}
		send := func(partition int32, changes ...cdc.Change[cdc.Row]) {
			for i := range changes {
				changes[i].Version = changes[i].Version.WithTie(uint64(s.next[partition]) + uint64(i))
			}
			s.send(partition, changes...)
		}
		send(0, timed(0, 1, 1, 100))
		send(1, timed(2, 1, 2, 100), timed(2, 1, 3, 100), timed(2, 1, 4, 100), timed(2, 1, 5, 100), timed(1, 2, 50, 10000))
		send(0, timed(1, 1, 40, 9999))
		send(0, timed(1, 3, 60, 200), timed(1, 4, 70, 10001))
	})
}
