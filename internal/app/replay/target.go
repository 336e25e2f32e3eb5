package replay

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/maintain"
	"github.com/cdcapply/cdcapply/cdc/replicate"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/app/dburl"
	"github.com/cdcapply/cdcapply/store"
	"github.com/cdcapply/cdcapply/store/memory"
	"github.com/cdcapply/cdcapply/store/sqlstore"
)

// ownerMark names the mark that says which source a table holds. Its text is
// ownerForm and the JSON of an owner.
const ownerMark, ownerForm = "replay/source", "1"

type owner struct {
	source
	// Name is the -table of the run that first wrote the table, if it had one.
	Name    string `json:"name,omitempty"`
	Events  bool   `json:"events,omitempty"`
	Claimed bool   `json:"claimed"`
}

// A target is the table of a run, and what earlier runs left in it.
type target struct {
	db    *sql.DB
	store store.Store[string, cdc.Row]

	// probe decodes as decoder does, but saves nothing and warns of nothing.
	decoder, probe cdc.Decoder[cdc.Row]
	outage         error // that of the registry, once the run has given up on it

	saved       owner
	savedFilter string // the source table that an earlier run named
	claimed     bool   // by this run
	epoch       uint32
	order       stream.Order
	nextLine    int64
}

func (t *target) close() error {
	if t.db == nil {
		return nil
	}
	return t.db.Close()
}

func (r *run) open(ctx context.Context) (err error) {
	r.order, r.SourceTable = r.Order, cmp.Or(r.SourceTable, r.Table)
	quiet := r.Decoding.Options
	if quiet.Logger = slog.New(slog.DiscardHandler); r.DB == "" {
		r.store = memory.New[string, cdc.Row]()
		if r.probe, err = newDecoder(quiet); err == nil {
			r.decoder, err = newDecoder(r.Decoding.Options)
		}
		return err
	}
	if r.db, _, err = dburl.Open(r.DB); err != nil {
		return err
	}
	if r.Target = r.Into; r.Into == "" {
		r.Layout = sqlstore.JSON
		if err := r.chooseTable(ctx); err != nil {
			return err
		}
	}
	table, err := replicate.Open(ctx, r.db, r.Target, r.Decoding.Options)
	if err != nil {
		return err
	}
	probe, err := replicate.Find(ctx, r.db, r.Target, quiet)
	if err != nil {
		return err
	}
	r.store, r.decoder, r.probe, r.savedFilter = table.Store, table.Decoder, probe.Decoder, table.Mapping.SourceTable
	if r.saved, err = ownerOf(ctx, r.store); err != nil || r.Resync {
		return err
	}
	status, err := maintain.New(r.store).Status(ctx)
	r.epoch, r.order = status.Epoch, cmp.Or(r.order, status.Order)
	for _, p := range status.Positions {
		if p.Topic == linesTopic {
			r.nextLine = p.Next
		}
	}
	return err
}

// chooseTable takes the first of replay, replay_2 and so on that is free, or
// holds what -table names.
func (r *run) chooseTable(ctx context.Context) error {
	r.Target = "replay"
	for n := 2; r.Table != ""; n++ {
		table, err := replicate.Find(ctx, r.db, r.Target, replicate.Options{})
		if errors.Is(err, sqlstore.ErrNotSetUp) {
			break
		} else if err != nil {
			return err
		}
		if o, err := ownerOf(ctx, table.Store); err != nil || !o.Claimed || o.Name == r.Table || o.named(r.Table) {
			return err
		}
		r.Target = fmt.Sprint("replay_", n)
	}
	return nil
}

func ownerOf(ctx context.Context, s store.Store[string, cdc.Row]) (owner, error) {
	marks, err := s.Marks(ctx)
	if err != nil {
		return owner{}, err
	}
	return readOwner(marks)
}

func readOwner(marks map[string]string) (o owner, _ error) {
	text, exists := marks[ownerMark]
	if text, ok := strings.CutPrefix(text, ownerForm); exists && (!ok || json.Unmarshal([]byte(text), &o) != nil) {
		return o, fmt.Errorf("mark %q is damaged, or was written by a newer version", ownerMark)
	}
	return o, nil
}

// claim runs before the first write. It ties the table to its source, and
// starts the new epoch, which so never begins for input that is refused outright.
func (r *run) claim(ctx context.Context) error {
	if r.claimed || r.db == nil {
		return nil
	}
	ours := owner{source: r.tables[0], Name: r.Table, Events: r.Events, Claimed: true}
	err := r.store.Update(ctx, store.Query[string]{Marks: []string{ownerMark}}, func(b *store.Batch[string, cdc.Row]) error {
		saved, err := readOwner(b.Marks)
		if err != nil {
			return err
		}
		if !r.Resync && !saved.fits(ours) {
			return fmt.Errorf("the table %q of the database holds %v, but this input is %v; "+
				"name the input with -table (or choose another -into) to keep them apart, or use -resync if it is the same table under a new name",
				r.Target, saved.describe(), ours.describe())
		}
		text, err := json.Marshal(owner{ours.with(saved.source), cmp.Or(saved.Name, ours.Name), ours.Events, true})
		b.Marks[ownerMark] = ownerForm + string(text)
		return err
	})
	if err == nil && r.Resync {
		r.epoch, err = maintain.New(r.store).Resync(ctx, maintain.ResyncOptions{NewTopic: true, Order: r.order})
	}
	r.claimed = err == nil
	return err
}

// fits reports whether a table that o holds may take the records of input. One
// table may move to another topic; if that is unsafe, the stream says so.
func (o owner) fits(input owner) bool {
	switch {
	case o.Claimed && o.Events != input.Events:
		return false
	case o.Table != "" && input.Table != "":
		return sameTable(o.Table, input.Table)
	case o.Topic != "" && input.Topic != "":
		return o.Topic == input.Topic
	}
	return sameTable(o.Name, input.Name)
}

func (o owner) describe() string {
	name := o.with(source{Table: o.Name}).String()
	if o.Events {
		return name + " in format events"
	}
	return name
}
