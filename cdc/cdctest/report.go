package cdctest

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A failure is a broken law and the stream that broke it.
type failure struct {
	law     law
	detail  string
	diff    func() string // nil if no table is to blame
	stream  string
	records int
}

func (f *failure) Unwrap() error { return ErrBrokenLaw }

func (f *failure) Error() string {
	s := fmt.Sprintf("%v: %s\n\n%s\n%s\n", ErrBrokenLaw, f.law, f.stream, f.detail)
	if f.diff != nil {
		// go-cmp varies its spaces from build to build.
		s += "Table (-want +got):\n" + strings.ReplaceAll(f.diff(), "\u00a0", " ")
	}
	return s
}

// A line is one record of the printed stream, or a remark if entry is nil.
type line struct {
	*entry
	note string
}

const (
	inSnapshotNote = "not fed"
	wakeNote       = "the stalled writer goes on"
)

func countRecords(trace []line) int {
	n := 0
	for _, l := range trace {
		if l.entry != nil {
			n++
		}
	}
	return n
}

// table prints a stream, with the columns that a consumer of its format sees.
func (c Config) table(trace []line) string {
	var records strings.Builder
	w := tabwriter.NewWriter(&records, 0, 0, 2, ' ', 0)
	order := ""
	switch {
	case c.Format == Events:
		order = "version\t"
	case c.Format.debezium():
		order = "sequence\t"
	}
	fmt.Fprintf(w, "offset\ttime\t%sop\t%s\trow\tnote\n", order, c.Columns.ID)
	for _, l := range trace {
		if l.entry != nil {
			fmt.Fprintln(w, strings.Join(c.cells(l), "\t"))
		}
	}
	_ = w.Flush() // a strings.Builder cannot fail

	lines := strings.Split(records.String(), "\n")
	for i, l := range trace {
		if l.entry == nil {
			lines = slices.Insert(lines, i+1, "-- "+l.note)
		}
	}
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return strings.Join(lines, "\n")
}

func (c Config) cells(l line) []string {
	stamp, order, op, row := l.stamp.String(), "", "value", "-"
	switch {
	case l.kind == kindBad:
		order, op, row = "-", "bad", fmt.Sprintf("%q", l.raw)
	case l.kind == kindTombstone:
		order, op = "-", "tombstone"
	case c.Format == Events:
		stamp, order, op = l.sent.String(), fmt.Sprint(l.version), string(l.op())
	case c.Format.debezium():
		order, op = l.position.sequence("%d"), debeziumOps[l.kind]
	}
	if l.kind.writes() {
		row = c.Columns.describe(l.row, l.partial)
	}
	id := fmt.Sprint(l.row.ID)
	if c.Format == Compacted {
		return []string{fmt.Sprint(l.offset), l.sent.String(), op, id, row, l.note}
	}
	return []string{fmt.Sprint(l.offset), stamp, order, op, id, row, l.note}
}

func (c Columns) describe(r Row, partial bool) string {
	s := c.Name + "=" + r.Name
	switch {
	case r.Email != nil:
		s += " " + c.Email + "=" + *r.Email
	case c.Email != "":
		s += " " + c.Email + "=null"
	}
	switch {
	case partial:
		s += " " + c.Bio + "=(unavailable)"
	case c.Bio != "":
		s += " " + c.Bio + "=" + r.Bio
	}
	return s
}

func describeDelivery(d delivery, now time.Duration) string {
	var moved, abort, late string
	switch {
	case d.other != 0 && d.kind.writes():
		moved = fmt.Sprint("old key ", d.other)
	case d.other != 0:
		moved = fmt.Sprint("new key ", d.other)
	}
	if d.aborted {
		abort = "aborted"
	}
	if now-d.happened >= time.Minute {
		late = fmt.Sprint("arrives at ", now)
	}
	return joinNotes(moved, abort, string(d.cause), late)
}

func describeSnapshot(s Snapshot, from int64) string {
	ids := make([]int64, len(s.Rows))
	for i, r := range s.Rows {
		ids[i] = r.ID
	}
	return fmt.Sprintf("a snapshot holds rows %v; the consumer reads from offset %d", ids, from)
}

func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(s string) bool { return s == "" }), ", ")
}
