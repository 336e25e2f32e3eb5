package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cdcapply/cdcapply/internal/app/dburl"
)

// on returns a command line for the table items.
func (s *shop) on(command string, more ...string) []string {
	return append([]string{command, "-db", s.file, "-table", "items"}, more...)
}

// source returns a database whose items are given as SQL rows of id and name.
func (s *shop) source(rows string, statements ...string) string {
	file := filepath.Join(s.TempDir(), "source.db")
	db, _, err := dburl.Open(file)
	s.must(err)
	defer db.Close()
	for _, statement := range append([]string{"CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT)", "INSERT INTO items VALUES " + rows}, statements...) {
		_, err := db.Exec(statement)
		s.must(err)
	}
	return file
}

// snapshot sends rows of one initial snapshot, each named for its position.
func (s *shop) snapshot(ids ...int) {
	s.lsn += 10
	for _, id := range ids {
		s.produce("items", id, fmt.Sprintf(`{"op":"r","after":{"id":%d,"name":"s%d"},"source":{"connector":"postgresql","table":"items","snapshot":"true","lsn":%[2]d,"sequence":"[null,\"%[2]d\"]"}}`, id, s.lsn))
	}
}

// prints checks a command's exit status, and the sorted lines of its standard output.
func (s *shop) prints(status int, args []string, want ...string) {
	s.Helper()
	var stdout, stderr transcript
	got := sink(s.Context(), args, &stdout, &stderr)
	lines := strings.FieldsFunc(stdout.String(), func(r rune) bool { return r == '\n' })
	if slices.Sort(lines); got != status || !slices.Equal(lines, want) {
		s.Fatalf("%q ended with status %d and printed %q; want %d and %q\n%s", args, got, lines, status, want, &stderr)
	}
}

func TestResyncAfterASecondSnapshot(t *testing.T) {
	s := newShop(t)
	s.snapshot(1, 2, 3)
	s.expect(0, s.catchUp())
	s.snapshot(1, 3)
	s.expect(1, s.catchUp(), "second snapshot")
	s.expect(1, s.on("resync", "-sweep"), "resync first")

	resync := s.on("resync", "-brokers", s.brokers, "-still-for", "1ms")
	s.expect(0, append(resync, "-dry-run"), "epoch 1 would begin at offset 5")
	s.expect(0, resync, "epoch 1 begins at offset 5 of partition 0 of items")
	s.expect(1, s.on("resync", "-sweep", "-dry-run"), "would sweep 3 rows", "no row of an initial snapshot")
	s.snapshot(1, 3)
	s.expect(0, s.catchUp())
	s.expect(0, s.on("status", "-brokers", s.brokers), "epoch 1, source order", "-sweep")
	s.expect(1, s.on("resync", "-sweep", "-brokers", s.brokers), "may be unfinished", "-source")
	s.expect(1, s.on("resync", "-sweep", "-source", s.source("(1,''),(2,'')")), "still has 1 of the 1 rows")
	s.holds("items", "id", "1 2 3")
	s.expect(0, s.on("resync", "-sweep", "-source", s.source("(1,''),(3,'')")), "swept 1 row")
	s.holds("items", "id || name", "1s30 3s30")
}

func TestResyncWhereTheSnapshotIsAlready(t *testing.T) {
	for name, where := range map[string]func(time.Time) []string{
		"offsets": func(time.Time) []string { return []string{"-offsets", "0=2"} },
		"time":    func(at time.Time) []string { return []string{"-at", at.Format(time.RFC3339Nano)} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.snapshot(1, 2)
			s.expect(0, s.catchUp()) // a table that is newer than the snapshot would go through it
			time.Sleep(5 * time.Millisecond)
			at := time.Now()
			s.snapshot(1)
			s.change("items", 3, `"name":"c"`)
			s.expect(1, s.catchUp(), "second snapshot")
			s.expect(1, s.on("resync", "-brokers", s.brokers, "-offsets", "0=9"), "ends at offset 4")
			s.expect(0, append(s.on("resync", "-brokers", s.brokers), where(at)...), "at offset 2")
			s.expect(0, s.catchUp())
			s.expect(0, s.on("resync", "-sweep"), "swept 1 row")
			s.holds("items", "id || name", "1s20 3c")
		})
	}
}

