package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/big"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
)

func (b *bench) decodeBare(ctx context.Context) error {
	types := map[string]debezium.Type{"amount": "decimal(2)", "updated": "timestamp-us"}
	return b.decode(ctx, "decode/no-schema", 5, types, &decoding[objects]{decode: unmarshal, read: readObjects})
}

func (b *bench) decodeWithSchema(ctx context.Context) error {
	return b.decode(ctx, "decode/with-schema", 10, nil, &decoding[objects]{withSchema: true, decode: unmarshalPayloads, read: readObjects})
}

// decode compares the Debezium decoder with encoding/json. Both read the key
// and the value; only ours also converts the types and makes the version.
func (b *bench) decode(ctx context.Context, name string, goal float64, types map[string]debezium.Type, baseline *decoding[objects]) error {
	w := generate(b.sized(shape{keys: 5000, events: 3000, rounds: 21, batch: 500}))
	decoder, err := debezium.New(debezium.Config[cdc.Row]{Types: types})
	if err != nil {
		return err
	}
	ours := &contender{name: name, work: w, sink: &decoding[cdc.Change[cdc.Row]]{withSchema: baseline.withSchema, decode: decoder.Decode, read: readChange}}
	theirs := &contender{name: "encoding/json", work: w, sink: baseline}
	if err := race(ctx, ours, theirs); err != nil {
		return err
	}
	b.speed(name, goal, ours.times, theirs.times)
	return nil
}

// A decoding is a sink that only decodes. Its results are read back between
// batches, when the clock is stopped.
type decoding[T any] struct {
	withSchema bool
	decode     func(context.Context, []T, cdc.Message) ([]T, error)
	read       func(T) (change, error)

	results []T
	log     []change
	err     error
}

func (d *decoding[T]) prepare(batch []change) func(context.Context) error {
	d.readBack()
	messages := make([]cdc.Message, len(batch))
	for i := range batch {
		messages[i].Key, messages[i].Value = batch[i].envelope(d.withSchema)
	}
	return func(ctx context.Context) (err error) {
		for i := 0; i < len(messages) && err == nil; i++ {
			d.results, err = d.decode(ctx, d.results, messages[i])
		}
		return err
	}
}

func (d *decoding[T]) readBack() {
	for i := 0; i < len(d.results) && d.err == nil; i++ {
		var c change
		c, d.err = d.read(d.results[i])
		d.log = append(d.log, c)
	}
	clear(d.results)
	d.results = d.results[:0]
}

func (d *decoding[T]) table(context.Context) (table, error) {
	d.readBack()
	return fold(d.log), d.err
}

func readChange(from cdc.Change[cdc.Row]) (c change, err error) {
	if from.Op == cdc.Delete {
		c.op = remove
		err = json.Unmarshal([]byte(from.Key), &c.row)
		return c, err
	}
	c.row, err = parseColumns(from.Data)
	return c, err
}

// objects is a message as encoding/json gives it.
type objects struct{ key, value map[string]any }

func unmarshal(_ context.Context, dst []objects, m cdc.Message) ([]objects, error) {
	var v objects
	err := errors.Join(json.Unmarshal(m.Key, &v.key), json.Unmarshal(m.Value, &v.value))
	return append(dst, v), err
}

// unmarshalPayloads skips the schemas.
func unmarshalPayloads(_ context.Context, dst []objects, m cdc.Message) ([]objects, error) {
	var key, value struct {
		Payload map[string]any `json:"payload"`
	}
	err := errors.Join(json.Unmarshal(m.Key, &key), json.Unmarshal(m.Value, &value))
	return append(dst, objects{key.Payload, value.Payload}), err
}

func readObjects(from objects) (c change, err error) {
	if from.value["op"] == "d" {
		c.op = remove
	} else {
		c.row, err = parseObject(member[map[string]any](from.value, "after"))
	}
	c.ID = int64(member[float64](from.key, "id"))
	return c, err
}

// parseObject reads a row whose types are still Debezium's.
func parseObject(o map[string]any) (row, error) {
	unscaled, err := base64.StdEncoding.DecodeString(member[string](o, "amount"))
	return row{
		ID: int64(member[float64](o, "id")), Account: int32(member[float64](o, "account")), Active: member[bool](o, "active"),
		Name: member[string](o, "name"), Note: member[string](o, "note"), Score: member[float64](o, "score"),
		Cents: new(big.Int).SetBytes(unscaled).Int64(), Micros: int64(member[float64](o, "updated")),
	}, err
}

// member is zero for a member of another type, which then shows as a wrong row.
func member[T any](object map[string]any, name string) T {
	value, _ := object[name].(T)
	return value
}
