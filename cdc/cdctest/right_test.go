package cdctest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/cdc/cdctest"
	"github.com/cdcapply/cdcapply/internal/testing/slow"
)

// replica is a correct consumer, written by hand without the library. That it
// passes shows that the kit asks for nothing impossible.
type replica struct {
	cfg      cdctest.Config
	env      *cdctest.Env
	keys     map[int64]keyState
	snapshot cdctest.Snapshot
	floor    place // of the newest truncate
}

// place orders the changes of a key.
type place [3]int64

func (p place) after(q place) bool { return slices.Compare(p[:], q[:]) > 0 }

type keyState struct {
	row       cdctest.Row // a marker keeps it, for the create of a key change
	live      bool
	at, bioAt place
	deleted   time.Time
}

type change struct {
	at        place
	row       cdctest.Row
	deletes   bool
	truncates bool
	noBio     bool
	oldKey    int64
}

func right(cfg cdctest.Config) func(*cdctest.Env) cdctest.Consumer {
	return func(env *cdctest.Env) cdctest.Consumer {
		r := &replica{cfg: cfg, env: env, keys: map[int64]keyState{}}
		return cdctest.Consumer{Feed: r.feed, Table: r.table, Load: r.restore}
	}
}

func (r *replica) restore(s cdctest.Snapshot) (int64, error) {
	r.snapshot = s
	for _, row := range s.Rows {
		r.keys[row.ID] = keyState{row: row, live: true}
	}
	return s.Offset, nil
}

func (r *replica) feed(rec cdctest.Record) error {
	c, err := r.decode(rec)
	if err != nil {
		return err
	}
	if c != nil && rec.Offset >= r.snapshot.Offset {
		r.env.Step()
		r.transaction(*c)
	}
	r.env.Commit(rec)
	return nil
}

func (r *replica) transaction(c change) {
	if window := r.cfg.ReplayWindow; window > 0 {
		maps.DeleteFunc(r.keys, func(_ int64, s keyState) bool { return !s.live && r.env.Now().Sub(s.deleted) >= window })
	}
	if !c.at.after(r.floor) {
		return
	}
	if c.truncates {
		r.floor = c.at
		maps.DeleteFunc(r.keys, func(_ int64, s keyState) bool { return c.at.after(s.at) })
		return
	}
	if c.noBio && c.oldKey != 0 {
		c.row.Bio, c.noBio = r.keys[c.oldKey].row.Bio, false
	}
	s := r.keys[c.row.ID]
	switch {
	case !c.at.after(s.at):
	case c.deletes:
		s.at, s.live, s.deleted = c.at, false, r.env.Now()
	default:
		s.at, s.live = c.at, true
		s.row.ID, s.row.Name, s.row.Email = c.row.ID, c.row.Name, c.row.Email
	}
	if !c.deletes && !c.noBio && c.at.after(s.bioAt) {
		s.row.Bio, s.bioAt = c.row.Bio, c.at
	}
	r.keys[c.row.ID] = s
}

func (r *replica) table() ([]cdctest.Row, error) {
	var rows []cdctest.Row
	for _, s := range r.keys {
		if s.live {
			rows = append(rows, s.row)
		}
	}
	return rows, nil
}

