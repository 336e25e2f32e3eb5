package assemble_test

import (
	"compress/bzip2"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/cdc/internal/retype"
	"github.com/cdcapply/cdcapply/cdc/kafka/internal/assemble"
	"github.com/cdcapply/cdcapply/version"
)

// A message is a record or a boundary, with what only the test may know.
type message struct {
	assemble.Record
	boundary cdc.Boundary
	identity string // the same on its repeats
	value    string // of the row
	lands    time.Time
}

func (m *message) order() uint64 { return max(m.Order, m.boundary.Order) }

// A write is one of a source's commit. An empty key truncates, and an empty value deletes.
type write struct{ table, key, value string }

// A history is what a source committed, and the log that its connector made of it.
type history struct {
	commits    [][]write
	tables     []string    // of each partition
	partitions [][]message // the last is the transaction topic
}

const lanes = 2 // partitions of a generated table

// generate makes a source with few keys, and a connector that is often killed.
func generate(random *rand.Rand, mysql bool) *history {
	tables := []string{"a", "b", "c"}
	h := &history{partitions: make([][]message, len(tables)*lanes+1)}
	for _, table := range tables {
		h.tables = append(h.tables, slices.Repeat([]string{table}, lanes)...)
	}
	var sent []message
	live := map[[2]string]bool{}
	emit := func(m message, w write) {
		m.identity, m.Table, m.Key, m.value, m.Deletes = fmt.Sprint(len(sent)), w.table, w.key, w.value, w.value == "" && w.key != ""
		if sent = append(sent, m); w.table != "" {
			h.commits[len(h.commits)-1] = append(h.commits[len(h.commits)-1], w)
		}
		if live[[2]string{w.table, w.key}] = w.value != ""; w.key == "" {
			maps.DeleteFunc(live, func(k [2]string, _ bool) bool { return k[0] == w.table })
		}
	}
	h.commits = [][]write{nil}
	for i := range 9 {
		emit(message{Record: assemble.Record{Kind: assemble.Snapshot, Position: version.Postgres(0, version.Snapshot, 0)}}, write{tables[i%3], fmt.Sprint(i / 3), "first"})
	}
	var origin string
	if mysql {
		origin = "server"
	}
	for n := uint64(1); n <= 25; n++ {
		h.commits = append(h.commits, nil)
		id, step := fmt.Sprint("tx", n), uint64(0)
		change := func(kind assemble.Kind, moves int) message {
			m := message{Record: assemble.Record{Kind: kind, Moves: moves, Position: version.Postgres(n, version.Streamed, step)}}
			if m.ID, m.Order = id, n; mysql { // whose rows share the position of their statement
				m.Position, m.Row = version.Postgres(n, version.Streamed, step/4), step%4
			}
			return m
		}
		if mysql && random.IntN(8) == 0 {
			m := change(assemble.Truncate, 0)
			m.ID, m.Origin = "", origin
			emit(m, write{table: tables[random.IntN(3)]})
			continue
		}
		emit(message{boundary: cdc.Boundary{ID: id}}, write{})
		rows := map[string]int{}
		for range 1 + random.IntN(8) {
			table, key, other := tables[random.IntN(3)], fmt.Sprint(random.IntN(5)), fmt.Sprint(random.IntN(5))
			step, rows[table] = step+1, rows[table]+1
			switch exists, dice := live[[2]string{table, key}], random.IntN(30); {
			case dice == 0 && !mysql:
				emit(change(assemble.Truncate, 0), write{table: table})
			case exists && dice < 16 && !live[[2]string{table, other}]:
				emit(change(assemble.Row, 1), write{table, key, ""})
				emit(change(assemble.Row, -1), write{table, other, fmt.Sprint(n, step)})
				rows[table]++
			case exists && dice < 20:
				emit(change(assemble.Row, 0), write{table, key, ""})
			default:
				emit(change(assemble.Row, 0), write{table, key, fmt.Sprint(n, step)})
			}
		}
		emit(message{boundary: cdc.Boundary{ID: id, End: true, Order: n, Origin: origin, Rows: rows}}, write{})
	}
	h.send(random, sent)
	return h
}

