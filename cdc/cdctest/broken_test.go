package cdctest_test

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/cdcapply/cdcapply/cdc/cdctest"
)

// Each consumer here has one classic mistake. They are wrong on purpose.

type rows map[int64]cdctest.Row

func (t rows) list() ([]cdctest.Row, error) { return slices.Collect(maps.Values(t)), nil }

func (t rows) fedBy(feed func(cdctest.Record) error) cdctest.Consumer {
	return cdctest.Consumer{Feed: feed, Table: t.list}
}

func (t rows) apply(e cdctest.Event) {
	if e.Op == cdctest.Delete {
		delete(t, e.Row.ID)
	} else {
		t[e.Row.ID] = e.Row
	}
}

// onEvents plugs in a consumer of decoded events.
func (t rows) onEvents(handle func(cdctest.Event)) cdctest.Consumer {
	return t.fedBy(func(r cdctest.Record) error {
		handle(r.Event)
		return nil
	})
}

// onEnvelopes plugs in a consumer of Debezium envelopes, without tombstones.
func (t rows) onEnvelopes(handle func(cdctest.Record, envelope)) cdctest.Consumer {
	return t.fedBy(func(r cdctest.Record) error {
		if r.Value == nil {
			return nil
		}
		var m envelope
		if err := json.Unmarshal(r.Value, &m); err != nil {
			return err
		}
		handle(r, m)
		return nil
	})
}

// onValues plugs in a consumer of a compacted topic, with the key decoded.
func (t rows) onValues(handle func(id int64, value []byte) error) cdctest.Consumer {
	return t.fedBy(func(r cdctest.Record) error {
		var key struct{ ID int64 }
		if err := json.Unmarshal(r.Key, &key); err != nil {
			return err
		}
		return handle(key.ID, r.Value)
	})
}

func (t rows) put(id int64, value []byte) error {
	var row cdctest.Row
	if err := json.Unmarshal(value, &row); err != nil {
		return err
	}
	t[id] = row
	return nil
}

func skipsMissingAfter(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onEnvelopes(func(_ cdctest.Record, m envelope) {
		if m.After == nil {
			return // nothing to write
		}
		table[m.After.ID] = *m.After
	})
}

func forgetsVersionOnDelete(*cdctest.Env) cdctest.Consumer {
	table, versions := rows{}, map[int64]int64{}
	return table.onEvents(func(e cdctest.Event) {
		id := e.Row.ID
		if e.Version <= versions[id] {
			return
		}
		if e.Op == cdctest.Delete {
			delete(table, id)
			delete(versions, id)
			return
		}
		table[id], versions[id] = e.Row, e.Version
	})
}

func lastArrivalWins(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onEvents(table.apply)
}

func deletesOnEmptyBytes(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onValues(func(id int64, value []byte) error {
		if len(value) == 0 {
			delete(table, id)
			return nil
		}
		if string(value) == "null" {
			return nil
		}
		return table.put(id, value)
	})
}

func deletesOnJSONNull(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onValues(func(id int64, value []byte) error {
		var row *cdctest.Row
		if value != nil {
			if err := json.Unmarshal(value, &row); err != nil {
				return err
			}
		}
		if row == nil {
			delete(table, id)
		} else {
			table[id] = *row
		}
		return nil
	})
}

func deletesOnParseError(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onValues(func(id int64, value []byte) error {
		var row *cdctest.Row
		if err := json.Unmarshal(value, &row); err != nil {
			delete(table, id) // a tombstone is not JSON
		} else if row != nil {
			table[id] = *row
		}
		return nil
	})
}

func deletesOnNullField(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onEvents(func(e cdctest.Event) {
		if e.Row.Email == nil { // deletes have no data
			delete(table, e.Row.ID)
			return
		}
		table[e.Row.ID] = e.Row
	})
}

func nullMeansUnchanged(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onEvents(func(e cdctest.Event) {
		if e.Row.Email == nil { // COALESCE(excluded.email, customers.email)
			e.Row.Email = table[e.Row.ID].Email
		}
		table.apply(e)
	})
}

func ignoresTombstones(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onValues(func(id int64, value []byte) error {
		if value == nil {
			return nil // only there for log compaction
		}
		return table.put(id, value)
	})
}

func writesPlaceholder(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onEnvelopes(func(_ cdctest.Record, m envelope) {
		switch m.Op {
		case "c", "u", "r":
			table[m.After.ID] = *m.After
		case "d":
			delete(table, m.Before.ID)
		}
	})
}