// decode returns nil for a record that has nothing to say.
func (r *replica) decode(rec cdctest.Record) (*change, error) {
	if r.cfg.Format == cdctest.Events {
		e := rec.Event
		if e.Version <= r.snapshot.Version {
			return nil, nil
		}
		return &change{
			at: place{e.Version}, row: e.Row,
			deletes: e.Op == cdctest.Delete, truncates: e.Op == cdctest.Truncate, noBio: e.Op == cdctest.Patch,
		}, nil
	}

	c := &change{at: place{rec.Offset + 1}}
	byOffset := r.cfg.Format == cdctest.Compacted || r.cfg.Faults&cdctest.Compaction != 0
	if err := r.object(rec.Key, &c.row); err != nil && rec.Key != nil {
		return nil, err
	}
	switch {
	case rec.Value == nil && !byOffset:
		return nil, nil // its delete has a position, and does the work
	case rec.Value == nil:
		c.deletes = true
		return c, nil
	case r.cfg.Format == cdctest.Compacted:
		return c, r.object(rec.Value, &c.row)
	}

	var m envelope
	if err := r.object(rec.Value, &m); err != nil {
		return nil, err
	}
	if c.deletes, c.truncates = m.Op == "d", m.Op == "t"; m.After != nil {
		c.row, c.noBio = *m.After, m.After.Bio == "__debezium_unavailable_value"
	}
	if h, ok := rec.Headers["__debezium.oldkey"]; ok {
		var old cdctest.Row
		if err := json.Unmarshal(h, &old); err != nil {
			return nil, err
		}
		c.oldKey = old.ID
	}
	if byOffset {
		return c, nil
	}
	var err error
	c.at, err = m.place()
	return c, err
}

func (r *replica) object(data []byte, into any) error {
	if len(data) == 0 || data[0] != '{' {
		return errors.New("not a JSON object")
	}
	if r.cfg.Format == cdctest.DebeziumWithSchema {
		into = &struct{ Payload any }{into}
	}
	return json.Unmarshal(data, into)
}

type envelope struct {
	Before, After *cdctest.Row
	Op            string
	Source        struct {
		LSN      int64
		Sequence string
	}
}

// place is commit order: the commit before, snapshot rows first, then the LSN.
func (m envelope) place() (place, error) {
	var sequence [2]*string
	if err := json.Unmarshal([]byte(m.Source.Sequence), &sequence); err != nil {
		return place{}, err
	}
	p := place{0, 1, m.Source.LSN}
	if m.Op == "r" {
		p[1] = 0
	}
	var err error
	if sequence[0] != nil {
		p[0], err = strconv.ParseInt(*sequence[0], 10, 64)
	}
	return p, err
}

var (
	formats = map[string]cdctest.Format{
		"Events": cdctest.Events, "Debezium": cdctest.Debezium,
		"DebeziumWithSchema": cdctest.DebeziumWithSchema, "Compacted": cdctest.Compacted,
	}
	everyFault = cdctest.UnchangedColumns<<1 - 1
)

// widest returns the largest sets of faults that the format allows. Each run
// uses only some of them, so smaller sets are covered too.
func widest(f cdctest.Format) []cdctest.Faults {
	switch f {
	case cdctest.Compacted:
		return []cdctest.Faults{everyFault &^ cdctest.UnchangedColumns}
	case cdctest.Events:
		all := everyFault &^ cdctest.BadRecords
		return []cdctest.Faults{all &^ cdctest.UnchangedColumns, all &^ cdctest.Compaction}
	default:
		// A key change carries a placeholder only without Reordering.
		return []cdctest.Faults{
			everyFault &^ cdctest.UnchangedColumns, everyFault &^ cdctest.Compaction,
			everyFault &^ (cdctest.Compaction | cdctest.Reordering),
		}
	}
}

func TestPassesCorrectConsumer(t *testing.T) {
	for name, format := range formats {
		for _, faults := range widest(format) {
			for _, window := range []time.Duration{0, time.Hour} {
				t.Run(fmt.Sprintf("%s/faults=%#x/window=%v", name, faults, window), func(t *testing.T) {
					for seed := range *seeds {
						cfg := cdctest.Config{Format: format, Faults: faults, ReadCommitted: true, ReplayWindow: window, Seed: seed, Runs: slow.Size(60, 200)}
						if format != cdctest.Events && format != cdctest.Compacted {
							cfg.ReadCommitted = window == 0 // Debezium's aborted records are only repeats
						}
						if err := cdctest.Check(cfg, right(cfg)); err != nil {
							t.Fatal(err)
						}
					}
				})
			}
		}
	}
}
