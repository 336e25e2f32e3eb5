package replay

import (
	"bytes"
	"cmp"
	"testing"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

func TestKeysSortAsAPersonWould(t *testing.T) {
	sorted := []string{
		`-3`, `2`, `10`, `A`, `a`, `a10`, `a2`,
		`{"a":1}`, `{"a":1,"b":2}`, `{"a":1,"b":10}`, `{"a":2,"b":1}`,
		`{"id":-1e999999999}`, `{"id":-10}`, `{"id":-9.5}`, `{"id":0}`, `{"id":0.05}`, `{"id":0.5}`, `{"id":1.0}`, `{"id":1}`, `{"id":9}`, `{"id":1e1}`, `{"id":11}`,
		`{"id":9007199254740992}`, `{"id":9007199254740993}`, `{"id":1e999999999}`,
		`{"id":"-0.10"}`, `{"id":"9.00"}`, `{"id":"12.30"}`, `{"id":""}`, `{"id":"a"}`, `{"id":"a\n"}`, `{"id":"a "}`, `{"id":"é"}`,
	}
	for i, a := range sorted {
		for j, b := range sorted {
			if got := bytes.Compare(sortKey(new(jsonscan.Scanner), a), sortKey(new(jsonscan.Scanner), b)); got != cmp.Compare(i, j) {
				t.Errorf("%s against %s: got %d", a, b, got)
			}
		}
	}
}