// send is the connector. A kill loses the end of each partition, and the next
// run resumes at or before the first message that was lost.
func (h *history) send(random *rand.Rand, all []message) {
	now, skipped := time.Unix(1e9, 0), -1
	for from, run := 0, 0; from < len(all); run++ {
		to, saved := min(len(all), max(from, 10)+1+random.IntN(60)), len(all)
		lost, first := map[int]bool{}, from
		for i := from; i < to; i++ {
			m, p := all[i], len(h.partitions)-1
			if m.Table != "" {
				p = slices.Index(h.tables, m.Table) + random.IntN(lanes)
			}
			if m.Key != "" {
				p = slices.Index(h.tables, m.Table) + int(m.Key[0])%lanes
			}
			if skipped >= 0 && m.boundary.End && m.boundary.ID == all[skipped].ID {
				m.boundary.Rows = maps.Clone(m.boundary.Rows)
				m.boundary.Rows[all[skipped].Table]--
			}
			if lost[p] = lost[p] || to < len(all) && i > max(10, to-12) && random.IntN(5) == 0; lost[p] {
				saved = min(saved, i)
				continue
			}
			now = now.Add(time.Millisecond)
			m.Run, m.Sent = fmt.Sprint(run), now
			h.partitions[p] = append(h.partitions[p], m)
		}
		if to == len(all) {
			break
		}
		saved = min(saved, to)
		from = max(first, 9, saved-random.IntN(15))
		// An offset that is saved inside a key change skips its create.
		if i := slices.IndexFunc(all[from:saved], func(m message) bool { return m.Moves < 0 }); i >= 0 {
			skipped, from = from+i, from+i+1
		}
		now = now.Add(5 * time.Second)
	}
}

// capture reads a real connector's topics, and its workload's own log of commits.
func capture(t *testing.T, name string) *history {
	t.Helper()
	h := new(history)
	keyColumns := map[bool]int{true: 2, false: 1}
	rowOf := func(table string, values []json.RawMessage) (key, value string) {
		return fmt.Sprintf("%s", values[:min(len(values), keyColumns[table == "order_items"])]), fmt.Sprintf("%s", values)
	}
	for _, commit := range readLines[[][3]json.RawMessage](t, name+".commits.bz2") {
		h.commits = append(h.commits, nil)
		for _, raw := range commit {
			var values []json.RawMessage
			must(t, json.Unmarshal(raw[2], &values))
			w := write{table: strings.Trim(string(raw[1]), `"`)}
			if len(values) > 0 {
				w.key, w.value = rowOf(w.table, values)
			}
			if string(raw[0]) != `"put"` {
				w.value = ""
			}
			h.commits[len(h.commits)-1] = append(h.commits[len(h.commits)-1], w)
		}
	}

	decoder, err := debezium.New(debezium.Config[cdc.Row]{})
	must(t, err)
	readBoundary, logs := debezium.Boundaries(nil), map[string][]message{}
	for _, line := range readLines[struct {
		Topic         string
		Partition, TS int64
		Headers       []string
		Key, Payload  *string
	}](t, name+".jsonl.bz2") {
		var m cdc.Message
		if line.Key != nil {
			m.Key = []byte(*line.Key)
		}
		if line.Payload != nil {
			m.Value = []byte(*line.Payload)
		}
		for pair := range slices.Chunk(line.Headers, 2) {
			m.Headers = append(m.Headers, cdc.Header{Key: pair[0], Value: []byte(pair[1])})
		}
		out := message{Record: assemble.Record{Sent: time.UnixMilli(line.TS)}}
		table := line.Topic[strings.LastIndexByte(line.Topic, '.')+1:]
		if table == "signals" {
			continue // so that its counts must be ignored
		}
		if table == "transaction" {
			out.boundary, err = readBoundary(t.Context(), m)
			must(t, err)
			rows := map[string]int{}
			for name, n := range out.boundary.Rows {
				rows[name[strings.IndexByte(name, '.')+1:]] = n
			}
			out.boundary.Rows, out.identity = rows, fmt.Sprint(out.boundary.ID, out.boundary.End)
		} else {
			changes, err := decoder.Decode(t.Context(), nil, m)
			must(t, err)
			c := &changes[0]
			must(t, out.Describe(slices.Values([]cdc.Change[struct{}]{retype.Change(c, struct{}{})})))
			var values []json.RawMessage
			row := c.Data
			if row == nil && c.Key != "" {
				must(t, json.Unmarshal([]byte(c.Key), &row))
			}
			for _, column := range []string{"id", "order_id", "line", "balance", "total", "amount", "body"} {
				if value, ok := row[column]; ok {
					values = append(values, value)
				}
			}
			if out.Table = table; c.Key != "" {
				out.Key, out.value = rowOf(table, values)
			}
			if c.Data == nil {
				out.value = ""
			}
			out.identity = fmt.Sprint(table, out.Position, out.Row, out.Key, out.Deletes)
		}
		id := fmt.Sprint(table, " ", line.Partition)
		logs[id] = append(logs[id], out)
	}
	for _, id := range slices.Sorted(maps.Keys(logs)) { // "transaction" sorts last
		h.partitions, h.tables = append(h.partitions, logs[id]), append(h.tables, strings.Fields(id)[0])
	}
	h.tables = h.tables[:len(h.tables)-1]
	return h
}

func readLines[T any](t *testing.T, name string) (lines []T) {
	t.Helper()
	file, err := os.Open("testdata/" + name)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	for d := json.NewDecoder(bzip2.NewReader(file)); d.More(); {
		var line T
		must(t, d.Decode(&line))
		lines = append(lines, line)
	}
	return lines
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
