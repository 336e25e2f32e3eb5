package replicate_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/internal/testing/testdb"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// A past is the changes of a PostgreSQL table. Row n is on partition n%3.
type past struct {
	records []*kgo.Record
	lsn     int
	mysql   bool // its positions cannot show a new start
}

func (p *past) add(op, snapshot, commit string, id int) {
	position := fmt.Sprintf(`"connector":"postgresql","sequence":"[%s,\"%d\"]"`, commit, p.lsn)
	if p.mysql {
		position = fmt.Sprintf(`"connector":"mysql","file":"binlog.000001","pos":%d,"row":0`, p.lsn)
	}
	after := map[bool]string{false: fmt.Sprintf(`{"id":%d}`, id), true: "null"}[op == "d"]
	p.records = append(p.records, &kgo.Record{
		Topic: "app.public.t", Partition: int32(id % 3), Key: fmt.Appendf(nil, `{"id":%d}`, id),
		Value: fmt.Appendf(nil, `{"op":%q,"after":%s,"source":{"table":"t","snapshot":%q,"ts_ms":%d,%s}}`, op, after, snapshot, 1000*p.lsn, position),
	})
}

func (p *past) stream(op string, id int) {
	p.lsn += 10
	p.add(op, "false", fmt.Sprintf(`\"%d\"`, p.lsn-1), id)
}

func (p *past) insert(id int) { p.stream("c", id) }

func (p *past) snapshot(commit string, ids ...int) {
	p.lsn += 10
	for i, id := range ids {
		p.add("r", map[bool]string{false: "true", true: "last"}[i == len(ids)-1], commit, id)
	}
}

func TestANewTableGoesThroughAnOldSnapshot(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(*past) // the table is set up
		pattern       bool
		mysql         bool
		adopted       bool   // the table starts with row 9
		want          []int  // nil for a stop
		offsets       string // that the stop names
	}{
		"changes follow it":                      {want: []int{1, 5, 8}, before: func(p *past) { p.snapshot("null", 1); p.insert(5); p.insert(8) }},
		"nothing follows":                        {want: []int{1, 3}, before: func(p *past) { p.snapshot("null", 1, 3) }, pattern: true},
		"two more":                               {want: []int{3, 7}, before: func(p *past) { p.snapshot("null", 1, 2); p.insert(5); p.snapshot("null", 3); p.insert(7) }},
		"a blocking one":                         {offsets: "0=1,1=2,2=1", before: func(p *past) { p.snapshot(`\"25\"`, 1); p.insert(5) }},
		"a blocking one, matched":                {offsets: "0=1,1=2,2=1", before: func(p *past) { p.snapshot(`\"25\"`, 1); p.insert(5) }, pattern: true},
		"a blocking one before the first commit": {offsets: "0=2,1=3,2=1", before: func(p *past) { p.snapshot("null", 1, 3); p.snapshot("null", 1); p.insert(5) }},
		"a blocking one after a start without a snapshot": {offsets: "0=1,1=2,2=2", before: func(p *past) {
			p.lsn += 10
			p.add("c", "false", "null", 5)
			p.snapshot("null", 1)
		}},
		"a blocking one of MySQL": {offsets: "0=1,1=2,2=1", before: func(p *past) { p.snapshot("", 1); p.insert(5) }, mysql: true},
		"one of MySQL that lacks nothing": {want: []int{1, 2, 5}, mysql: true, before: func(p *past) {
			p.stream("d", 3)
			p.snapshot("", 1)
			p.stream("u", 2)
			p.stream("d", 4)
			p.insert(5)
		}},
		"one that lacks an adopted row": {offsets: "0=1,1=2,2=1", before: func(p *past) { p.snapshot("", 1, 2, 3, 4) }, mysql: true, adopted: true},
		"a new one":                     {before: func(*past) {}, after: func(p *past) { p.snapshot("null", 1) }},
		"the same, matched":             {before: func(*past) {}, after: func(p *past) { p.snapshot("null", 1) }, pattern: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := kfake.MustCluster(kfake.SeedTopics(3, "app.public.t"))
			defer cluster.Close()
			producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
			testdb.Require(t, err)
			defer producer.Close()
			config := replicate.Config{
				Kafka:   kafka.Config{Brokers: cluster.ListenAddrs(), Group: "g", Logger: slog.New(slog.DiscardHandler)},
				Routes:  map[string]string{"app.public.t": "t"},
				Options: replicate.Options{Layout: sqlstore.JSON},
			}
			if c.pattern {
				config.Routes, config.Pattern = nil, `app\..*`
			}
			db := testdb.SQLite(t).DB
			if c.adopted {
				config.Options = replicate.Options{Adopt: true}
				_, err = db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (9)")
				testdb.Require(t, err)
			}
			r, err := replicate.New(db, config)
			testdb.Require(t, err)

			p := past{mysql: c.mysql}
			p.snapshot("null", 1, 2, 3)
			p.insert(4)
			for _, step := range []func(*past){c.before, c.after} {
				if step != nil {
					testdb.Require(t, err)
					step(&p)
					for _, record := range p.records {
						if record.Timestamp = time.Now(); c.after != nil && p.lsn > 20 {
							record.Timestamp = record.Timestamp.Add(time.Second) // surely after the set-up
						}
					}
					testdb.Require(t, producer.ProduceSync(t.Context(), p.records...).FirstErr())
					p.records, err = nil, r.CatchUp(t.Context())
				}
			}
			if c.want == nil {
				if cdc.CodeOf(err) != "second-snapshot" || !strings.Contains(err.Error(), c.offsets) {
					t.Errorf("got %v, want a stop that names %q", err, c.offsets)
				}
				return
			}
			testdb.Require(t, err)
			var got []int
			for row, err := range cdc.Rows(t.Context(), r.Table("app.public.t").Store) {
				testdb.Require(t, err)
				got = append(got, int(row.Value["id"][0]-'0'))
			}
			if slices.Sort(got); !slices.Equal(got, c.want) {
				t.Errorf("the table has %v, want %v", got, c.want)
			}
		})
	}
}

func TestAnOldSnapshotFreesTheUniqueValuesOfTheRowsThatItLacks(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "app.public.t"))
	defer cluster.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testdb.Require(t, err)
	defer producer.Close()
	var p past
	p.snapshot("null", 3)
	p.stream("u", 3)
	p.snapshot("null", 6)
	testdb.Require(t, producer.ProduceSync(t.Context(), p.records...).FirstErr())

	db := testdb.SQLite(t).DB
	_, err = db.Exec("CREATE TABLE t (id INT PRIMARY KEY, email TEXT DEFAULT 'the same' UNIQUE)")
	testdb.Require(t, err)
	r, err := replicate.New(db, replicate.Config{
		Kafka:   kafka.Config{Brokers: cluster.ListenAddrs(), Group: "g", Logger: slog.New(slog.DiscardHandler)},
		Routes:  map[string]string{"app.public.t": "t"},
		Options: replicate.Options{Layout: sqlstore.Clean},
	})
	testdb.Require(t, err)
	testdb.Require(t, r.CatchUp(t.Context()))
	var ids string
	if err := db.QueryRow("SELECT group_concat(id) FROM t").Scan(&ids); err != nil || ids != "6" {
		t.Errorf("the table has %s (%v), want 6", ids, err)
	}
}
