package cdctest_test

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cdcapply/cdcapply/cdc/cdctest"
	"github.com/cdcapply/cdcapply/cdc/stream"
	"github.com/cdcapply/cdcapply/internal/testing/slow"
)

// subtle are more consumers that only Thorough or a newer fault exposes. The
// first for each entry is the one that docs/review.md shows.
var subtle = []faulty{
	{"bounded cache", under(cdctest.Events, cdctest.Repeats), remembers(1000), 18},
	{"large cache", under(cdctest.Events, cdctest.Reordering), remembers(10_000), 18},
	{"dedupe window", under(cdctest.Events, cdctest.Resend), dedupesRecent, 18},
	{"overflowing batch", under(cdctest.Events, 0), keepsEndOfBatch, 18},
	{"full table", under(cdctest.Events, 0), holdsOnly1000, 18},
	{"text versions", under(cdctest.Events, 0), guardedBy(func(v int64) string { return fmt.Sprint(v) }), 19},
	{"int32 versions", under(cdctest.Events, 0), guardedBy(func(v int64) int32 { return int32(v) }), 19},
	{"uint32 versions", under(cdctest.Events, 0), guardedBy(func(v int64) uint32 { return uint32(v) }), 19},
	{"float64 versions", under(cdctest.Events, 0), guardedBy(func(v int64) float64 { return float64(v) }), 19},
	{"float64 LSNs", under(cdctest.Debezium, 0), readsLSNsAsFloats, 19},
	{"empty name", under(cdctest.Events, 0), skips(func(_, row cdctest.Row) bool { return row.Name == "" }), 20},
	{"zero key", under(cdctest.Events, 0), skips(func(_, row cdctest.Row) bool { return row.ID == 0 }), 20},
	{"trimmed", under(cdctest.Events, 0), altersNames(strings.TrimSpace), 21},
	{"lower case", under(cdctest.Events, 0), altersNames(strings.ToLower), 21},
	{"cut at 65535", under(cdctest.Events, 0), altersNames(func(s string) string { return s[:min(len(s), 65535)] }), 21},
	{"unchanged but for case", under(cdctest.Events, 0), skips(func(old, row cdctest.Row) bool {
		return old.Name != row.Name && strings.EqualFold(old.Name, row.Name)
	}), 21},
	{"raw keys", under(cdctest.Compacted, 0), keysByBytes, 22},
	{"first of a key", under(cdctest.Events, 0), keepsFirstOfKey, 23},
	{"one offset", under(cdctest.Events, cdctest.Partitions), oneMark(func(r cdctest.Record) int64 { return r.Offset }), 24},
	{"one version", under(cdctest.Events, cdctest.Partitions), oneMark(func(r cdctest.Record) int64 { return r.Event.Version }), 24},
	{"unguarded truncate", under(cdctest.Events, cdctest.Truncates|cdctest.Repeats), truncatesBlindly, 25},
	{"truncate on one partition", under(cdctest.Events, cdctest.Truncates|cdctest.Partitions), truncatesBlindly, 25},
}

func remembers(size int) maker {
	return func(*cdctest.Env) cdctest.Consumer {
		table, versions, keys := rows{}, map[int64]int64{}, []int64(nil)
		return table.onEvents(func(e cdctest.Event) {
			if versions[e.Row.ID] == 0 {
				keys = append(keys, e.Row.ID)
			}
			if e.Version > versions[e.Row.ID] {
				versions[e.Row.ID] = e.Version
				table.apply(e)
			}
			if len(keys) > size {
				delete(versions, keys[0])
				keys = keys[1:]
			}
		})
	}
}

func dedupesRecent(*cdctest.Env) cdctest.Consumer {
	table, recent := rows{}, [][2]int64(nil)
	return table.onEvents(func(e cdctest.Event) {
		if id := [2]int64{e.Row.ID, e.Version}; !slices.Contains(recent, id) {
			recent = append(recent[max(0, len(recent)-99):], id)
			table.apply(e)
		}
	})
}

