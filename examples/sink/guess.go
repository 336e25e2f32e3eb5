package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cdcapply/cdcapply/cdc"
	"github.com/cdcapply/cdcapply/cdc/debezium"
	"github.com/cdcapply/cdcapply/tombstone"
)

// A doubt is a column whose values can need a schema or a -type to be read.
type doubt struct {
	column  string
	unclear func(json.RawMessage) bool
	advice  string
}

// noGuesses refuses values that a database would take, and could take wrongly.
// Without a schema "1234" is text or the base64 of -2,658,824, and 19000 is a
// count of days or of microseconds.
type noGuesses struct {
	cdc.Decoder[cdc.Row]
	doubts []doubt
}

func refuseGuesses(d cdc.Decoder[cdc.Row], sqlTypes map[string]string, named map[string]debezium.Type) cdc.Decoder[cdc.Row] {
	var doubts []doubt
	for _, column := range slices.Sorted(maps.Keys(sqlTypes)) {
		is := func(prefixes ...string) bool {
			return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(strings.ToLower(sqlTypes[column]), p) })
		}
		switch {
		case named[column] != "":
		case is("numeric", "decimal", "money", "real", "double", "float"):
			doubts = append(doubts, doubt{column, maybeEncoded, "decimal(SCALE) if it is base64, or decimal if not"})
		case is("timestamp", "datetime"):
			doubts = append(doubts, doubt{column, isNumber, "timestamp-ms, timestamp-us or timestamp-ns"})
		case is("date"):
			doubts = append(doubts, doubt{column, isNumber, "date"})
		case is("time", "interval"):
			doubts = append(doubts, doubt{column, isNumber, "time-ms, time-us or time-ns"})
		}
	}
	if len(doubts) == 0 {
		return d
	}
	return noGuesses{d, doubts}
}

// first returns a value, or the start of an array's first element.
func first(value json.RawMessage) []byte { return bytes.TrimLeft(value, "[ ") }

func isNumber(value json.RawMessage) bool {
	v := first(value)
	return len(v) > 0 && (v[0] == '-' || (v[0] >= '0' && v[0] <= '9'))
}

func maybeEncoded(value json.RawMessage) bool {
	v, isText := bytes.CutPrefix(first(value), []byte(`"`))
	if !isText {
		return bytes.HasPrefix(v, []byte("{"))
	}
	text, _, _ := bytes.Cut(v, []byte(`"`))
	if len(text)%4 != 0 || bytes.ContainsRune(text, '.') {
		return false
	}
	_, err := base64.StdEncoding.AppendDecode(nil, text)
	return err == nil && len(text) > 0 && string(text) != "Infinity"
}

func hasSchema(value []byte) bool {
	return bytes.HasPrefix(value, []byte(`{"schema":{`)) ||
		(tombstone.Field(value, "schema") == tombstone.HasValue && tombstone.Field(value, "payload") == tombstone.HasValue)
}

func (n noGuesses) Decode(ctx context.Context, dst []cdc.Change[cdc.Row], m cdc.Message) ([]cdc.Change[cdc.Row], error) {
	all, err := n.Decoder.Decode(ctx, dst, m)
	if err != nil {
		return all, err
	}
	for i := len(dst); i < len(all); i++ {
		for _, d := range n.doubts {
			if d.unclear(all[i].Data[d.column]) && !hasSchema(m.Value) {
				return dst, unclearValue{d, all[i].Key}
			}
		}
	}
	return all, nil
}

type unclearValue struct {
	doubt
	key string
}

func (e unclearValue) Error() string {
	return fmt.Sprintf("%v: the message has no schema to say how column %q is written; give -type %s=TYPE, with %s "+
		"(or -format plain, if the topic is not Debezium's)", cdc.ErrInvalidEvent, e.column, e.column, e.advice)
}

func (e unclearValue) Unwrap() error { return cdc.ErrInvalidEvent }

// Key lets an erasure find the dead letter.
func (e unclearValue) Key() string { return e.key }
