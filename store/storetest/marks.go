package storetest

import (
	"fmt"
	"maps"
	"strings"
)

func markLife(t *table) {
	for _, text := range []string{"one", "two", ""} {
		t.put(marks{"m": text})
		t.wantMarks(marks{"m": text})
	}
	t.update(t.first, query{Marks: []string{"m", "never set", "m"}}, func(b *batch) { clear(b.Marks) })
	t.wantMarks(nil)
	t.put(marks{"m": "again"})
	t.wantMarks(marks{"m": "again"})
	t.want() // a mark is no record
}

func namedMarks(t *table) {
	t.put(marks{"named": "1", "other": "2"})
	t.update(t.first, query{Marks: []string{"named", "absent"}}, func(b *batch) {
		if !maps.Equal(b.Marks, marks{"named": "1"}) {
			t.Errorf("the batch holds the marks %q, want only the one that is named and exists", b.Marks)
		}
		b.Marks["named"] = "3"
	})
	t.wantMarks(marks{"named": "3", "other": "2"})
}

func exactMarks(t *table) {
	long := strings.Repeat("n", 319)
	want := marks{long + "1": strings.Repeat("long 🙂 ", 20_000), long + "2": `{"b": 1.0,  "a": "\u0000"} `}
	for i, name := range similar {
		want["m"+name] = fmt.Sprint(i, name)
	}
	for name, text := range want {
		t.put(marks{name: text})
	}
	t.wantMarks(want)
}

func ownedMarks(t *table) {
	t.put(marks{"m": "1"})
	got, err := t.second.Marks(t.Context())
	t.must("Marks", err)
	clear(got)
	t.wantMarks(marks{"m": "1"})
}
