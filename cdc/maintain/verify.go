package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/internal/budget"
	"github.com/cdcapply/cdcapply/store"
)

// VerifyOptions say what [Table.Verify] and [Table.Repair] compare. Source is
// required.
type VerifyOptions[K comparable] struct {
	_ struct{}

	Source Reader[K]
	// Target reads the table as its users do. Nil means the Reader of a typed SQL
	// store, and for any other the store itself.
	Target Reader[K]
	// Ignore names source columns that are neither compared nor repaired. Those
	// that a SQL store ignores are added.
	Ignore []string

	// Delay and Ends wait out changes in flight. A key that seems to differ is
	// looked at again after Delay, which must cover the time from a commit to the
	// log, and after the stream has then reached Ends. Set both unless nothing
	// writes to the source and the stream has caught up.
	Delay time.Duration
	Ends  Ends

	// Found is called with each key that is reported, as soon as that is certain.
	Found func(Finding[K])
}

// A Kind says what is the matter with a key. Later releases may add more.
type Kind uint8

const (
	// Missing is a row of the source that the table lacks, or has incomplete.
	Missing Kind = iota + 1
	// Extra is a row of the table, whole or incomplete, that the source lacks.
	Extra
	// Different is a row whose columns differ.
	Different
	// Parked is a key that the store holds aside, and in which a given Target
	// shows no other difference.
	Parked
	// Erased is a row of the source whose key is erased. It is no difference.
	Erased
	// Busy is a key that changed whenever it was looked at. It is no difference.
	Busy
)

// String returns the name of k in lower case.
func (k Kind) String() string {
	if k < Missing || k > Busy {
		return fmt.Sprintf("kind(%d)", uint8(k))
	}
	return [...]string{"missing", "extra", "different", "parked", "erased", "busy"}[k-1]
}

// A Finding is a key that Verify or Repair reports.
type Finding[K comparable] struct {
	_ struct{}

	Key  K
	Kind Kind
	// Columns names those that differ, if Kind is Different.
	Columns []string
	// Repaired says that the table now shows the key as the source has it.
	Repaired bool
}

// A VerifyReport sums up the findings.
type VerifyReport struct {
	_ struct{}

	// Rows counts the rows of the source.
	Rows int
	// Differences counts the keys that differed, and Repaired those of them that
	// no longer do.
	Differences, Repaired int
	// Erased and Busy count the keys that could not be compared.
	Erased, Busy int
	// Lacking names the source's columns that the table does not have. If it has
	// no columns to list, they make each row Different in which they are not NULL.
	Lacking []string
	// Generated names the columns that differed and that the source computes.
	// PostgreSQL leaves those out of its changes, so the next one undoes a repair:
	// make them generated in the table too, or ignore them.
	Generated []string
}

// OK reports whether nothing is known to differ any more.
func (r VerifyReport) OK() bool { return r.Differences == r.Repaired && len(r.Lacking) == 0 }

// Verify compares the table with the source, by value and in the source's
// columns. It changes nothing.
func (t *Table[K, V]) Verify(ctx context.Context, opts VerifyOptions[K]) (VerifyReport, error) {
	return t.check(ctx, opts, false)
}

// Repair is Verify, but it also makes each key that differs as the source has
// it. It writes only if the key has had no event since before the source was
// read, so it never undoes a newer change, and it leaves erased keys.
//
// The key keeps its version. Only a row that replaces a marker, or no record at
// all, gets the lowest version that a replay of the delete cannot beat.
func (t *Table[K, V]) Repair(ctx context.Context, opts VerifyOptions[K]) (VerifyReport, error) {
	return t.check(ctx, opts, true)
}

// pagesPerWait is how many pages of suspects are gathered for one wait.
const pagesPerWait = 100

// A check is one run of Verify or Repair. It gathers suspects in passes over
// both tables, and then settles what is true of them.
type check[K comparable, V any] struct {
	*Table[K, V]
	VerifyOptions[K]
	repairs   bool
	target    Reader[K] // Target, or the store
	generated []string  // in the source
	pace      budget.Pace
	suspects  []K
	report    VerifyReport
}

func (t *Table[K, V]) check(ctx context.Context, opts VerifyOptions[K], repairs bool) (VerifyReport, error) {
	if opts.Source == nil || opts.Delay < 0 {
		return VerifyReport{}, errors.New("verify needs a Source, and a Delay that is not negative")
	}
	if v, err := t.view(ctx); err != nil {
		return VerifyReport{}, err
	} else if v.stream.Epochs[v.epoch()].Transformed {
		return VerifyReport{}, refuse("transformed", []string{"Resync"}, "a program's Transform makes this table's rows, so they are meant to differ from the source's; resync to fix them")
	}
	c := &check[K, V]{Table: t, VerifyOptions: opts, repairs: repairs, target: opts.Target}
	if err := c.aim(ctx); err != nil {
		return VerifyReport{}, err
	}
	if source, ok := c.Source.(interface{ Generated() []string }); ok {
		c.generated = source.Generated()
	}
	if source, ok := c.Source.(interface{ Ignored() []string }); ok {
		c.Ignore = slices.Concat(c.Ignore, source.Ignored())
	}
	c.compareColumns()
	err := c.run(ctx)
	return c.report, err
}

