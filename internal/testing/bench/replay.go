package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"

	"github.com/cdcapply/cdcapply/internal/app/replay"
)

// A dumped record is a line that `kcat -J` prints.
type dumped struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Offset    int64   `json:"offset"`
	Key       string  `json:"key"`
	Payload   *string `json:"payload"`
}

// replay compares the work of the replay program with that of a simple
// consumer. Both read a dump without schemas, and print the rows that are left.
func (b *bench) replay(ctx context.Context) error {
	w := generate(b.sized(shape{keys: 50_000, events: 170_000, rounds: 1}))
	changes, want := len(w.fill)+len(w.changes), fold(w.fill, w.changes)
	path, err := b.newFile()
	if err == nil {
		err = writeDump(path, slices.Concat(w.fill, w.changes))
	}
	if err != nil {
		return err
	}
	var times [2]samples
	for range 5 {
		for i, consume := range []func(context.Context, string, io.Writer) error{replayDump, consumeDump} {
			name := []string{"replay", "json-and-map"}[i]
			var out bytes.Buffer
			runtime.GC()
			took, err := timed(ctx, name, func(ctx context.Context) error { return consume(ctx, path, &out) })
			if err == nil {
				err = check(ctx, name, func(context.Context) (table, error) { return readPrinted(out.Bytes()) }, want)
			}
			if err != nil {
				return err
			}
			times[i] = append(times[i], float64(took)/float64(changes))
		}
	}
	b.speed("replay/json-and-map", 3, times[0], times[1])
	return nil
}

func writeDump(path string, log []change) error {
	var dump bytes.Buffer
	lines, record := json.NewEncoder(&dump), dumped{Topic: "shop.public." + tableName}
	for i := range log {
		key, value := log[i].envelope(false)
		payloads := []*string{new(string(value))}
		if log[i].op == remove {
			payloads = append(payloads, nil)
		}
		for _, payload := range payloads {
			record.Key, record.Payload = string(key), payload
			if err := lines.Encode(record); err != nil {
				return err
			}
			record.Offset++
		}
	}
	return os.WriteFile(path, dump.Bytes(), 0o600)
}

func replayDump(ctx context.Context, path string, out io.Writer) error {
	input, err := replay.File(path)
	if err == nil {
		_, err = replay.Run(ctx, []replay.Input{input}, out, replay.Options{})
	}
	return err
}

// consumeDump lets the last change of a key win. It decodes only what it needs.
func consumeDump(_ context.Context, path string, out io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it is only read
	rows, lines := map[string]map[string]any{}, bufio.NewScanner(file)
	for lines.Scan() {
		var record dumped
		var envelope struct{ After map[string]any }
		if err = json.Unmarshal(lines.Bytes(), &record); err == nil && record.Payload != nil {
			err = json.Unmarshal([]byte(*record.Payload), &envelope)
		}
		if err != nil {
			return err
		}
		if rows[record.Key] = envelope.After; envelope.After == nil {
			delete(rows, record.Key)
		}
	}
	printer := json.NewEncoder(out)
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		err = errors.Join(err, printer.Encode(rows[key]))
	}
	return errors.Join(err, lines.Err())
}

func readPrinted(printed []byte) (table, error) {
	t := table{}
	for line := range bytes.Lines(printed) {
		var columns map[string]any
		jsonErr := json.Unmarshal(line, &columns)
		r, err := parseObject(columns)
		if err = errors.Join(jsonErr, err); err != nil {
			return nil, err
		}
		t[r.ID] = r
	}
	return t, nil
}
