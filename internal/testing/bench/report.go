package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
)

// A report prints each figure as soon as it is known, and keeps it for the page.
type report struct {
	out     io.Writer
	json    bool
	figures map[string]figure
}

// A figure is a ratio, turned so that higher is better.
type figure struct {
	Name  string  `json:"name"`
	Ratio float64 `json:"ratio"`
	Goal  float64 `json:"goal"` // 0 if it has none

	low, high float64 // of the rounds
	measured  string  // what the ratio was made from
}

func (f figure) missed() bool { return f.Ratio < f.Goal }

// add reports the median of the rounds' ratios.
func (r report) add(name string, goal float64, ratios samples, format string, args ...any) {
	f := figure{name, ratios.median(), goal, slices.Min(ratios), slices.Max(ratios), fmt.Sprintf(format, args...)}
	r.figures[name] = f
	if r.json {
		f.Ratio, f.Goal = math.Round(f.Ratio*1e4)/1e4, math.Round(f.Goal*1e4)/1e4
		_ = json.NewEncoder(r.out).Encode(f) // as with the text, there is nowhere else to tell
		return
	}
	verdict := ""
	if f.missed() {
		verdict = fmt.Sprintf("MISSED %.3g", goal)
	} else if goal > 0 {
		verdict = fmt.Sprintf("met %.3g", goal)
	}
	fmt.Fprintf(r.out, "%-44s %-20s %-12s %s\n", name, f.spread(), verdict, f.measured)
}

// speed adds how many times as fast as theirs ours is.
func (r report) speed(name string, goal float64, ours, theirs samples) {
	r.add(name, goal, theirs.over(ours), "%s / %s", duration(ours.median()), duration(theirs.median()))
}

// spread returns the ratio, with the range of the rounds if they differ.
func (f figure) spread() string {
	if f.low == f.high {
		return fmt.Sprintf("%.3g", f.Ratio)
	}
	return fmt.Sprintf("%.3g (%.2g–%.2g)", f.Ratio, f.low, f.high)
}

func duration(nanoseconds float64) string {
	switch {
	case nanoseconds < 999.5:
		return fmt.Sprintf("%.3gns", nanoseconds)
	case nanoseconds < 999.5e3:
		return fmt.Sprintf("%.3gµs", nanoseconds/1e3)
	}
	return fmt.Sprintf("%.3gms", nanoseconds/1e6)
}