func TestResyncCuresLostRecords(t *testing.T) {
	for stop, lose := range map[string]func(*shop, *kadm.Client){
		"recreated": func(s *shop, admin *kadm.Client) {
			_, err := admin.DeleteTopic(s.Context(), "items")
			s.must(err)
			_, err = admin.CreateTopic(s.Context(), 1, 1, nil, "items")
			s.must(err)
		},
		"retention removed": func(s *shop, admin *kadm.Client) {
			s.change("items", 2, "")
			_, err := admin.DeleteRecords(s.Context(), kadm.Offsets{"items": {0: {Topic: "items", At: 4}}})
			s.must(err)
		},
	} {
		t.Run(stop, func(t *testing.T) {
			s := newShop(t)
			s.snapshot(1, 2, 3)
			s.expect(0, s.catchUp())
			cl, err := kgo.NewClient(kgo.SeedBrokers(s.brokers))
			s.must(err)
			defer cl.Close()
			lose(s, kadm.NewClient(cl))
			s.expect(1, s.catchUp(), stop)

			s.expect(0, s.on("resync", "-brokers", s.brokers, "-still-for", "1ms"))
			s.snapshot(1, 3)
			s.change("items", 3, `"name":"c"`)
			s.expect(0, s.catchUp())
			s.expect(0, s.on("resync", "-sweep"), "swept 1 row")
			s.holds("items", "id", "1 3")
		})
	}
}

func TestResyncRefusesAGrowingTopic(t *testing.T) {
	s := newShop(t)
	s.snapshot(1)
	s.expect(0, s.catchUp())
	var output transcript
	status := make(chan int)
	go func() {
		status <- sink(t.Context(), s.on("resync", "-brokers", s.brokers, "-still-for", "1s"), &output, &output)
	}()
	for {
		select {
		case got := <-status:
			if got != 1 || !strings.Contains(output.String(), "stop the connector") {
				t.Fatalf("status %d:\n%s", got, &output)
			}
			return
		case <-time.After(20 * time.Millisecond):
			s.change("items", 1, `"name":"a"`)
		}
	}
}

func TestVerifyAndRepair(t *testing.T) {
	for layout, damage := range map[string]string{
		"clean":  "UPDATE items SET name = 'x' WHERE id = 1",
		"in-row": "UPDATE items SET name = 'x' WHERE id = 1",
		"json":   "",
	} {
		t.Run(layout, func(t *testing.T) {
			s := newShop(t)
			first := `"name":"a"`
			if damage == "" {
				s.exec("DROP TABLE items")
				first = `"name":"x"`
			}
			s.change("items", 1, first)
			s.change("items", 3, `"name":"c"`)
			s.change("items", 4, `"name":"d"`)
			s.expect(0, s.catchUp("-layout", layout))
			if damage != "" {
				s.exec(damage)
			}
			s.expect(0, s.on("erase", `{"id": 4}`))
			source := s.source("(1,'a'),(2,'b'),(4,'d')")
			lines := []string{`{"id":1}` + "\tdifferent: name", `{"id":2}` + "\tmissing", `{"id":3}` + "\textra"}
			s.prints(1, s.on("verify", "-source", source), lines...)
			s.prints(0, s.on("repair", "-source", source, "-brokers", s.brokers, "-delay", "1ms"), lines[0]+"\trepaired", lines[1]+"\trepaired", lines[2]+"\trepaired")
			s.prints(0, s.on("verify", "-source", source))
			s.expect(0, s.on("verify", "-source", source), `{"id":4}`+"\terased")

			wider := s.source("(1,'a'),(2,'b')", "ALTER TABLE items ADD COLUMN colour TEXT DEFAULT 'red'")
			s.expect(1, s.on("verify", "-source", wider), "colour")
			s.prints(0, s.on("verify", "-source", wider, "-ignore", "colour"))
		})
	}
}

func TestRepairSaysWhatTheTableRefused(t *testing.T) {
	s := newShop(t)
	s.expect(0, s.catchUp())
	s.expect(1, s.on("repair", "-source", s.source("(1,'refused')")), "missing\trefused by the table", "-parked")
	s.expect(0, s.on("status", "-parked"), `{"id":1}`)
	s.expect(0, s.on("explain", "1"), "parked since")
}