// aim chooses how to read the table. A typed one is read as its users read it,
// which also shows what was changed by hand and which columns it has.
func (c *check[K, V]) aim(ctx context.Context) error {
	if s, ok := c.store.(interface {
		Reader(context.Context) (*SQLReader, error)
	}); ok {
		typed, err := s.Reader(ctx)
		if err != nil {
			return err
		}
		if typed != nil {
			c.Ignore = slices.Concat(c.Ignore, typed.Ignored())
			if reader, ok := any(typed).(Reader[K]); ok && c.target == nil {
				c.target = reader
			}
		}
	}
	if c.target == nil {
		c.target = storeReader[K, V]{c.Table}
	}
	return nil
}

// compareColumns finds the columns that the target lacks, if both sides know
// theirs, and leaves them out from then on.
func (c *check[K, V]) compareColumns() {
	source, sourceKnows := c.Source.(columnLister)
	target, targetKnows := c.target.(columnLister)
	if !sourceKnows || !targetKnows {
		return
	}
	has := target.Columns()
	for _, column := range source.Columns() {
		if !slices.ContainsFunc(has, func(name string) bool { return strings.EqualFold(name, column) }) && !slices.Contains(c.Ignore, column) {
			c.report.Lacking = append(c.report.Lacking, column)
		}
	}
	c.Ignore = slices.Concat(c.Ignore, c.report.Lacking)
}

func (c *check[K, V]) run(ctx context.Context) error {
	// What a parked key holds is in no reader, and may enter the table any time.
	parked, err := c.parked(ctx)
	if err != nil {
		return err
	}
	// Extra rows go first: they may hold a unique value that another row needs.
	var overlap overlap
	err = pages(c.Table, "reading the table", c.target.Rows(ctx), rowSize, func(page []store.Record[K, cdc.Row]) error {
		return c.suspect(ctx, &overlap, page, c.Source, func(ctx context.Context, part []store.Record[K, cdc.Row], sources map[K]cdc.Row) ([]K, error) {
			if err := c.checkSpelling(ctx, sources); err != nil {
				return nil, err
			}
			overlap.rows, overlap.inSource = overlap.rows+len(part), overlap.inSource+len(sources)
			return slices.DeleteFunc(keysOf(part), func(key K) bool { return sources[key] != nil || parked[key] != nil }), nil
		})
	})
	if err == nil && c.repairs {
		err = overlap.check()
	}
	if err != nil {
		return err
	}
	err = pages(c.Table, "reading the source", c.Source.Rows(ctx), rowSize, func(page []store.Record[K, cdc.Row]) error {
		c.report.Rows += len(page)
		return c.suspect(ctx, &overlap, page, c.target, func(_ context.Context, part []store.Record[K, cdc.Row], targets map[K]cdc.Row) (keys []K, _ error) {
			for _, r := range part {
				if kind, _ := c.compare(r.Value, targets[r.Key]); kind != 0 && parked[r.Key] == nil {
					keys = append(keys, r.Key)
				}
			}
			return keys, nil
		})
	})
	if err != nil {
		return err
	}
	for key := range parked {
		c.suspects = append(c.suspects, key)
	}
	return c.settle(ctx)
}

// A sifter returns the keys of those rows of one side that seem to differ from
// the rows found on the other.
type sifter[K comparable] func(ctx context.Context, rows []store.Record[K, cdc.Row], found map[K]cdc.Row) ([]K, error)

// suspect looks a page up on the other side and adds to the suspects, which it
// settles once there are enough.
func (c *check[K, V]) suspect(ctx context.Context, seen *overlap, page []store.Record[K, cdc.Row], other Reader[K], sift sifter[K]) error {
	err := budget.Each(ctx, &c.pace, page, func(ctx context.Context, part []store.Record[K, cdc.Row]) error {
		found, err := other.Lookup(ctx, keysOf(part))
		if err != nil {
			return err
		}
		keys, err := sift(budget.With(ctx, false), part, found)
		c.suspects = append(c.suspects, keys...)
		return err
	})
	if err != nil || len(c.suspects) < pagesPerWait*c.pageSize {
		return err
	}
	if err := seen.check(); err != nil && c.repairs {
		return err
	}
	return c.settle(ctx)
}

// checkSpelling refuses a table that does not know its own keys as the source
// spells them. Each row would seem missing, and a repair would add it again.
func (c *check[K, V]) checkSpelling(ctx context.Context, found map[K]cdc.Row) error {
	source, ok := c.Source.(interface{ CanonicalKey(K) (K, error) })
	if !ok {
		return nil
	}
	for key := range found {
		spelt, err := source.CanonicalKey(key)
		if err != nil {
			spelt = key // the source cannot hold it, so it has no other spelling there
		}
		if spelt == key {
			continue
		}
		rows, err := c.target.Lookup(ctx, []K{key, spelt})
		if err == nil && rows[key] != nil && rows[spelt] == nil {
			err = refuse("key-spelling", []string{"Types"}, "the table spells its keys otherwise than the source, as when they are plain text or have no schema; give the decoder the key's types, or use a typed table")
		}
		return err
	}
	return nil
}

func (c *check[K, V]) found(f Finding[K]) {
	switch f.Kind {
	case Erased:
		c.report.Erased++
	case Busy:
		c.report.Busy++
	default:
		c.report.Differences++
	}
	for _, column := range f.Columns {
		if slices.Contains(c.generated, column) && !slices.Contains(c.report.Generated, column) {
			c.report.Generated = append(c.report.Generated, column)
		}
	}
	if f.Repaired {
		c.report.Repaired++
	}
	if c.Found != nil {
		c.Found(f)
	}
}
