package structrow

import (
	"math"
	"reflect"
	"testing"
)

// What the short way takes must come out as it does from encoding/json.
func FuzzScalarsAsEncodingJSON(f *testing.F) {
	for _, text := range []string{
		"0", "-0", "01", "+1", "1.", "1.5", "1e2", "255", "256", "-129", "1e39", "0x1", "1_0", "Inf", "true", "false", "null", "", " 1",
		`"`, `""`, `"a"`, `"a"b"`, `"a\"`, `"a\n"`, `"plain, and longer than 8 <&>"`, "\"\u2028\"", "\"\xff\"", "\x7f", "tab\t", "é",
	} {
		f.Add(text, 1.5)
	}
	for _, x := range []float64{0, math.Copysign(0, -1), 1e-7, 1e-6, 1e-5, 0.1, 9.9e19, 1e21, math.NaN(), math.Inf(1)} {
		f.Add("", x)
	}
	f.Fuzz(func(t *testing.T, text string, x float64) {
		for _, value := range []any{text, x, float32(x), x > 0, int8(len(text)), int64(x), uint8(len(text)), uint64(x)} {
			v, want := reflect.New(reflect.TypeOf(value)).Elem(), reflect.New(reflect.TypeOf(value)).Elem()
			v.Set(reflect.ValueOf(value))
			slow, _ := Marshal(value)
			if got, ok := appendScalar(nil, v); ok && string(got) != string(slow) {
				t.Errorf("the %T is written %s, not %s", value, got, slow)
			}
			if setScalar(v, []byte(text)) && (!unmarshal([]byte(text), want, false) || !v.Equal(want)) {
				t.Errorf("%q is read as the %T %v, not %v", text, value, v, want)
			}
		}
	})
}
