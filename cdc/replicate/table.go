package replicate

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log/slog"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/formats"
	"github.com/cdcapply/cdcapply/cdc/internal/decode"
	"github.com/cdcapply/cdcapply/cdc/kafka"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/stored"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// A Table is an open table, with all that feeds it. Its fields are for reading.
// Give its Store to package maintain for the jobs that are not methods here.
type Table struct {
	_ struct{}

	// Name is TABLE or SCHEMA.TABLE.
	Name string
	// Mapping is the saved one, with what the Options added.
	Mapping Mapping
	// Topics are those that the table has read, or else those that it was given.
	Topics []string
	// DeadLetterTopic is the last topic that its dead letters were sent to, if any.
	DeadLetterTopic string
	// Store holds the rows. A key is a JSON object of the key's columns: {"id":7}.
	Store *sqlstore.Store[string, cdc.Row]
	// Decoder gives the changes as the table takes them, renamed and masked.
	Decoder cdc.Decoder[cdc.Row]
	// Stream applies messages to the table, for a program that fetches them itself.
	Stream *stream.Stream
	// DeadLetters is nil if the Options give them no place.
	DeadLetters DeadLetters

	db          *sql.DB
	lead        lead
	options     Options // with the Mapping as it was given
	saved       saved
	backlog     backlog
	swept       bool // after an old snapshot
	description sqlstore.Description
	shaper      *shaper
	guard       *guard
}

// DeadLetters are the messages of a table that could not be decoded, wherever
// they are kept: see [sqlstore.DeadLetters] and [kafka.DeadLetters].
type DeadLetters interface {
	stream.DeadLetters
	All(context.Context) iter.Seq2[cdc.DeadLetter, error]
	Remove(context.Context, cdc.DeadLetter) error
}

// Open sets up the table that is named TABLE or SCHEMA.TABLE, checks it, and
// saves its Mapping. It can be called at every start, and by several processes
// at once. It never closes db.
//
// The settings that say how messages are read are saved only once they have
// read a row, so that a mistake does not outlast its run.
func Open(ctx context.Context, db *sql.DB, name string, o Options) (*Table, error) {
	return newTable(db, lead{table: name}, o).open(ctx)
}

