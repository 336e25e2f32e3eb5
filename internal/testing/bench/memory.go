package main

import (
	"context"
	"errors"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/store/memory"
)

// memory compares the memory store with a map.
func (b *bench) memory(ctx context.Context, s shape) error {
	w := generate(s)
	return errors.Join(
		raceMap(ctx, b, "memory/decoded-rows", goals{usual.name: 0.5}, decoded, w),
		raceMap(ctx, b, "memory/structs", goals{usual.name: 0.5, patches.name: 0.3}, typed, w))
}

func raceMap[K comparable, V any](ctx context.Context, b *bench, name string, goals goals, f form[K, V], w *workload) error {
	ours := &contender{name: name, sink: newGuarded(f, memory.New[K, V]()), work: w}
	bare := &contender{name: "map", sink: bareMap[K, V]{f, map[K]V{}}, work: w}
	if err := race(ctx, ours, bare); err != nil {
		return err
	}
	b.speed(w.figure(name), goals[w.name], ours.times, bare.times)
	return nil
}

// A bareMap takes the same events as the library, and ignores their versions.
type bareMap[K comparable, V any] struct {
	form[K, V]
	rows map[K]V
}

func (m bareMap[K, V]) prepare(batch []change) func(context.Context) error {
	events := m.events(batch)
	return func(context.Context) error {
		for i := range events {
			switch e := &events[i]; e.Op {
			case cdc.Upsert:
				m.rows[e.Key] = e.Data
			case cdc.Patch:
				m.rows[e.Key] = m.patched(e.Data, m.rows[e.Key])
			default:
				delete(m.rows, e.Key)
			}
		}
		return nil
	}
}

func (m bareMap[K, V]) table(context.Context) (table, error) {
	t := table{}
	for _, value := range m.rows {
		r, err := m.parse(value)
		if err != nil {
			return nil, err
		}
		t[r.ID] = r
	}
	return t, nil
}