func keepsEndOfBatch(*cdctest.Env) cdctest.Consumer {
	return batched(func(table rows, batch []cdctest.Event) {
		for _, e := range batch[max(0, len(batch)-500):] {
			table.apply(e)
		}
	})
}

func holdsOnly1000(*cdctest.Env) cdctest.Consumer {
	table := rows{}
	return table.onEvents(func(e cdctest.Event) {
		if _, known := table[e.Row.ID]; known || len(table) < 1000 {
			table.apply(e)
		}
	})
}

func readsLSNsAsFloats(*cdctest.Env) cdctest.Consumer {
	table, newest := rows{}, map[int64][]float64{}
	return table.onEnvelopes(func(_ cdctest.Record, m envelope) {
		p, _ := m.place()
		if e, at := m.event(), []float64{float64(p[0]), float64(p[1]), float64(p[2])}; slices.Compare(at, newest[e.Row.ID]) > 0 {
			newest[e.Row.ID] = at
			table.apply(e)
		}
	})
}

func skips(needless func(old, row cdctest.Row) bool) maker {
	return func(*cdctest.Env) cdctest.Consumer {
		table := rows{}
		return table.onEvents(func(e cdctest.Event) {
			if e.Op == cdctest.Delete || !needless(table[e.Row.ID], e.Row) {
				table.apply(e)
			}
		})
	}
}

func keysByBytes(*cdctest.Env) cdctest.Consumer {
	values := map[string][]byte{}
	return cdctest.Consumer{
		Feed: func(r cdctest.Record) error {
			values[string(r.Key)] = r.Value
			return nil
		},
		Table: func() ([]cdctest.Row, error) {
			table := rows{}
			for i, value := range slices.Collect(maps.Values(values)) {
				if value != nil {
					if err := table.put(int64(i), value); err != nil {
						return nil, err
					}
				}
			}
			return table.list()
		},
	}
}

func keepsFirstOfKey(*cdctest.Env) cdctest.Consumer {
	return batched(func(table rows, batch []cdctest.Event) {
		seen := map[int64]bool{}
		for _, e := range batch {
			if !seen[e.Row.ID] {
				table.apply(e)
			}
			seen[e.Row.ID] = true
		}
	})
}

func oneMark(position func(cdctest.Record) int64) maker {
	return func(*cdctest.Env) cdctest.Consumer {
		table, mark := rows{}, int64(0)
		return table.fedBy(func(r cdctest.Record) error {
			if position(r) >= mark {
				mark = position(r)
				table.apply(r.Event)
			}
			return nil
		})
	}
}

func truncatesBlindly(*cdctest.Env) cdctest.Consumer {
	table, versions := rows{}, map[int64]int64{}
	return table.onEvents(func(e cdctest.Event) {
		if e.Op == cdctest.Truncate {
			clear(table)
		} else if e.Version > versions[e.Row.ID] {
			versions[e.Row.ID] = e.Version
			table.apply(e)
		}
	})
}

var entryPattern = regexp.MustCompile(`See entry (\d+) of`)

// entryOf returns the entry of docs/review.md that err names, or 0.
func entryOf(err error) (entry int) {
	if m := entryPattern.FindStringSubmatch(fmt.Sprint(err)); m != nil {
		entry, _ = strconv.Atoi(m[1])
	}
	return entry
}

func thorough(cfg cdctest.Config) cdctest.Config {
	cfg.Thorough = true
	return cfg
}

func TestThoroughCatches(t *testing.T) {
	for group, consumers := range map[string][]faulty{"reported": reported, "subtle": subtle} {
		for _, f := range consumers {
			t.Run(group+"/"+f.name, func(t *testing.T) {
				for f.cfg.Seed = range *seeds {
					err := cdctest.Check(thorough(f.cfg), f.fresh)
					if !errors.Is(err, cdctest.ErrBrokenLaw) {
						t.Fatalf("seed %d: got %v, want a broken law", f.cfg.Seed, err)
					}
					_, _, stream := cdctest.Verdict(err)
					if entryOf(err) != f.entry || strings.Count(stream, "\n") > 10 || len(err.Error()) > 2500 {
						t.Errorf("want a short report that names entry %d, got %v", f.entry, err)
					}
				}
			})
		}
	}
}

