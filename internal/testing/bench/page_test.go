package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPageGetsTablesAndPlot(t *testing.T) {
	r := report{out: io.Discard, figures: map[string]figure{}}
	r.speed("kafka/sink-run/jdbc-sink", 4, samples{1000, 1000, 1000}, samples{2000, 3000, 5000})
	r.speed("memory/structs/patches", 0.3, samples{200}, samples{100})
	page := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(page, []byte("above\n"+tablesBegin+"old"+tablesEnd+"\nbelow\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := r.writePage(page); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(page)
	for _, want := range []string{
		"above\n" + tablesBegin + "\n|Ours|", "|JDBC sink|1µs / 3µs|3 (2–5)|4, **missed**|", "|200ns / 100ns|0.5|0.3|",
		"|50 tables|one table|not measured|", "|Memory, structs|||0.50||||", tablesEnd + "\nbelow\n",
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("the page lacks %q:\n%s", want, text)
		}
	}

	var plot struct {
		Dots []struct {
			X float64 `xml:"cx,attr"`
		} `xml:"circle"`
	}
	svg, _ := os.ReadFile(strings.TrimSuffix(page, "md") + "svg")
	if err := xml.Unmarshal(svg, &plot); err != nil || len(plot.Dots) != 2 || plot.Dots[0].X >= goalX || plot.Dots[1].X <= goalX {
		t.Errorf("got dots at %v (%v), want one short of the goal at %d, and one past it", plot.Dots, err, goalX)
	}
}
