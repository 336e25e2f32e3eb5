package cdctest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	cellGap    = regexp.MustCompile(` {2,}`)
	rowCell    = regexp.MustCompile(`^name=(\S+) email=(\S+) bio=(\S+)$`)
	kindsByOps = map[string]kind{
		"c": kindCreate, "u": kindUpdate, "r": kindRead, "d": kindDelete, "tombstone": kindTombstone, "bad": kindBad,
		"upsert": kindUpdate, "patch": kindUpdate, "delete": kindDelete, "value": kindUpdate,
	}
)

// parsePlan reads a printed stream back. The source is its records in offset
// order. Lines that the run itself adds, after a crash or a stall, are left out.
func parsePlan(cfg Config, stream string) (*plan, error) {
	lines := strings.Split(strings.TrimSpace(stream), "\n")
	header := cellGap.Split(lines[0], -1)
	p := &plan{}
	log := map[int64]*entry{}
	stalled := 0
	for _, text := range lines[1:] {
		if text == "-- "+wakeNote {
			p.deliveries[stalled].stallFor = len(p.deliveries) - 1 - stalled
			continue
		}
		if strings.HasPrefix(text, "-- a snapshot") {
			last := slices.Max(slices.Collect(maps.Keys(log)))
			p.snapshot = &snapshot{rows: fold(log), offset: last + 1, version: log[last].version}
			continue
		}
		cells := map[string]string{}
		for i, cell := range cellGap.Split(text, len(header)) {
			cells[header[i]] = cell
		}
		e, err := parseEntry(cells, log)
		if err != nil {
			return nil, fmt.Errorf("line %q: %w", text, err)
		}
		d, fed, err := parseNotes(e, cells["note"])
		if err != nil {
			return nil, fmt.Errorf("line %q: %w", text, err)
		}
		if d.interrupt == stall {
			stalled = len(p.deliveries)
		}
		if log[e.offset] == nil {
			log[e.offset] = e
			p.log = append(p.log, e)
		}
		if fed && (!e.aborted || !cfg.ReadCommitted) {
			p.deliveries = append(p.deliveries, d)
		}
	}
	p.want = fold(log)
	return p, nil
}

func fold(log map[int64]*entry) map[int64]Row {
	rows := map[int64]Row{}
	for _, offset := range slices.Sorted(maps.Keys(log)) {
		if e := log[offset]; e.kind != kindBad && !e.aborted {
			e.applyTo(rows)
		}
	}
	return rows
}

func parseEntry(cells map[string]string, log map[int64]*entry) (*entry, error) {
	var errs []error
	number := func(s string) int64 {
		n, err := strconv.ParseInt(s, 10, 64)
		errs = append(errs, err)
		return n
	}
	e := &entry{offset: number(cells["offset"]), row: Row{ID: number(cells["id"])}}
	e.version = e.offset + 1
	if v, ok := cells["version"]; ok {
		e.version = number(v)
	}
	if last, lsn, ok := strings.Cut(strings.Trim(cells["sequence"], "[]"), ","); ok {
		e.position = position{lastCommit: number(strings.Replace(last, "null", "0", 1)), lsn: number(lsn)}
	}
	stamp, err := time.ParseDuration(cells["time"])
	errs = append(errs, err)
	e.stamp, e.sent, e.happened = stamp, stamp, stamp

	var known bool
	e.kind, known = kindsByOps[cells["op"]]
	switch m := rowCell.FindStringSubmatch(cells["row"]); {
	case !known || e.kind.writes() != (m != nil):
		errs = append(errs, errors.New("unknown op, or a row that does not suit it"))
	case e.kind == kindBad:
		e.raw, err = strconv.Unquote(cells["row"])
		errs = append(errs, err)
	case m != nil:
		e.row.Name, e.row.Bio = m[1], m[3]
		if m[2] != "null" {
			e.row.Email = &m[2]
		}
		if e.partial = m[3] == "(unavailable)"; e.partial {
			e.row.Bio = fold(log)[e.row.ID].Bio
		}
	}
	return e, errors.Join(errs...)
}

func parseNotes(e *entry, notes string) (d delivery, fed bool, err error) {
	d, fed = delivery{entry: e, at: e.happened}, true
	for note := range strings.SplitSeq(notes, ", ") {
		first, _, _ := strings.Cut(note, " ")
		last := note[strings.LastIndex(note, " ")+1:]
		switch {
		case note == inSnapshotNote, cause(note) == restarted, cause(note) == takenOver:
			fed = false
		case slices.Contains([]cause{"", repeated, replayed, resent, heldBack}, cause(note)):
			d.cause = cause(note)
		case note == "aborted":
			e.aborted = true
		case first == "crash":
			d.interrupt = crash
		case first == "stalls":
			d.interrupt = stall
		case first == "arrives":
			d.at, err = time.ParseDuration(last)
		case first == "old", first == "new":
			e.other, err = strconv.ParseInt(last, 10, 64)
		default:
			err = fmt.Errorf("unknown note %q", note)
		}
		if err != nil {
			break
		}
	}
	return d, fed, err
}