func TestExplainPruneAndErase(t *testing.T) {
	s := newShop(t)
	s.change("items", 1, `"name":"a"`)
	s.change("items", 1, "")
	s.change("items", 2, `"name":"b"`)
	s.produce("items", 2, "broken")
	s.expect(0, s.catchUp("-history", "on", "-dead-letters", "topic:dead"))
	s.expect(0, s.on("explain", "1", "-history"), `{"id":1}: deleted at version pg:20`, "offset 1 of partition 0", "live (upsert)")
	s.expect(0, s.on("status", "-count"), "1 live, 1 deleted")

	s.expect(0, s.on("prune", "-window", "1ms"), "pruned 0 markers of 1", "no source time")
	time.Sleep(2 * time.Millisecond)
	s.expect(0, s.on("prune", "-window", "1ms", "-dry-run"), "would prune 1 marker of 1")
	s.expect(0, s.on("prune", "-window", "1ms", "-payloads", "1ms"), "pruned 1 marker of 1", "dropped 2 payloads")
	s.expect(0, s.on("explain", "1"), "pruning horizon")

	letters := []string{"-dead-letters", "topic:dead", "-brokers", s.brokers}
	s.expect(0, s.on("dead-letters", letters...), "1 found")
	s.expect(0, s.on("erase", append(letters, "2")...), `{"id":2}: erased`)
	s.expect(0, s.on("dead-letters", letters...), "0 found")
	s.change("items", 2, `"name":"again"`)
	s.expect(0, s.catchUp(), "1 erased")
	s.holds("items", "id", "")
	s.expect(0, s.on("erase", "-lift", "2"), "lifted")
	s.expect(1, s.on("erase", "-lift", "2"), "not erased")
	s.expect(1, s.on("erase", "9"), "no record of this key", "-force")
	s.expect(0, s.on("explain", "9"), "never seen")
	s.expect(0, s.on("erase", "-force", "9"), "erased")
}

func TestABareKeyFindsItsRowInLayoutJSON(t *testing.T) {
	s := newShop(t)
	s.exec("DROP TABLE items")
	s.change("items", 1, `"name":"a"`)
	s.change("items", 2, `"name":"b"`)
	s.expect(0, s.catchUp("-layout", "json"))
	s.expect(0, s.on("erase", "-force", "2"), `{"id":2}: erased`)
	s.expect(0, s.on("status", "-count"), "1 live")
	s.expect(1, s.on("erase", "x y"), "no record of this key")
}

func TestExplainSaysThatTheHistoryBeganLate(t *testing.T) {
	s := newShop(t)
	s.change("items", 1, `"name":"a"`)
	s.expect(0, s.catchUp())
	s.change("items", 1, `"name":"b"`)
	s.expect(0, s.catchUp("-history", "on"))
	s.expect(0, s.on("explain", "1", "-history"), "history was off", "live (upsert)")
}

func TestJobsRefuseBadCommandLines(t *testing.T) {
	s := newShop(t)
	s.expect(0, s.catchUp())
	for words, args := range map[string][]string{
		"give -table once":        {"explain", "-db", s.file, "1"},
		"give one key":            s.on("explain"),
		"is not one":              s.on("erase", `{"id":`),
		"give a -window":          s.on("prune"),
		"a week is 168h":          s.on("prune", "-window", "7d"),
		"give -brokers":           s.on("resync"),
		"-force needs -sweep":     s.on("resync", "-brokers", s.brokers, "-force"),
		"does not go with -sweep": s.on("resync", "-sweep", "-order", "log"),
		"a time in the past":      s.on("resync", "-brokers", s.brokers, "-at", "yesterday"),
		"PARTITION=OFFSET":        s.on("resync", "-offsets", "12"),
		"give -source":            s.on("verify"),
		"the table itself":        s.on("repair", "-source", s.file),
	} {
		s.expect(2, args, words)
	}
	s.expect(1, []string{"status", "-db", s.file, "-table", "typo"}, "`sink run` sets a table up")
	s.expect(1, s.catchUp("-keep-deleted"), "KeepDeleted is -keep-deleted")
	s.expect(1, s.on("verify", "-source", s.file+".typo"), "-source is neither")
	s.expect(1, s.on("resync", "-brokers", s.brokers, "-topic", "typo"), "typo")
}