func TestThoroughStillCatchesTheClassics(t *testing.T) {
	for _, m := range mistakes {
		for _, broken := range m.consumers {
			if err := cdctest.Check(thorough(m.cfg), broken); !errors.Is(err, cdctest.ErrBrokenLaw) {
				t.Errorf("%s: got %v, want a broken law", m.name, err)
			}
		}
	}
}

// buffering makes a right consumer hold its records in memory until the table
// is read, and only then commit.
func buffering(fresh maker) maker {
	return func(env *cdctest.Env) cdctest.Consumer {
		c, buffer := fresh(env), []cdctest.Record(nil)
		return cdctest.Consumer{
			Load: c.Load,
			Start: func() (func(cdctest.Record) error, error) {
				buffer = nil
				return func(r cdctest.Record) error {
					buffer = append(buffer, r)
					return nil
				}, nil
			},
			Table: func() ([]cdctest.Row, error) {
				for _, r := range buffer {
					_ = c.Feed(r) // it refuses only bad records
				}
				buffer = nil
				return c.Table()
			},
		}
	}
}

func TestThoroughPassesCorrectConsumers(t *testing.T) {
	slow.Only(t, "runs crowds of records in every format")
	for name, format := range formats {
		for i, faults := range widest(format) {
			if faults&cdctest.Compaction == 0 {
				faults |= cdctest.Truncates
			}
			for j, faults := range []cdctest.Faults{faults, faults&^cdctest.SnapshotStart | cdctest.Partitions} {
				t.Run(fmt.Sprintf("%s/faults=%#x", name, faults), func(t *testing.T) {
					for seed := range *seeds {
						// A crowd is slow where each record has a schema, or makes the replica look for old markers.
						cfg := cdctest.Config{Format: format, Faults: faults, Thorough: true, ReadCommitted: true, Seed: seed, Runs: 49}
						switch {
						case (i+j+int(seed))%2 == 1:
							cfg.ReplayWindow, cfg.SmallIDs = time.Hour, true
						case format != cdctest.DebeziumWithSchema:
							cfg.Runs = 250
						}
						if err := cdctest.Check(cfg, right(cfg)); err != nil {
							t.Fatal(err)
						}
						cfg.Faults &^= cdctest.TwoWriters
						if err := cdctest.Check(cfg, buffering(right(cfg))); err != nil {
							t.Fatal("buffering: ", err)
						}
					}
				})
			}
		}
	}
}

// Where nothing comes twice or late, a consumer needs no versions.
func TestThoroughAsksForNoMoreThanTheFaults(t *testing.T) {
	for _, faults := range []cdctest.Faults{0, cdctest.Partitions, cdctest.Crashes, cdctest.Compaction} {
		wantPass(t, thorough(under(cdctest.Compacted, faults)), readsUncommitted)
		wantPass(t, thorough(under(cdctest.Events, faults)), buffering(lastArrivalWins))
	}
}

func TestLibraryKeepsTheLawsThoroughly(t *testing.T) {
	const late = cdctest.Repeats | cdctest.Replay | cdctest.Resend | cdctest.Crashes | cdctest.TwoWriters | cdctest.Partitions
	for _, cfg := range []cdctest.Config{
		under(cdctest.Events, late|cdctest.Reordering|cdctest.UnchangedColumns|cdctest.Truncates),
		under(cdctest.Debezium, late|cdctest.BadRecords|cdctest.UnchangedColumns|cdctest.Truncates),
		under(cdctest.Compacted, late|cdctest.BadRecords|cdctest.Compaction),
	} {
		for cfg.Seed = range *seeds {
			wantPass(t, thorough(cfg), library(t.Context(), cfg, stream.Auto))
		}
	}
}