// Find opens a table that [Open] or a [Replicator] has set up before, for a job
// such as verifying it. It changes nothing, and does not save what o adds to the
// Mapping. For a table that is not set up, the error wraps [sqlstore.ErrNotSetUp].
func Find(ctx context.Context, db *sql.DB, name string, o Options) (*Table, error) {
	t := newTable(db, lead{table: name}, o)
	marks, err := t.load(ctx)
	if err == nil && marks == nil {
		err = &cdc.Error{Code: "not-set-up", Table: name, Err: fmt.Errorf("table %q: %w; check its name, or open it first", name, sqlstore.ErrNotSetUp)}
	}
	if err == nil {
		err = t.Store.Check(ctx)
	}
	if err == nil {
		err = t.connect(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// List returns the names of the tables in db that are set up, for [Find].
func List(ctx context.Context, db *sql.DB) (names []string, _ error) {
	tables, err := sqlstore.Tables(ctx, db)
	for _, t := range tables {
		if t.Table != statusTable {
			names = append(names, joinName(t.Schema, t.Table))
		}
	}
	return names, err
}

func newTable(db *sql.DB, l lead, o Options) *Table {
	o.Mapping = o.forTable(l.table)
	o.Logger = cmp.Or(o.Logger, slog.Default()).With("table", l.table)
	return &Table{Name: l.table, db: db, lead: l, options: o}
}

func (t *Table) open(ctx context.Context) (*Table, error) {
	marks, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.shaper.checkSecret(); err != nil {
		return nil, t.fail(err)
	}
	if err := t.Store.Setup(ctx); err != nil {
		return nil, t.explainMissing(err)
	}
	if t.options.Adopt {
		rows, err := t.Store.Adopt(ctx)
		if err != nil {
			return nil, err
		}
		t.options.Logger.Info("adopted", "rows", rows)
	}
	if err := t.Store.Check(ctx); err != nil {
		return nil, err
	}
	if err := t.loadBacklog(ctx, marks); err != nil {
		return nil, err
	}
	if err := t.connect(ctx, t.firstRow); err != nil {
		return nil, err
	}
	// A mistake is better found now than at the first bad message. Brokers that
	// are down are the consumer's to wait for.
	if topic, ok := t.DeadLetters.(*kafka.DeadLetters); ok {
		if err := topic.Check(ctx); errors.Is(err, kafka.ErrUnfitTopic) {
			return nil, err
		}
	}
	t.unconfirmed() // for a table that gets no row in this run
	proven := t.given()
	proven.Types, proven.Placeholder, proven.Prefix, proven.SourceTable = nil, "", "", ""
	if t.description.Layout == sqlstore.JSON { // the others have checked the key
		proven.Key = nil
	}
	if err := t.save(ctx, proven, t.options.Remap); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Table) explainMissing(err error) error {
	if cdc.CodeOf(err) != "no-table" {
		return err
	}
	return &cdc.Error{Code: "no-table", Table: t.Name, Options: []string{"Create", "Layout"},
		Err: fmt.Errorf("%w; Create makes it from the source's schema, and the Layout json makes one for any rows", err)}
}

// given returns what the Options add to the saved settings.
func (t *Table) given() saved {
	s := saved{Mapping: t.options.Mapping, Matched: t.lead.matched}
	if t.lead.topic != "" {
		s.Topics = []string{t.lead.topic}
	}
	if len(t.options.MaskKey) > 0 {
		s.MaskKey = fingerprint(t.options.MaskKey)
	}
	if topic := t.options.DeadLetters.Topic; topic != "" {
		s.Letters.Topic, s.Letters.Table = topic, t.Name
	}
	return s
}

// load reads what is saved with the table, and makes its store. It changes
// nothing. The marks are nil if the table is not set up.
func (t *Table) load(ctx context.Context) (map[string]string, error) {
	if err := t.options.Check(); err != nil {
		return nil, err
	}
	layout, marks, err := readMarks(ctx, t.db, t.Name)
	if err != nil && !errors.Is(err, sqlstore.ErrNotSetUp) {
		return nil, err
	}
	positions, errPositions := stored.Positions(marks)
	if t.saved, err = stored.ReadMark[saved](marks, savedMark); err == nil && !t.options.Remap {
		err = t.saved.admits(t.given(), marks, t.columns(ctx))
	}
	if err = cmp.Or(errPositions, err); err != nil {
		return nil, t.fail(err)
	}
	for _, p := range positions {
		t.Topics = union(t.Topics, []string{p.Topic})
	}
	if err := t.claim(union(t.Topics, t.saved.Topics)); err != nil {
		return nil, err
	}
	t.saved = t.saved.with(t.given(), t.options.Remap)
	if len(t.Topics) == 0 {
		t.Topics = t.saved.Topics
	}
	t.Mapping, t.DeadLetterTopic, t.shaper = t.saved.Mapping, t.saved.Letters.Topic, &shaper{Mapping: t.saved.Mapping, secret: t.options.MaskKey}

	c := t.options.storing(t.Name)
	if c.Layout = cmp.Or(c.Layout, layout, sqlstore.Clean); c.Layout != sqlstore.JSON {
		c.Ignore, c.Key = t.Mapping.unwritten(), t.Mapping.namesOf(t.Mapping.Key)
		if c.Round, c.Follow = t.Mapping.namesOf(t.Mapping.Round), t.options.Create; c.Follow && marks == nil {
			c.Create = t.shaper.schema(t.lead.schema)
		}
	}
	t.Store, err = sqlstore.New(t.db, c)
	return marks, err
}

// columns returns the SQL types of the table's columns, if a mask needs them and
// they can be read. A mask for a column that has yet to come hides no stored value.
func (t *Table) columns(ctx context.Context) map[string]string {
	if len(t.options.Mask) == 0 {
		return nil
	}
	s, err := sqlstore.New(t.db, new(Options).storing(t.Name))
	if err != nil {
		return nil
	}
	d, _ := s.Describe(ctx) // it lists them even for a table without a primary key
	return d.SQLTypes
}

func readMarks(ctx context.Context, db *sql.DB, name string) (sqlstore.Layout, map[string]string, error) {
	s, err := sqlstore.New(db, new(Options).storing(name))
	if err != nil {
		return 0, nil, err
	}
	return s.Saved(ctx)
}

// connect makes the decoder and the stream of a table that is set up. Without a
// firstRow, the decoder saves nothing.
func (t *Table) connect(ctx context.Context, firstRow func(context.Context, cdc.Message, *cdc.Change[cdc.Row]) error) (err error) {
	if t.description, err = t.Store.Describe(ctx); err != nil {
		return err
	}
	o := t.options
	o.Mapping = t.Mapping
	c := o.decoding()
	t.guard = t.newGuard(firstRow != nil)
	d := &decoder{shaper: t.shaper, guard: t.guard, firstRow: firstRow}
	if o.AddColumns || o.Create {
		d.newSchema = warnOfUnfilled(o.Logger, t.description.SQLTypes)
	}
	var marks store.Store[string, cdc.Row] = t.Store
	if firstRow == nil {
		marks = unsaved{marks}
	}
	if d.inner, err = formats.Open(ctx, marks, c); err != nil {
		return err
	}
	switch {
	case o.DeadLetters.Table:
		t.DeadLetters = t.Store.DeadLetters()
	case o.DeadLetters.Topic != "":
		if t.DeadLetters, err = kafka.NewDeadLetters(o.DeadLetters.Client, o.DeadLetters.Topic, t.saved.Letters.Table); err != nil {
			return err
		}
	}
	t.Decoder = decode.Wary(d, t.description.SQLTypes)
	t.Stream, err = stream.New(stream.Config[cdc.Row]{
		Store: t.Store, Decoder: t.Decoder, Order: o.Order, ClockSkew: o.ClockSkew, Transform: o.Transform, DeadLetters: t.DeadLetters,
	})
	return err
}

// firstRow saves the settings that have now read a row, and where it came from.
func (t *Table) firstRow(ctx context.Context, m cdc.Message, c *cdc.Change[cdc.Row]) error {
	confirmed, err := t.checkSpelling(ctx, m)
	if err = cmp.Or(err, t.checkHidden(c)); err != nil {
		return err
	}
	given := t.given()
	given.Confirmed = confirmed
	t.guard.confirm(confirmed)
	if s := c.Schema; s != nil {
		given.Source = origin{s.Database, s.Namespace, s.Name}
	}
	return t.save(ctx, given, false)
}

// fail says which table an error of this package is about.
func (t *Table) fail(err error) error {
	if e, ok := errors.AsType[*cdc.Error](err); ok {
		placed := *e
		placed.Table, placed.Err = t.Name, fmt.Errorf("table %q: %w", t.Name, err)
		return &placed
	}
	return fmt.Errorf("table %q: %w", t.Name, err)
}
