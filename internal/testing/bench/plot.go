package main

import (
	"fmt"
	"math"
	"strings"
)

const (
	width, top, step = 820, 56, 22
	goalX, doubling  = 510, 85 // the axis is logarithmic
	reach            = 2.2     // in doublings; what lies beyond is drawn at the edge
)

// plot draws each headline's ratio and range as multiples of its goal, in SVG.
func (r report) plot() string {
	x := func(multiple float64) float64 { return goalX + doubling*max(-reach, min(math.Log2(multiple), reach)) }
	bottom := top + step*len(headlines)
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }

	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, width, bottom+20)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="12" y="22" font-size="14" font-weight="bold">Each ratio against its goal: the median, and the range of the rounds</text>`)
	for _, tick := range []struct {
		multiple     float64
		label, color string
	}{{0.25, "a quarter", "#ddd"}, {0.5, "half", "#ddd"}, {1, "the goal", "#333"}, {2, "twice", "#ddd"}, {4, "four times", "#ddd"}} {
		draw(`<path d="M%.0f %dV%d" stroke="%s"/>`, x(tick.multiple), top-step/2, bottom-step/2, tick.color)
		draw(`<text x="%.0f" y="%d" text-anchor="middle">%s</text>`, x(tick.multiple), bottom+6, tick.label)
	}
	for i, l := range headlines {
		y := top + step*i
		draw(`<text x="12" y="%d">%s <tspan fill="#666">against %s</tspan></text>`, y+4, l.ours, l.against)
		f, ok := r.figures[l.figure]
		if !ok {
			continue
		}
		color, sign := "#0072b2", "≥"
		if f.missed() {
			color, sign = "#d55e00", "&lt;"
		}
		draw(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="2"/>`, x(f.low/f.Goal), y, x(f.high/f.Goal), color)
		draw(`<circle cx="%.1f" cy="%d" r="4.5" fill="%s"/>`, x(f.Ratio/f.Goal), y, color)
		draw(`<text x="%d" y="%d" text-anchor="end" fill="%s">%.3g %s %.3g</text>`, width-12, y+4, color, f.Ratio, sign, f.Goal)
	}
	draw(`</svg>`)
	return svg.String()
}