func ordersByTimestamp(*cdctest.Env) cdctest.Consumer {
	table, updated := rows{}, map[int64]time.Time{}
	return table.fedBy(func(r cdctest.Record) error {
		if id := r.Event.Row.ID; r.Time.After(updated[id]) {
			updated[id] = r.Time
			table.apply(r.Event)
		}
		return nil
	})
}

func ordersByLSN(*cdctest.Env) cdctest.Consumer {
	table, lsns := rows{}, map[int64]int64{}
	return table.onEnvelopes(func(_ cdctest.Record, m envelope) {
		e := cdctest.Event{Op: cdctest.Upsert, Version: m.Source.LSN}
		if m.Op == "d" {
			e.Op, e.Row = cdctest.Delete, *m.Before
		} else {
			e.Row = *m.After
		}
		if e.Version >= lsns[e.Row.ID] {
			lsns[e.Row.ID] = e.Version
			table.apply(e)
		}
	})
}

func keepsOldKey(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onEnvelopes(func(r cdctest.Record, m envelope) {
		switch {
		case m.Op != "d":
			table[m.After.ID] = *m.After
		case r.Headers["__debezium.newkey"] != nil:
			// Not a real delete: the upsert that follows has the row.
		default:
			delete(table, m.Before.ID)
		}
	})
}

func deletedForEver(*cdctest.Env) cdctest.Consumer {
	table, deleted := rows{}, map[int64]bool{}
	return table.onEvents(func(e cdctest.Event) {
		if deleted[e.Row.ID] {
			return // never resurrect
		}
		deleted[e.Row.ID] = e.Op == cdctest.Delete
		table.apply(e)
	})
}

func commitsFirst(env *cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.fedBy(func(r cdctest.Record) error {
		env.Commit(r) // as kafka-go's ReadMessage does for a group
		table.apply(r.Event)
		return nil
	})
}

// database runs each statement on its own, as in autocommit mode.
type database struct {
	env      *cdctest.Env
	table    rows
	versions map[int64]int64
}

func (db database) selectVersion(id int64) int64 {
	db.env.Step()
	return db.versions[id]
}

func (db database) write(e cdctest.Event) {
	db.env.Step()
	db.versions[e.Row.ID] = e.Version
	db.table.apply(e)
}

func checksThenWrites(env *cdctest.Env) cdctest.Consumer {
	db := database{env, rows{}, map[int64]int64{}}
	return db.table.onEvents(func(e cdctest.Event) {
		if e.Version > db.selectVersion(e.Row.ID) {
			db.write(e)
		}
	})
}

func readsKeysAsFloats(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.fedBy(func(r cdctest.Record) error {
		var key map[string]any
		if err := json.Unmarshal(r.Key, &key); err != nil {
			return err
		}
		id := int64(key["id"].(float64))
		if r.Value == nil {
			delete(table, id)
			return nil
		}
		return table.put(id, r.Value)
	})
}

// readsUncommitted is right in itself. Its mistake is a setting of its client,
// which reaches the kit as Config.ReadCommitted.
func readsUncommitted(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onValues(func(id int64, value []byte) error {
		if value == nil {
			delete(table, id)
			return nil
		}
		return table.put(id, value)
	})
}

func expiresMarkersEarly(env *cdctest.Env) cdctest.Consumer {
	table, versions, deletedAt := rows{}, map[int64]int64{}, map[int64]time.Time{}
	return table.onEvents(func(e cdctest.Event) {
		for id, at := range deletedAt {
			if env.Now().Sub(at) > 5*time.Minute { // surely long enough
				delete(versions, id)
				delete(deletedAt, id)
			}
		}
		id := e.Row.ID
		if e.Version <= versions[id] {
			return
		}
		versions[id] = e.Version
		table.apply(e)
		if delete(deletedAt, id); e.Op == cdctest.Delete {
			deletedAt[id] = env.Now()
		}
	})
}

func readsFromBeforeSnapshot(*cdctest.Env) cdctest.Consumer {
	table, versions := rows{}, map[int64]int64{}
	c := table.onEvents(func(e cdctest.Event) {
		if e.Version > versions[e.Row.ID] {
			versions[e.Row.ID] = e.Version
			table.apply(e)
		}
	})
	c.Load = func(s cdctest.Snapshot) (int64, error) {
		for _, row := range s.Rows {
			table[row.ID], versions[row.ID] = row, s.Version
		}
		return 0, nil // from the start, to be safe: the version check skips what is old
	}
	return c
}
