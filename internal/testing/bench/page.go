package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// A line is a row of one of the page's tables.
type line struct{ figure, ours, against string }

// headlines are the lines of the first table, and of the plot.
var headlines = []line{
	{"kafka/sink-run/jdbc-sink", "Kafka to PostgreSQL", "JDBC sink"},
	{"tables/fifty/one", "50 tables", "one table"},
	{"transactions/sink-run/key-by-key", "Whole transactions", "key by key"},
	{"latency/p99", "Latency, p99", "bare commit"},
	{"postgres/in-row/set-based", "PostgreSQL, in-row", "set-based"},
	{"postgres/clean/set-based", "PostgreSQL, clean", "set-based"},
	{"postgres/clean/pipelined", "PostgreSQL, clean", "pipelined"},
	{"postgres/in-row/set-based/batches-of-100", "In-row, small batches", "set-based"},
	{"postgres/clean/set-based/batches-of-100", "Clean, small batches", "set-based"},
	{"round-trips/database-sql", "Round trips, database/sql", "five"},
	{"round-trips/pgx", "Round trips, pgx", "two"},
	{"snapshot/in-row/copy", "Snapshot, in-row", "COPY"},
	{"snapshot/clean/copy", "Snapshot, clean", "COPY"},
	{"sqlite/in-row/prepared", "SQLite, in-row", "prepared"},
	{"mysql/clean/multi-row", "MySQL, clean", "multi-row"},
	{"memory/decoded-rows", "Memory", "map"},
	{"memory/structs", "Memory, structs", "map"},
	{"memory/structs/patches", "Structs, patches", "map"},
	{"decode/no-schema", "Decoding, no schema", "encoding/json"},
	{"decode/with-schema", "Decoding, with schema", "encoding/json"},
	{"replay/json-and-map", "Replay", "encoding/json, map"},
}

// tables returns the page's tables, as Markdown.
func (r report) tables() string {
	var page strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&page, "|%s|\n", strings.Join(cells, "|")) }
	head := func(cells ...string) {
		fmt.Fprintf(&page, "\n|%s|\n%s|\n", strings.Join(cells, "|"), strings.Repeat("|---", len(cells)))
	}
	// cell marks a missed goal, and is empty for what was not measured.
	cell := func(name string, text func(figure) string) string {
		f, ok := r.figures[name]
		switch {
		case !ok:
			return ""
		case f.missed():
			return text(f) + ", **missed**"
		}
		return text(f)
	}
	goal := func(f figure) string { return fmt.Sprintf("%.3g", f.Goal) }
	ratio := func(f figure) string { return fmt.Sprintf("%.2f", f.Ratio) }
	measured := func(f figure) string { return f.measured }

	head("Ours", "Against", "Measured", "Ratio (range)", "Goal")
	for _, l := range headlines {
		if f, ok := r.figures[l.figure]; ok {
			row(l.ours, l.against, f.measured, f.spread(), cell(l.figure, goal))
		} else {
			row(l.ours, l.against, "not measured", "", "")
		}
	}

	head("Ratio with", "Hot keys", "Small batches", "Patches", "1 ms away", "All stale", "Tenfold keys")
	for _, l := range []struct{ label, figure, growth string }{
		{"PostgreSQL, in-row", "postgres/in-row/set-based", postgresInRow.name},
		{"PostgreSQL, clean", "postgres/clean/set-based", postgresClean.name},
		{"SQLite", "sqlite/in-row/prepared", sqliteInRow.name},
		{"Memory, structs", "memory/structs", "memory"},
		{"`sink run`", "", "sink-run"},
	} {
		cells := []string{l.label}
		for _, s := range []shape{hot, small, patches, distant, stale} {
			cells = append(cells, cell(s.figure(l.figure), ratio))
		}
		row(append(cells, cell("growth/"+l.growth+"/time", ratio))...)
	}

	head("Also", "Measured", "Limit")
	for _, l := range []line{
		{"latency/p50", "Latency, p50", ""},
		{"growth/memory/bytes-at-10x", "Memory store, overhead a key", "150 bytes"},
		{"growth/sink-run/memory-at-10x", "`sink run`, tenfold backlog", "256 MiB"},
		{"transactions/sink-run/memory", "One million-row transaction", "256 MiB"},
		{"right-rows/kafka/sink-run", "Wrong rows, `sink run`", "0"},
		{"right-rows/postgres/set-based", "Wrong rows, set-based", ""},
		{"right-rows/kafka/jdbc-sink", "Wrong rows, JDBC sink", ""},
	} {
		row(l.ours, cell(l.figure, measured), l.against)
	}
	return page.String()
}

const tablesBegin, tablesEnd = "<!-- tables -->\n", "\n<!-- /tables -->"

// aroundTables returns a page's text before its tables, and after them.
func aroundTables(path string) (before, after string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(text), tablesBegin)
	_, after, found := strings.Cut(rest, tablesEnd)
	if !found {
		return "", "", fmt.Errorf("%s has no place for the tables; mark it with %q and %q", path, tablesBegin, tablesEnd)
	}
	return before, after, nil
}

func (r report) writePage(path string) error {
	before, after, err := aroundTables(path)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(path, []byte(before+tablesBegin+r.tables()+tablesEnd+after), 0o644),
		os.WriteFile(strings.TrimSuffix(path, ".md")+".svg", []byte(r.plot()), 0o644))
}
