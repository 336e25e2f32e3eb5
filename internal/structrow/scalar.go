package structrow

import (
	"math"
	"reflect"
	"strconv"

	"github.com/cdcapply/cdcapply/internal/jsonscan"
)

// Most fields are strings, numbers and booleans, and a patch converts each of
// them three times. This file does for their usual values exactly what
// encoding/json does, ten times faster. It reports false for any other.

// isScalar reports whether t is such a type, with no method that could change its JSON.
func isScalar(t reflect.Type) bool {
	return (t.Kind() == reflect.String || isNumberOrBool(t.Kind())) && reflect.PointerTo(t).NumMethod() == 0
}

func appendScalar(b []byte, v reflect.Value) (_ []byte, ok bool) {
	switch {
	case v.Kind() == reflect.String:
		quoted := append(append(append(b, '"'), v.String()...), '"')
		if jsonscan.IsPlainString(quoted[len(b):]) {
			return quoted, true
		}
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(b, v.Bool()), true
	case v.CanInt():
		return strconv.AppendInt(b, v.Int(), 10), true
	case v.CanUint():
		return strconv.AppendUint(b, v.Uint(), 10), true
	default:
		if size := math.Abs(v.Float()); size == 0 || size >= 1e-5 && size < 1e20 { // or else it may get an exponent
			return strconv.AppendFloat(b, v.Float(), 'f', -1, v.Type().Bits()), true
		}
	}
	return b, false
}

func setScalar(v reflect.Value, text []byte) (ok bool) {
	switch {
	case v.Kind() == reflect.String:
		if ok = jsonscan.IsPlainString(text); ok {
			v.SetString(string(text[1 : len(text)-1]))
		}
	case v.Kind() == reflect.Bool:
		v.SetBool(string(text) == "true")
		ok = v.Bool() || string(text) == "false"
	case !jsonscan.IsNumber(text):
	case v.CanInt():
		n, err := strconv.ParseInt(string(text), 10, v.Type().Bits())
		v.SetInt(n)
		ok = err == nil
	case v.CanUint():
		n, err := strconv.ParseUint(string(text), 10, v.Type().Bits())
		v.SetUint(n)
		ok = err == nil
	default:
		n, err := strconv.ParseFloat(string(text), v.Type().Bits())
		v.SetFloat(n)
		ok = err == nil
	}
	return ok
}
