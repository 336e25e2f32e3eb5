package replay

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/app/cli"
	"github.com/cdcapply/cdcapply/internal/jsonscan"
	"github.com/cdcapply/cdcapply/store"
)

// print writes the live rows, or nothing if the table does not equal the source.
func (r *run) print(ctx context.Context, out io.Writer) error {
	type line struct {
		order, text []byte
	}
	r.Progress.Show("reading the table")
	var lines []line
	var scanner jsonscan.Scanner
	var faults faults
	incomplete := map[string]bool{}
	for record, err := range cdc.Rows(ctx, r.store) {
		if errors.Is(err, cdc.ErrIncomplete) {
			incomplete[record.Key] = true
			faults.add(r.places[record.Key].Place, err)
			continue
		} else if err != nil {
			return err
		}
		text, err := encode(record.Value)
		if err != nil {
			return err
		}
		lines = append(lines, line{sortKey(&scanner, record.Key), text})
	}
	if err := r.findHalfDone(ctx, &faults); err != nil {
		return err
	}
	if err := r.findParked(ctx, &faults, incomplete); err != nil || faults.count > 0 {
		return cmp.Or(err, errors.Join(faults.err(), r.advice))
	}

	slices.SortFunc(lines, func(a, b line) int { return bytes.Compare(a.order, b.order) })
	r.Progress.Clear()
	w := bufio.NewWriter(out)
	for _, l := range lines {
		if _, err := cli.Safe(w).Write(l.text); err != nil || ctx.Err() != nil {
			break // Flush returns the error again
		}
	}
	if err := w.Flush(); err != nil {
		return fmt.Errorf("writing the rows: %w", err)
	}
	r.Rows = len(lines)
	return ctx.Err()
}

// encode returns a row as one line, with its columns in the order of their
// names, and with no escape that JSON does not need.
func encode(row cdc.Row) (b []byte, err error) {
	size := 3
	for name, value := range row {
		size += len(name) + len(value) + 4
	}
	b = append(make([]byte, 0, size), '{')
	names := slices.AppendSeq(make([]string, 0, 32), maps.Keys(row))
	slices.Sort(names)
	for _, name := range names {
		b = append(jsonscan.AppendQuoted(b, []byte(name)), ':')
		if value := row[name]; jsonscan.IsPlainString(value) || jsonscan.IsNumber(value) {
			b = append(b, value...)
		} else if b, err = jsontext.AppendFormat(b, value, jsontext.AllowDuplicateNames(true)); err != nil {
			return nil, fmt.Errorf("the stored column %q is not JSON", name)
		}
		b = append(b, ',')
	}
	return append(jsonscan.Close(b, '}'), '\n'), nil
}

// findHalfDone adds the rows that have left one key and never reached the other.
func (r *run) findHalfDone(ctx context.Context, faults *faults) error {
	s, err := stream.New(stream.Config[cdc.Row]{Store: r.store, Decoder: r.probe})
	if err != nil {
		return err
	}
	keys, err := s.HalfDone(ctx)
	for _, key := range keys {
		faults.add(r.departures[key], errors.New("a key change is half done: this delete has no create of the new key, so the row is missing; "+
			"replay the partition that has the create too, or if the connector lost it, a new snapshot with -resync -sweep"))
	}
	return err
}

// findParked adds the rows that a typed table still refuses to faults.
func (r *run) findParked(ctx context.Context, faults *faults, incomplete map[string]bool) error {
	parker, ok := r.store.(store.Parker[string])
	if !ok || r.Into == "" {
		return nil
	}
	if err := parker.RetryParked(ctx); err != nil {
		return err
	}
	for p, err := range parker.Parked(ctx) {
		if err != nil {
			return err
		}
		if !incomplete[p.Key] {
			faults.add(r.places[p.Key].Place, fmt.Errorf("the row is parked, since the table refuses it: %s; fix the cause and run again", p.Reason))
		}
	}
	return nil
}

// faults counts the rows that are wrong at the end, and keeps the first few.
type faults struct {
	count int
	first []fault
}

type fault struct {
	at  Place // zero if an earlier run left the row so
	err error
}

func (f *faults) add(at Place, err error) {
	const shown = 10
	f.count++
	f.first = append(f.first, fault{at, err})
	slices.SortStableFunc(f.first, func(a, b fault) int {
		return cmp.Or(cmp.Compare(min(b.at.Line, 1), min(a.at.Line, 1)), cmp.Compare(a.at.File, b.at.File), cmp.Compare(a.at.Line, b.at.Line))
	})
	f.first = f.first[:min(shown, len(f.first))]
}

func (f *faults) err() error {
	var errs []error
	for _, each := range f.first {
		if each.at == (Place{}) {
			errs = append(errs, fmt.Errorf("from an earlier run: %w", each.err))
		} else {
			errs = append(errs, each.at.fail(each.err))
		}
	}
	if more := f.count - len(f.first); more > 0 {
		errs = append(errs, fmt.Errorf("and %d more rows are incomplete, parked or missing", more))
	}
	return errors.Join(errs...)
}
