package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

func (r *result) print(w io.Writer) {
	fmt.Fprintf(w, "%d messages from %d names, each in its own transaction: %d committed, %d aborted.\n\n",
		len(r.sent), len(names), len(r.committed()), len(r.sent)-len(r.committed()))

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "offset\tid\tname\ttransaction\tread_uncommitted\tread_committed")
	seen := map[bool]string{true: "seen", false: "-"}
	for _, m := range r.sent {
		fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%s\t%s\n", m.offset, m.id, m.name, map[bool]string{true: "committed", false: "aborted"}[m.commit],
			seen[slices.Contains(r.dirty.saw, m.offset)], seen[slices.Contains(r.clean.saw, m.offset)])
	}
	fmt.Fprintln(table, "\nname\tsent\tread_uncommitted\tread_committed")
	for _, name := range names {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", name, count(r.sentRows(), name), count(r.dirty.rows, name), count(r.clean.rows, name))
	}
	fmt.Fprintf(table, "total\t%d\t%d\t%d\n", len(r.sent), len(r.dirty.saw), len(r.clean.saw))
	_ = table.Flush() // like the other writes to w

	fmt.Fprintf(w, "\nGaps in the offsets are no loss. Each commit or abort marker takes one, and so does each aborted message.\n")
	fmt.Fprintf(w, "  read_uncommitted: %v\n  read_committed:   %v\n", r.dirty.saw, r.clean.saw)

	fmt.Fprintf(w, "\nWhile the last transaction was open, it held back the last stable offset.\n")
	fmt.Fprintf(w, "  read_uncommitted could read up to the high watermark, %d, and had seen %d messages\n", r.open.highWatermark, r.open.dirtySaw)
	fmt.Fprintf(w, "  read_committed could read up to the last stable offset, %d, and had seen %d\n", r.open.lastStable, r.open.cleanSaw)

	fmt.Fprintf(w, "\nGhost rows were never committed, and no later message will remove them.\n")
	fmt.Fprintf(w, "  read_uncommitted: %s\n  read_committed:   %s\n", r.ghosts(r.dirty), r.ghosts(r.clean))
}

func (r *result) sentRows() (rows []row) {
	for _, m := range r.sent {
		rows = append(rows, row{m.id, m.name})
	}
	return rows
}

func (r *result) committed() []row {
	return slices.DeleteFunc(r.sentRows(), func(sent row) bool { return !r.sent[sent.ID-1].commit })
}

func byID(rows []row) []row {
	return slices.SortedFunc(slices.Values(rows), func(a, b row) int { return cmp.Compare(a.ID, b.ID) })
}

func (r *result) ghosts(of *reader) string {
	var ghosts []string
	for _, got := range byID(of.rows) {
		if !slices.Contains(r.committed(), got) {
			ghosts = append(ghosts, fmt.Sprintf("id %d (%s)", got.ID, got.Name))
		}
	}
	if len(ghosts) == 0 {
		return fmt.Sprintf("none of %d rows", len(of.rows))
	}
	return fmt.Sprintf("%d of %d rows: %s", len(ghosts), len(of.rows), strings.Join(ghosts, ", "))
}

func count(rows []row, name string) (n int) {
	for _, r := range rows {
		if r.Name == name {
			n++
		}
	}
	return n
}

func (r *result) check() error {
	if !slices.Equal(byID(r.clean.rows), r.committed()) {
		return errors.New("read_committed did not get exactly the committed rows; these brokers do not isolate transactions")
	}
	return nil
}

func (r *result) writeCSVs(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for file, rows := range map[string][]row{"sent.csv": r.sentRows(), "read_uncommitted.csv": r.dirty.rows, "read_committed.csv": r.clean.rows} {
		records := [][]string{{"name", "count"}}
		for _, name := range names {
			records = append(records, []string{name, strconv.Itoa(count(rows, name))})
		}
		var text bytes.Buffer
		if err := csv.NewWriter(&text).WriteAll(records); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, file), text.Bytes(), 0o666); err != nil {
			return err
		}
	}
	return nil
}
