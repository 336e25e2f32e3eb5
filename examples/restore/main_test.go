package main

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestOnlyTheNaiveConsumerResurrects(t *testing.T) {
	var first, second strings.Builder
	if err := errors.Join(run(t.Context(), &first, snapshotAt), run(t.Context(), &second, snapshotAt)); err != nil {
		t.Fatalf("%v\n%s", err, &first)
	}
	if first.String() != second.String() {
		t.Errorf("two runs differ:\n%s\n%s", &first, &second)
	}
	for _, want := range []string{"Ben is resurrected", "wrong after 5 of 9 changes, and the library's after 0"} {
		if !strings.Contains(first.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &first)
		}
	}
}

// Too early a position brings a row back, and too late a one loses a change.
func TestWrongTableIsNoticed(t *testing.T) {
	for _, stated := range []int64{snapshotAt - 3, snapshotAt + 1} {
		if err := run(t.Context(), io.Discard, stated); !errors.Is(err, errWrong) {
			t.Errorf("with the snapshot stated at %d, got %v", stated, err)
		}
	}
}
